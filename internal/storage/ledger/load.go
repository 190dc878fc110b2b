package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/state"
)

// stored is what we know of the bytes in the store.
type stored struct {
	sum      [sha256.Size]byte
	sent     [sha256.Size]byte // of the last write, which may have arrived even if it failed
	current  bool              // sealed with the key that we seal with
	fallback bool              // sealed with a fallback method
	damaged  []byte            // the bytes, if they can't be read
	damage   error             // why not
}

// load reads the state and its records for the first time.
func (l *Ledger) load(ctx context.Context) error {
	data, err := l.records.read(ctx)
	if err != nil {
		return err
	}
	l.stored.sum = sha256.Sum256(data)
	if err := l.refuseRetired(ctx, l.stored.sum); err != nil {
		return err
	}
	if l.saved, err = l.open(data); err != nil {
		if !l.AllowDamaged || !l.isDamage(ctx, err) {
			return l.adviseIfRetired(err)
		}
		l.saved, l.stored.damaged, l.stored.damage = state.New(), data, err
	}
	if l.sharing && !l.ReadOnly && l.stored.fallback {
		return errChangesKey
	}
	l.found, l.current = l.saved, l.saved.Clone()
	if l.sharing { // The key is derived by now, so this turn is short.
		l.deriveOutsideTurn(ctx)
		return l.inTurn(ctx, func(ctx context.Context) error {
			l.announce(l.saved.Lineage == "")
			l.rebase(ctx)
			return nil
		})
	}
	if _, err := l.loadJournal(ctx); err != nil {
		return err
	}
	if l.stored.damage == nil {
		l.replay(l.current, l.journal.Outcomes())
		l.announceRecovered(l.saved.Diff(l.current))
		l.announce(data == nil)
	}
	if l.Loaded != nil {
		l.Loaded(l.current)
	}
	return nil
}

// isDamage reports whether a state fails to open by its own fault, rather than by that of the encryption settings.
func (l *Ledger) isDamage(ctx context.Context, err error) bool {
	if versions := l.records.list(historyPrefix); errors.Is(err, seal.ErrWrongKey) && len(versions) > 0 {
		return !errors.Is(l.getRecord(ctx, versions[len(versions)-1], &recordHead{}), seal.ErrWrongKey)
	}
	return !errors.Is(err, seal.ErrNoMethod) && !errors.Is(err, seal.ErrNotSet)
}

func (l *Ledger) announceRecovered(edits []state.Edit) {
	if l.NoLock { // Their run may still be going.
		return
	}
	for _, edit := range edits {
		if line := "Recovered " + edit.Addr.String(); !l.told[line] {
			l.told[line] = true
			l.Progress(line + " from the journal: an earlier run ended before it could save the state")
		}
	}
}

func (l *Ledger) announce(empty bool) {
	if l.stored.fallback && !l.Resealing {
		l.Warn(fault.New(fault.State, "The state is sealed by a fallback method",
			"It stays so until it is next saved.").
			Then("Run fleet-vms state rekey before you remove the fallback."))
	}
	if empty && len(l.records.list(historyPrefix)) > 0 {
		l.Warn(fault.New(fault.State, "The state is empty, but has a history",
			"%s holds no state, though one was saved there before.", l.Location).
			Then("If it was lost, see fleet-vms state history and state restore, or adopt the VMs."))
	}
}

// open unseals and decodes the stored state, and notes how it was sealed.
func (l *Ledger) open(data []byte) (*state.State, error) {
	if data == nil {
		return state.New(), nil
	}
	what := "The state in " + l.Location.String()
	opened, err := l.Seal.Open(data, what)
	if err != nil {
		return nil, err
	}
	s, err := state.Decode(opened.Plain)
	if err == nil && opened.Lineage != "" && (opened.Lineage != s.Lineage || opened.Serial != s.Serial) {
		err = errors.New("the serial or lineage on its envelope is not that inside")
	}
	if err != nil {
		return nil, fault.New(fault.State, "Unreadable state", "%s can't be read: %w.", what, err).
			Then("Nothing was changed. fleet-vms state history lists the versions that can be restored.")
	}
	l.stored.current, l.stored.fallback = opened.Current, opened.Fallback
	return s, nil
}

// replay applies to s each outcome that finds at its addresses what it expected.
// Any other object there is newer, and stays.
func (l *Ledger) replay(s *state.State, outcomes []journal.Outcome) {
	if len(outcomes) == 0 {
		return
	}
	ours := map[string]bool{} // where s now holds what an earlier outcome left
	skipped := map[string]state.Edit{}
	slot := func(e state.Edit) string { return e.Addr.String() + " " + e.Deposed }
	before := s.Clone()
	for _, outcome := range outcomes {
		fits := (outcome.Lineage == "" || outcome.Lineage == s.Lineage) && !outcome.Overtaken()
		for _, c := range outcome.Changes {
			found := s.At(c.Edit.Addr, c.Edit.Deposed)
			fits = fits && (ours[slot(c.Edit)] || found.Equal(c.Edit.Object) ||
				slices.Contains(c.Over, found.Fingerprint()))
		}
		for _, c := range outcome.Changes {
			delete(skipped, slot(c.Edit))
			if !fits {
				skipped[slot(c.Edit)] = c.Edit
				continue
			}
			ours[slot(c.Edit)] = true
			s.Apply(c.Edit)
		}
	}
	l.warnSkipped(s, skipped)
	l.dropDuplicates(before, s)
}

// warnSkipped speaks up where the state does not hold the object that an outcome
// names. Where it does, with other values, the next refresh settles the matter.
func (l *Ledger) warnSkipped(s *state.State, skipped map[string]state.Edit) {
	var warnings fault.List
	for _, edit := range skipped {
		found := s.At(edit.Addr, edit.Deposed)
		twins := found != nil && edit.Object != nil
		switch holder := l.holderOf(edit, s); {
		case identify(found) == identify(edit.Object):
		case l.NoLock && !twins: // the state may have moved on since the journal was read
		case holder != nil:
			warnings = append(warnings, duplicate{edit.Placed(), holder}.fault())
		default:
			warnings = append(warnings, superseded(edit, found))
		}
	}
	for _, warning := range warnings.Sorted() {
		l.Warn(warning)
	}
}

func superseded(edit state.Edit, found *state.Object) *fault.Fault {
	f := fault.New(fault.State, "A result was not stored, as the state is newer",
		"A run that lost the lock or died left %s at %s. "+
			"The state has since been written with %s there, and keeps that.",
		identify(edit.Object), edit.Addr, identify(found)).
		Then("Check that nothing exists which the state lacks; adopt or remove it if so.")
	f.Address = edit.Addr.String()
	return f
}

// identify names an object, or the lack of one, in a message.
func identify(o *state.Object) string {
	if o == nil {
		return "nothing"
	}
	if id := o.ID(); id != "" {
		return fmt.Sprintf("the object with id %.100q", id)
	}
	return "an object"
}
