package ledger

import (
	"context"
	"errors"
	"maps"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/storage/store"
)

// mostFreshStarts bounds how often a run plans again rather than wait. Where each of many runs changes one shared
// thing, it has to stand in line after all.
const mostFreshStarts = 8

// Sharing reports whether other runs may be going on beside this one.
func (l *Ledger) Sharing() bool { return l.sharing }

// Claim waits until the run may have what a plan needs, and reports whether that plan still stands. If it does not,
// the run keeps others from what that plan read, and is to plan again from State and Operations as they are now.
// A plan that is refused claims nothing if it stands.
func (l *Ledger) Claim(ctx context.Context, wish claim.Wish, refused bool) (stands bool, err error) {
	if !l.sharing {
		return true, nil
	}
	w := newWait(l.Options, l.waited)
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
		if err := w.on(ctx, obstacle); err != nil {
			return false, err
		}
		l.waited = w.spent()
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
		granted, obstacle = l.grant(wish)
		outdated := obstacle != nil && l.freshStarts < mostFreshStarts && l.readsMoved(wish)
		if outdated { // The next plan may not need what this one waits for: another run has fetched its image, say.
			granted, obstacle = l.grant(claim.Wish{Reads: wish.Reads})
		}
		if obstacle != nil {
			return l.rise(ctx) // One that waits holds nothing, so no two wait for each other.
		}
		if outdated {
			l.freshStarts++
		}
		own := l.own()
		moved := l.movedSinceBasis(ctx)
		stands = !waited && !outdated && (!moved || own.Covers(wish) && !l.readsMoved(wish))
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

// grant also waits for a run that could not read what we write. Open sees to that only once there is a state.
func (l *Ledger) grant(wish claim.Wish) (claim.Claim, *claim.Obstacle) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, other := range l.others {
		if other.fallback {
			return claim.Claim{}, &claim.Obstacle{What: "the state's old key", Holder: other.Held}
		}
	}
	return wish.Grant(claimsOf(l.others))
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
