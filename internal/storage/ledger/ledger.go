// Package ledger is the locked, unsealed state of one run, with the records
// beside it. Whatever kills the run, the next one picks up from there. It knows
// no VM, and leaves locks and bytes to package store.
//
// Its invariants:
//
//  1. An outcome is durable when Record returns: in the journal beside the state
//     or, while that is out of reach, on this machine. The state is saved later.
//  2. An outcome leaves the journal only once a saved state holds it.
//  3. Nothing is written beside the state without the lock. After losing the
//     lock, nothing is written there until state and journal have been read again.
//  4. A state is written only over the one that was last read or written, with a
//     higher serial. One that was removed, replaced or rolled back is left alone.
//  5. An outcome is replayed whole or not at all, and only over an object that
//     its run knew. Any other object is newer, and stays.
//  6. No replay puts an object at a second address.
//  7. No change may start while saves fail, nor ever again once another run has
//     written in between.
//  8. A run that ends with its state unsaved keeps a sealed copy on this machine,
//     and fails. It first waits out a fault that may pass, but no other.
//  9. In check mode nothing is written, anywhere, but the lock.
//
// With Options.Together, several runs share the lock on a file or in PostgreSQL, and a check takes none. Then also:
//
//  10. Only the run that has claimed an address changes it, replays its outcomes or finishes its operations.
//  11. What is written whole, such as the state, is read again, merged and written within one turn.
//  12. A plan is applied only if no other run wrote or ended since it began, or if its claim was held all that time.
//  13. A run that takes the whole lock waits for all claims, those that outlast their run's share included.
//     One that would change the state's key takes the whole lock.
//
// A record is a named list of entries. An entry is one line of JSON with a format number, sealed as the
// state is. A format that is newer than ours refuses the run. The records, whose names must not change:
//
//   - journal: the open operations and the unsaved outcomes. See package journal.
//   - spill-TIME-RUN: one batch of the journal, kept locally while the store was out of reach.
//   - rescue-TIME-RUN.tfstate: a whole state that could not be saved, kept locally in OpenTofu's format.
//   - history-NUMBER-TAG: a Version with its state. TAG is a digest of lineage and serial.
//   - refreshed-TAG: says that this state differs from the last version by a refresh alone.
//   - retired-SUM: says where the stored state with this digest was migrated to.
//   - damaged-TIME-RUN: an unreadable state that a restore replaced.
//   - memos: see Memos.
//   - claim-KEY: what a run has claimed. It counts only while that run holds the store's key.
//   - log-TIME-RUN: what one run did. late-log-TIME-RUN is its end, kept locally while the store was not to be had.
package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
)

// Options says which state to open, and how.
type Options struct {
	Location    store.Location
	Seal        *seal.Seal    // nil encrypts nothing
	Who         string        // names this run to others; "" means user@host
	LockTimeout time.Duration // bounds the wait for the lock, and for a database that went away
	ReadOnly    bool          // check mode: take the lock, and write nothing at all
	NoLock      bool          // only look: take no lock, and write nothing at all
	Together    bool          // share the lock with other runs where the store can; see Claim
	LocalDir    string        // a lasting folder on this machine, for what can't be kept beside the state

	// Same reports whether two objects of one type and id stand for one thing, which no outcome may then
	// put at a second address. If it is nil, no two do.
	Same func(a, b *state.Object) bool

	AllowRetired bool // open a state that was migrated away
	AllowDamaged bool // take a state that can't be read as empty, so that a version can be restored over it
	Resealing    bool // the state is about to be sealed anew, so a fallback is no cause for a warning

	Progress func(line string)  // may be nil; may be called from any goroutine until Close returns
	Warn     func(*fault.Fault) // likewise
	// Loaded, if set, is shown the state once it is read, before Open returns. It must not keep or change it.
	Loaded func(*state.State)

	formerKey store.Key // that of this very run's claim, which it keeps under an earlier ledger
}

