package ledger

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
)

const (
	firstPoll   = 40 * time.Millisecond
	longestPoll = 750 * time.Millisecond
)

// basis is what a plan was made from.
type basis struct {
	state      *state.State
	operations []journal.Operation
}

// Sharing reports whether other runs may be going on beside this one.
func (l *Ledger) Sharing() bool { return l.sharing }

// Claim waits until the run may have what a plan needs, and reports whether that plan still stands. If it does not,
// the run has its claim all the same, and is to plan again from State and Operations as they are now.
// A plan that is refused claims nothing if it stands.
func (l *Ledger) Claim(ctx context.Context, wish claim.Wish, refused bool) (stands bool, err error) {
	if !l.sharing {
		return true, nil
	}
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: firstPoll, MaxInterval: longestPoll, Multiplier: 2, RandomizationFactor: 1.0 / 3,
	}
	w := wait{ledger: l, deadline: time.Now().Add(l.LockTimeout - l.waited)}
	for {
		if err := l.await(ctx); err != nil {
			return false, err
		}
		var obstacle *claim.Obstacle
		stands, obstacle, err = l.tryClaim(ctx, wish, refused, w.obstacle != nil)
		switch {
		case errors.Is(err, store.ErrLost) && l.records.isLost():
			continue
		case err != nil || obstacle == nil:
			return stands, err
		}
		if err := w.on(ctx, obstacle, pauses.NextBackOff()); err != nil {
			return false, err
		}
	}
}

func (l *Ledger) tryClaim(
	ctx context.Context, wish claim.Wish, refused, waited bool,
) (stands bool, obstacle *claim.Obstacle, err error) {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.deriveOutsideTurn(ctx)
	err = l.inTurn(ctx, func(ctx context.Context) error {
		var granted claim.Claim
		if granted, obstacle = wish.Grant(l.Others()); obstacle != nil {
			return l.rise(ctx) // One that waits holds nothing, so no two wait for each other.
		}
		own := l.own()
		moved := l.movedSinceBasis(ctx)
		stands = !waited && (!moved || own.Covers(wish) && !l.readsMoved(wish))
		switch {
		case stands && refused:
			return l.rise(ctx)
		case stands && moved && wish.LeastPlaces > 0:
			granted.Places = min(granted.Places, own.Places)
		case !stands:
			granted = own.With(withReads(granted, wish))
		}
		if err := l.sit(ctx, granted); err != nil {
			return err
		}
		if !stands {
			l.rebase(ctx)
		}
		l.mu.Lock()
		maps.DeleteFunc(l.contested, func(address string, _ bool) bool { return granted.Changes.Has(address) })
		l.mu.Unlock()
		return l.shareLocalJournal(ctx, granted)
	})
	return stands, obstacle, err
}

// withReads also keeps all that the plan looks at as it is, so that the next plan stands.
func withReads(granted claim.Claim, wish claim.Wish) claim.Claim {
	return claim.Claim{Uses: wish.Reads}.With(granted)
}

// deriveOutsideTurn opens another run's claim if the state is empty, and we have no key yet.
// That takes a good part of a second, for which the others need not wait.
func (l *Ledger) deriveOutsideTurn(ctx context.Context) {
	if l.Seal.Encrypts() && l.Seal.Hint() == nil {
		_ = l.use(ctx, func(ctx context.Context) error { // The turn meets any fault again.
			if err := l.records.relist(ctx); err != nil {
				return err
			}
			_, err := l.readSeats(ctx)
			return err
		})
	}
}

// shareLocalJournal moves entries that an earlier run had to keep on this machine to where all runs see them.
func (l *Ledger) shareLocalJournal(ctx context.Context, granted claim.Claim) error {
	if granted.IsZero() || !l.records.isLocal(journalName) {
		return nil
	}
	return l.journal.Rewrite(ctx)
}

// Granted returns the run's claim. It is zero if no other run can be going on.
func (l *Ledger) Granted() claim.Claim { return l.own() }

// rebase makes all that we have read so far the basis of the next plan.
func (l *Ledger) rebase(ctx context.Context) {
	l.memos.forget()
	l.basis = basis{l.State(), l.Operations()}
	l.mu.Lock()
	l.outputsDue = false
	clear(l.contested)
	for _, s := range l.others {
		for address := range s.Changes {
			l.contested[address] = true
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

// moved returns the addresses whose managed objects or operations are not those of the basis.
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

// Narrow has the run give up a part of its claim, once all that it has recorded so far is saved.
func (l *Ledger) Narrow(narrow func(claim.Claim) claim.Claim) {
	if !l.sharing {
		return
	}
	l.mu.Lock()
	l.narrowings = append(l.narrowings, narrow)
	l.mu.Unlock()
	l.wakeSaver()
}

// narrow carries out the first of the narrowings. It is called in a turn.
func (l *Ledger) narrow(ctx context.Context, first []func(claim.Claim) claim.Claim) error {
	if len(first) == 0 {
		return nil
	}
	own := l.own()
	for _, narrow := range first {
		own = narrow(own)
	}
	if err := l.sit(ctx, own); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.narrowings = l.narrowings[len(first):]
	return nil
}

// Reserve takes one thing that runs contend for, by name, unless this run or another has it.
// It is the run's until free is called, or the run ends. Where no other run can be going on, it always succeeds.
func (l *Ledger) Reserve(ctx context.Context, name string) (free func(), err error) {
	if !l.sharing {
		return func() {}, nil
	}
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(name))
	key := store.Key(sum.Sum32()>>1 | 1)
	for {
		held := false
		err := l.use(ctx, func(ctx context.Context) (err error) {
			held, err = l.records.hold(ctx, key)
			return err
		})
		if held {
			return func() { l.records.free(context.WithoutCancel(ctx), key) }, nil
		}
		if !errors.Is(err, store.ErrLost) {
			return nil, err
		}
		if err := l.await(ctx); err != nil {
			return nil, err
		}
	}
}

// wait is one run's wait for the claims of others.
type wait struct {
	ledger   *Ledger
	deadline time.Time
	obstacle *claim.Obstacle
	toldAt   time.Time
}

// on lets some time pass, and fails if none is left.
func (w *wait) on(ctx context.Context, obstacle *claim.Obstacle, pause time.Duration) error {
	l, left := w.ledger, time.Until(w.deadline)
	if left <= 0 {
		return lockedOut(obstacle, fmt.Sprintf("It was not released within %s.", l.LockTimeout))
	}
	same := w.obstacle != nil && w.obstacle.What == obstacle.What && w.obstacle.Holder.Since.Equal(obstacle.Holder.Since)
	if !same || time.Since(w.toldAt) > remindEvery {
		w.toldAt = time.Now()
		l.Progress(fmt.Sprintf("Waiting up to %s for %s, %s",
			left.Round(time.Second), store.Printable(obstacle.What), heldBy(obstacle.Holder)))
	}
	w.obstacle = obstacle
	select {
	case <-time.After(min(pause, left)):
		l.waited = l.LockTimeout - time.Until(w.deadline)
		return nil
	case <-ctx.Done():
		return lockedOut(obstacle, "The wait was interrupted.")
	}
}

func lockedOut(obstacle *claim.Obstacle, why string) error {
	return fault.New(fault.State, "The state is locked", "This run waited for %s, %w. %s",
		store.Printable(obstacle.What), heldBy(obstacle.Holder), why).
		Then("Nothing was changed. Run again when the holder has finished, or raise the lock timeout. " +
			"The lock ends with its holder; there is nothing to remove.")
}
