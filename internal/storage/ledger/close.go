package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
)

// leaveWait bounds the removal of a claim's record, whose database may be going down by the run's own doing.
const leaveWait = 2 * time.Second

// Close saves if anything differs, adds to the history, tidies the journal and
// unlocks. It waits out an outage for up to LockTimeout, and a permanent fault for
// a few seconds; once ctx or Open's is cancelled, it tries once. If the state can't be saved
// it keeps a sealed copy on this machine, and fails. A second call returns what the first did.
func (l *Ledger) Close(ctx context.Context) error {
	l.closing.Do(func() {
		defer l.unlock(ctx)
		defer l.closed.Store(true)
		if l.ReadOnly {
			return
		}
		l.stop()
		<-l.stopped
		if err := l.Save(ctx); err != nil {
			l.lingers = false // Its outcomes are for the next run to take.
			l.closeErr = l.rescue(ctx, err)
			return
		}
		if err := l.tidy(ctx); err != nil {
			l.Warn(fault.New(fault.State, "The state is saved, but its records were not tidied", "%s", describe(err)).
				Then("Nothing is lost: the next run does it."))
		}
	})
	return l.closeErr
}

// Linger has the run's claim last beyond Close, until Leave. The lock does not, so tofu may run meanwhile.
func (l *Ledger) Linger() { l.lingers = l.sharing && !l.own().IsZero() }

func (l *Ledger) unlock(ctx context.Context) {
	if l.lingers && !l.records.isLost() {
		l.records.unlock(ctx)
	} else {
		l.Leave(ctx)
	}
}

// Leave ends the run's claim, if that has outlasted Close.
func (l *Ledger) Leave(ctx context.Context) {
	if l.sharing && !l.own().IsZero() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveWait)
		defer cancel()
		_ = l.records.withdraw(ctx, seatName(l.key)) // A record that stays counts no more, and the next run removes it.
	}
	l.records.close(ctx)
}

// Again returns the options with which the same run opens the state once more, after Close.
func (l *Ledger) Again() Options {
	o := l.Options
	o.formerKey = l.key
	return o
}

// CloseLast has operations end with the very last write of Close, once the state is saved.
// So a run that dies at any earlier point leaves them open.
func (l *Ledger) CloseLast(operations ...journal.Operation) { l.closeLast = operations }

// Save writes the state now if anything differs, waiting out an outage as Close does.
func (l *Ledger) Save(ctx context.Context) error {
	if l.ReadOnly {
		return nil
	}
	var toldAt time.Time
	for {
		known := l.lastSaveErr()
		err := l.use(ctx, func(ctx context.Context) error {
			_, err := l.catchUp(ctx)
			return err
		})
		l.mu.Lock()
		unsaved, deadline := l.unsaved(), l.deadline()
		if !l.recorded && !l.rewrite && !errors.Is(err, store.ErrLost) {
			// The next run can learn all of it again, so it is not worth keeping others from the lock.
			deadline = l.failingSince.Add(min(permanentWait, deadline.Sub(l.failingSince)))
		}
		l.mu.Unlock()
		switch {
		case err == nil || !unsaved:
			return nil
		case errors.Is(err, errDiverged) || time.Now().After(deadline):
			return err
		case known == nil:
			continue // That try only found the fault.
		}
		l.remind(&toldAt)
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return err
		case <-l.interrupted:
			return err
		}
	}
}

func (l *Ledger) tidy(ctx context.Context) error {
	if l.records.isLost() && !l.changedState || l.sharing && !l.hasTidying() {
		return nil
	}
	l.saving.Lock()
	defer l.saving.Unlock()
	return l.inTurn(ctx, l.tidyRecords)
}

// hasTidying spares a run that has written nothing one more turn. Beside other runs, it leaves the tidying to them.
func (l *Ledger) hasTidying() bool {
	if l.saved != l.found || l.key != 0 || len(l.closeLast) > 0 {
		return true
	}
	stale := l.staleJournal || l.memos.stale || len(l.deadSeats) > 0 || len(l.records.list(rescuePrefix)) > 0
	return len(l.Others()) == 0 && (stale || l.journal.Untidy())
}