// Ledger is safe for concurrent use. Its locks are taken in this order: saving,
// the journal's writing lock, the record store's, mu.
type Ledger struct {
	Options
	run         string // tells our local files from those of other runs
	journal     *journal.Journal
	records     *recordStore
	lasting     store.Lasting     // the store, if its lock outlives an outage; it then lasts as long as the ledger
	interrupted <-chan struct{}   // closed once the run is told to stop
	sharing     bool              // other runs may hold the lock too
	waited      time.Duration     // of LockTimeout, before the plan could be applied
	journalSum  [sha256.Size]byte // of the journal's entries, as far as we know them; guarded by its writing lock

	saving       sync.Mutex      // held for a whole save or reconnection
	stored       stored          // guarded by saving
	found        *state.State    // likewise: the stored state as it was last read
	changedState bool            // likewise: this run has saved more than a refresh
	staleJournal bool            // likewise: the journal was spilled, or has another key than the state
	key          store.Key       // likewise: that of our claim; 0 while we have none
	deadSeats    []store.Key     // likewise: those of the claims whose runs have ended
	basis        basis           // likewise
	freshStarts  int             // likewise: how often a plan was given up in place of a wait
	told         map[string]bool // likewise: what we have said was recovered

	mu             sync.Mutex
	saved          *state.State    // what the store holds; never changed
	sending        *state.State    // what a save is writing, or may have written before it failed; never changed
	current        *state.State    // saved, with our edits
	contested      map[string]bool // the addresses that another has claimed, or has written since our plan began
	recorded       bool            // this run has changed a managed object
	rewrite        bool            // save even if nothing differs
	saveErr        error           // why saves fail at the moment
	permanentSince time.Time       // when they began to fail in a way that will not pass; else zero
	failingSince   time.Time       // when saves began to fail
	conflictErr    error           // set for good once another wrote while our lock was lost
	changed        chan struct{}   // closed and replaced whenever saveErr or conflictErr changes

	seat       seat // ours; guarded by mu, as is the rest of this block
	others     []seat
	narrowings []func(claim.Claim) claim.Claim
	replayed   map[string]bool // the IDs of the other runs' outcomes that current has taken account of
	outputsOf  func(*state.State) map[string]state.Output
	outputsDue bool // another run has written since the outputs were worked out

	memos Memos

	wake      chan struct{}
	stop      context.CancelFunc // ends saveLoop
	stopped   chan struct{}
	closing   sync.Once
	closed    atomic.Bool
	closeErr  error
	closeLast []journal.Operation
	lingers   bool // its claim outlasts Close
}

func (o Options) withDefaults() Options {
	o.ReadOnly = o.ReadOnly || o.NoLock
	if o.Seal == nil {
		o.Seal = &seal.Seal{}
	}
	if o.Who == "" {
		o.Who = userAtHost()
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	if o.Warn == nil {
		o.Warn = func(*fault.Fault) {}
	}
	return o
}

func (o Options) access() store.Access {
	return store.Access{Who: o.Who, ReadOnly: o.ReadOnly, NoLock: o.NoLock, Share: o.Together}
}

// Journal returns the journal that lies beside the state.
func (l *Ledger) Journal() *journal.Journal { return l.journal }

// State returns a snapshot that the caller may change.
func (l *Ledger) State() *state.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current.Clone()
}

// Record makes the edits, all or none. They are durable on return, even if ctx is
// cancelled: beside the state or, while that is out of reach, on this machine.
// It fails if they are nowhere, or if another run has stored another object at their address.
func (l *Ledger) Record(ctx context.Context, edits ...state.Edit) error {
	l.mu.Lock()
	wait, err := l.note(edits)
	l.mu.Unlock()
	if wait == nil {
		return err
	}
	defer l.wakeSaver()
	return wait(ctx)
}

// Stage makes edits that need not survive a crash, such as refreshed values.
// They go out with the next save. Data sources cause one only in a run that has recorded a change.
func (l *Ledger) Stage(edits ...state.Edit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edits = slices.DeleteFunc(slices.Clone(edits), l.isContested)
	// Journal these edits now: closing the intent removes the only other record of the object.
	if slices.ContainsFunc(edits, l.hasIntent) {
		_, _ = l.note(edits) // It fails only for contested addresses.
		return
	}
	for _, edit := range edits {
		if alters(edit, l.current) {
			l.current.Apply(edit)
		}
	}
}

func alters(edit state.Edit, s *state.State) bool {
	return !s.At(edit.Addr, edit.Deposed).Equal(edit.Placed())
}

func (l *Ledger) isContested(edit state.Edit) bool { return l.contested[edit.Addr.String()] }

func (l *Ledger) hasIntent(edit state.Edit) bool {
	return l.journal.Unsettled(edit.Addr.String())
}

