package ledger

import (
	"context"
	"maps"
	"slices"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// basis is what a plan was made from.
type basis struct {
	state      *state.State
	operations []journal.Operation
	busy       []string // the addresses that other runs had claimed, whose operations and memos it left out
}

// rebase makes all that we have read so far the basis of the next plan.
func (l *Ledger) rebase(ctx context.Context) {
	l.memos.forget()
	l.basis = basis{state: l.State(), operations: l.Operations()}
	l.mu.Lock()
	l.outputsDue = false
	clear(l.contested)
	for _, s := range l.others {
		for address := range s.Changes {
			l.contested[address] = true
			l.basis.busy = append(l.basis.busy, address)
		}
	}
	l.mu.Unlock()
	if l.Loaded != nil {
		l.Loaded(l.basis.state)
	}
	l.Memos(ctx)
}

func (l *Ledger) movedSinceBasis(ctx context.Context) bool {
	return len(l.moved()) > 0 || l.memos.outdated(ctx)
}

// moved returns the addresses whose managed objects or operations are not those of the basis, and those that another
// run has let go of since: that run may have ended with no further write, and left a guest down.
func (l *Ledger) moved() claim.Names {
	moved := claim.Names{}
	for _, e := range l.basis.state.Diff(l.State()) {
		if e.Addr.Resource.Mode == addr.Managed {
			moved[e.Addr.String()] = ""
		}
	}
	now := l.Operations()
	for _, op := range slices.Concat(l.basis.operations, now) {
		same := func(other journal.Operation) bool { return other.Address == op.Address && other.Time.Equal(op.Time) }
		if !slices.ContainsFunc(l.basis.operations, same) || !slices.ContainsFunc(now, same) {
			moved[op.Instance()] = ""
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, address := range l.basis.busy {
		if !l.isBusy(address) {
			moved[address] = ""
		}
	}
	return moved
}

// readsMoved reports whether another run has changed what the plan looked at, perhaps while it looked.
func (l *Ledger) readsMoved(wish claim.Wish) bool {
	own := l.own()
	for address := range l.moved() {
		if wish.Reads.Has(address) && !own.Keeps(address) {
			return true
		}
	}
	return false
}

// Look is for a check, which holds no lock. It reads all again, and reports whether another run has
// changed any of the addresses since the plan began. If so, the next plan starts from what was just read.
func (l *Ledger) Look(ctx context.Context, addresses claim.Names) (moved bool, err error) {
	if !l.sharing {
		return false, nil
	}
	l.saving.Lock()
	defer l.saving.Unlock()
	claimedBefore := l.claimedOf(addresses)
	err = l.inTurn(ctx, func(ctx context.Context) error {
		// A run that has come or gone may have been at work while the plan looked.
		claimedNow := l.claimedOf(addresses)
		moved = slices.ContainsFunc(slices.Collect(maps.Keys(l.moved())), addresses.Has) ||
			!maps.Equal(claimedBefore, claimedNow)
		if moved {
			l.rebase(ctx)
		}
		return nil
	})
	return moved, err
}

func (l *Ledger) claimedOf(addresses claim.Names) claim.Names {
	l.mu.Lock()
	defer l.mu.Unlock()
	claimed := maps.Clone(addresses)
	maps.DeleteFunc(claimed, func(address, _ string) bool { return !l.isBusy(address) })
	return claimed
}

// SoleHolder tells a check who has the whole lock, as tofu does. It returns "" if nobody has.
func (l *Ledger) SoleHolder(ctx context.Context) string {
	if !l.sharing {
		return ""
	}
	if holder := l.records.soleHolder(ctx); holder != nil {
		return holder.Error()
	}
	return ""
}