func (l *Ledger) tidyRecords(ctx context.Context) error {
	if err := l.keepResult(ctx); err != nil {
		return err
	}
	compact := l.journal.Compact
	if l.staleJournal {
		compact = l.journal.Rewrite
	}
	if err := compact(ctx); err != nil {
		return err
	}
	if l.stored.current {
		if err := l.memos.reseal(ctx); err != nil {
			return err
		}
	}
	if err := l.fileLateEntries(ctx); err != nil {
		return err
	}
	if err := l.use(ctx, l.clearRescues); err != nil {
		return err
	}
	if err := l.sweepSeats(ctx); err != nil {
		return err
	}
	if l.sharing && !l.lingers {
		if err := l.rise(ctx); err != nil {
			return err
		}
	}
	return l.journal.RewriteWithout(ctx, l.closeLast)
}

// rescue keeps the whole state locally, in a file that tofu can read too. The
// next run needs only the journal; the copy is for when that is not enough.
func (l *Ledger) rescue(ctx context.Context, cause error) error {
	copied := l.State()
	copied.Serial = max(copied.Serial, l.saved.Serial+1)
	data, err := l.sealState(copied)
	path := ""
	if err == nil {
		path, err = l.records.putLocally(ctx, rescuePrefix+l.stamp()+".tfstate", data)
	}
	f := fault.New(fault.State, "The state could not be saved", "%s", describe(cause))
	f.Cause = cause
	switch {
	case err != nil:
		f.Detail += " No copy could be kept on this machine either. " + describe(err)
		return f.Then("Run again once %s can be written: the journal leads the next run to what this one made.",
			l.Location)
	case errors.Is(cause, errDiverged):
		f.Detail += " It was left as it is. A sealed copy of this run's state is in " + path + "."
		return f.Then("Find out which of the two is right. fleet-vms state restore --file puts the copy back.")
	}
	f.Detail += " Nothing is lost: this run's results are in the journal, " +
		"and a sealed copy of its state is in " + path + "."
	return f.Then("Run again once %s can be written. That run recovers them by itself.", l.Location)
}

// clearRescues removes each rescue copy that holds no object which the saved state lacks.
func (l *Ledger) clearRescues(ctx context.Context) error {
	for _, name := range l.records.list(rescuePrefix) {
		entries, err := l.records.load(ctx, name)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			continue
		}
		if lack := l.lacking(entries[0].data); lack != "" {
			l.Warn(fault.New(fault.State, "A rescue copy is still kept", "%s %s.", entries[0].where, lack).
				Then("Put it back with fleet-vms state restore --file, or remove it if the state is right."))
		} else if err := l.records.put(ctx, name, nil); err != nil {
			return err
		}
	}
	return nil
}

// lacking says what a sealed copy holds that the saved state does not, or returns "".
func (l *Ledger) lacking(data []byte) string {
	copied, err := l.Unseal(data, "The copy")
	if err != nil {
		return "can't be opened with these encryption settings"
	}
	lost := slices.DeleteFunc(l.saved.Diff(copied), func(e state.Edit) bool {
		return e.Object == nil || e.Addr.Resource.Mode != addr.Managed ||
			identify(e.Object) == identify(l.saved.At(e.Addr, e.Deposed))
	})
	merged := l.saved.Clone()
	merged.Apply(lost...)
	for _, d := range l.duplicates(l.saved, merged) {
		lost = slices.DeleteFunc(lost, func(e state.Edit) bool { return e.Addr.Equal(d.added.Addr) })
	}
	if len(lost) == 0 {
		return ""
	}
	addresses := make([]string, len(lost))
	for i, e := range lost {
		addresses[i] = e.Addr.String()
	}
	return "holds what the state lacks: " + strings.Join(addresses, ", ")
}

// Unseal opens a whole state from elsewhere, such as a rescue copy. what names it in a fault.
func (l *Ledger) Unseal(data []byte, what string) (*state.State, error) {
	opened, err := l.Seal.Open(data, what)
	if err != nil {
		return nil, err
	}
	s, err := state.Decode(opened.Plain)
	if err != nil {
		return nil, fault.New(fault.State, "Unreadable state", "%s can't be read: %w.", what, err).
			Then("Check that it is a whole OpenTofu state.")
	}
	return s, nil
}