// note applies the edits and queues them for the journal. It returns no function if there is nothing to wait for.
func (l *Ledger) note(edits []state.Edit) (wait func(context.Context) error, err error) {
	for _, e := range edits {
		// Where the other run stored the very object that we did, its values stay and the next refresh settles them.
		theirs := l.current.At(e.Addr, e.Deposed)
		if l.isContested(e) && identify(theirs) != identify(e.Object) {
			return nil, superseded(e, theirs)
		}
	}
	if l.conflictErr != nil {
		next := l.current.Clone()
		next.Apply(edits...)
		if doubled := l.duplicates(l.current, next); len(doubled) > 0 {
			return nil, doubled[0].fault()
		}
	}
	edits = slices.DeleteFunc(slices.Clone(edits), l.isContested)
	if !slices.ContainsFunc(edits, func(e state.Edit) bool { return alters(e, l.current) || alters(e, l.saved) }) {
		return nil, nil
	}
	outcome := journal.Outcome{Lineage: l.saved.Lineage}
	for _, edit := range edits {
		l.recorded = l.recorded || edit.Addr.Resource.Mode == addr.Managed
		outcome.Changes = append(outcome.Changes, journal.Change{Edit: edit, Over: l.fingerprints(edit)})
	}
	l.current.Apply(edits...)
	if l.ReadOnly {
		return nil, nil
	}
	return l.journal.Note(outcome), nil
}

// fingerprints returns those of every object that this run may leave stored at the edit's address.
func (l *Ledger) fingerprints(edit state.Edit) []string {
	var objects []*state.Object
	var prints []string
	for _, s := range []*state.State{l.saved, l.sending, l.current} {
		if s == nil {
			continue
		}
		if o := s.At(edit.Addr, edit.Deposed); !slices.Contains(objects, o) {
			objects, prints = append(objects, o), append(prints, o.Fingerprint())
		}
	}
	return prints
}

// SetOutputs replaces all root outputs, unless another run came in between while the lock was lost.
func (l *Ledger) SetOutputs(outputs map[string]state.Output) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conflictErr == nil {
		l.current.SetOutputs(outputs)
	}
}

// KeepOutputs has the outputs worked out again, by over, whenever a run beside this one has written the state.
func (l *Ledger) KeepOutputs(over func(newest *state.State) map[string]state.Output) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outputsOf = over
}

// Err is not nil while the lock is lost or saves fail, and for good once another
// run has written in between. Nothing new may start then.
func (l *Ledger) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conflictErr != nil {
		return l.conflictErr
	}
	return l.saveErr
}

// Ready is to be called before each change. It makes sure that the lock is held
// and the state can be written, and waits out an outage for up to LockTimeout.
func (l *Ledger) Ready(ctx context.Context) error {
	if l.ReadOnly {
		return errors.New("nothing may be changed in check mode")
	}
	for {
		if err := l.await(ctx); err != nil {
			return err
		}
		err := l.use(ctx, l.records.prepare)
		if !errors.Is(err, store.ErrLost) {
			return err
		}
	}
}

// await returns once Err is nil, or will not become so in time.
func (l *Ledger) await(ctx context.Context) error {
	for {
		l.mu.Lock()
		conflictErr, saveErr, deadline, changed := l.conflictErr, l.saveErr, l.deadline(), l.changed
		l.mu.Unlock()
		if conflictErr != nil || saveErr == nil {
			return conflictErr
		}
		select {
		case <-changed:
			continue
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
		case <-l.interrupted:
		}
		return fault.New(fault.State, "The state can't be saved", "Nothing new was started. %s", describe(saveErr)).
			Then("Run again once %s can be written.", l.Location)
	}
}

// deadline returns when to stop waiting for saveErr to pass. It is called with mu held.
func (l *Ledger) deadline() time.Time {
	if errors.Is(l.saveErr, errDiverged) {
		return l.failingSince
	}
	deadline := l.failingSince.Add(max(l.LockTimeout, time.Second)) // Long enough for one try.
	if soon := l.permanentSince.Add(permanentWait); !l.permanentSince.IsZero() && soon.Before(deadline) {
		return soon
	}
	return deadline
}

// describe returns an error as sentences, without its advice.
func describe(err error) string {
	f := fault.All(err)[0]
	if f.Detail == "" {
		return fmt.Sprintf("The cause: %s.", f.Summary)
	}
	return f.Detail
}
