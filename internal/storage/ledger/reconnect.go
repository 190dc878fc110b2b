package ledger

import (
	"context"
	"crypto/sha256"
	"errors"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
)

// errDiverged means that the stored state no longer descends from the one we read, so nothing of ours can be merged.
var errDiverged = errors.New("the stored state was removed, replaced or rolled back")

// reconnect takes the lock again and reads again. Until it succeeds, its errors wrap store.ErrLost.
func (l *Ledger) reconnect(ctx context.Context) error {
	l.disconnect(ctx)
	err := l.reopen(ctx)
	if err == nil {
		return nil
	}
	l.disconnect(ctx)
	detail := describe(err)
	if held := (*store.HeldError)(nil); errors.As(err, &held) {
		detail = "The lock was lost, and is now " + held.Error() + "."
	}
	return &fault.Fault{
		Blame: fault.State, Summary: "The state's lock was lost", Detail: detail,
		Cause: errors.Join(store.ErrLost, err),
	}
}

func (l *Ledger) reopen(ctx context.Context) error {
	if err := l.relock(ctx); err != nil {
		return err
	}
	return l.use(ctx, func(ctx context.Context) error {
		if l.sharing {
			if err := l.records.holdAgain(ctx, l.key); err != nil {
				return err
			}
		}
		return l.records.inTurn(ctx, func() error { return l.readAgain(ctx) })
	})
}

func (l *Ledger) readAgain(ctx context.Context) error {
	data, err := l.records.read(ctx)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	theirs, err := l.reread(data, sum)
	if err == nil {
		err = l.refuseRetired(ctx, sum)
	}
	if err != nil {
		return asDiverged(err)
	}
	if l.sharing {
		return l.rejoin(ctx, theirs, sum)
	}
	otherRuns, err := l.loadJournal(ctx)
	if err != nil {
		return err
	}
	l.stored.sum = sum
	if theirs != nil || otherRuns {
		l.merge(theirs)
	}
	l.records.resume()
	return nil
}

// reread returns the stored state if someone else wrote it.
func (l *Ledger) reread(data []byte, sum [sha256.Size]byte) (*state.State, error) {
	if sum == l.stored.sent && sum != l.stored.sum {
		l.markSaved()
	}
	if sum == l.stored.sum {
		return nil, nil
	}
	theirs, err := l.open(data)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.saved.Lineage != "" && (theirs.Lineage != l.saved.Lineage || theirs.Serial < l.saved.Serial) {
		return nil, errDiverged
	}
	return theirs, nil
}

// asDiverged marks an error that no later try would mend, unless it is that of a lost connection.
func asDiverged(err error) error {
	if errors.Is(err, store.ErrLost) {
		return err
	}
	return &fault.Fault{
		Blame: fault.State, Summary: "The state can't be merged", Detail: describe(err), Cause: errDiverged,
	}
}

// merge lays the outcomes that are still unsaved over what another has written,
// and drops all else of ours. Our plan is out of date, so nothing new may start.
// theirs is nil if only the journal was written.
func (l *Ledger) merge(theirs *state.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if theirs != nil {
		for _, e := range l.saved.Diff(theirs) {
			if !l.current.At(e.Addr, e.Deposed).Equal(e.Object) {
				l.contested[e.Addr.String()] = true
			}
		}
		l.found, l.saved, l.sending, l.stored.sent = theirs, theirs, nil, l.stored.sum
	}
	l.current, l.rewrite = l.saved.Clone(), false
	l.replay(l.current, l.leftOutcomes(true))
	l.conflictErr = fault.New(fault.State, "Another run came in between",
		"The lock on %s was lost for a while, and another run wrote there. "+
			"What this run had finished is merged in, and it started nothing new.", l.Location).
		Then("Run again to plan from the state as it is now.")
	close(l.changed)
	l.changed = make(chan struct{})
}
