package ledger

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
)

// Here a run that shares the lock takes in what the others have written. All of it needs l.saving.

// inTurn calls do once we have caught up with the other runs, and before any of them writes again.
// Where the lock is ours alone, it only calls do.
func (l *Ledger) inTurn(ctx context.Context, do func(context.Context) error) error {
	if !l.sharing {
		return do(ctx)
	}
	return l.use(ctx, func(ctx context.Context) error {
		return l.records.inTurn(ctx, func() error {
			if err := l.follow(ctx); err != nil {
				return err
			}
			return do(ctx)
		})
	})
}

// follow reads the state and its records again. What no run of ours would have written counts as a lost lock.
func (l *Ledger) follow(ctx context.Context) error {
	if l.records.isLost() {
		return store.ErrLost
	}
	data, err := l.records.read(ctx)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	theirs, err := l.reread(data, sum)
	if err != nil && l.ReadOnly { // A check keeps nobody from a rekey or a restore.
		return fault.New(fault.State, "The state was rewritten while this plan was made", "%s", describe(err)).
			Then("Plan again.")
	}
	if err != nil || l.intrudes(theirs) {
		l.records.lose()
		return fmt.Errorf("%w: the state was changed by a program that ignores the lock", store.ErrLost)
	}
	seats, err := l.readSeats(ctx)
	if err != nil {
		return err
	}
	if _, err := l.loadJournal(ctx); err != nil {
		return err
	}
	l.stored.sum = sum
	l.takeIn(theirs, seats)
	return nil
}

// intrudes reports whether theirs, which may be nil, has at an address that we have claimed what we did not put there.
func (l *Ledger) intrudes(theirs *state.State) bool {
	own := l.own()
	return slices.ContainsFunc(l.strangeEdits(theirs), func(e state.Edit) bool {
		return own.Changes.Has(e.Addr.String())
	})
}

// strangeEdits returns how theirs differs from the state that we last saw, in ways that we know nothing of.
func (l *Ledger) strangeEdits(theirs *state.State) []state.Edit {
	if theirs == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	outcomes := l.journal.Outcomes()
	return slices.DeleteFunc(l.saved.Diff(theirs), func(e state.Edit) bool {
		leaves := func(c journal.Change) bool {
			return c.Edit.Addr.Equal(e.Addr) && c.Edit.Deposed == e.Deposed && c.Edit.Placed().Equal(e.Object)
		}
		recorded := func(o journal.Outcome) bool { return slices.ContainsFunc(o.Changes, leaves) }
		return e.Addr.Resource.Mode != addr.Managed || l.current.At(e.Addr, e.Deposed).Equal(e.Object) ||
			l.sending != nil && l.sending.At(e.Addr, e.Deposed).Equal(e.Object) || slices.ContainsFunc(outcomes, recorded)
	})
}

// takeIn lays what is ours over what the others have stored. theirs is nil if they have stored nothing.
// What we have only read of an object gives way to the run that has written or claimed it.
func (l *Ledger) takeIn(theirs *state.State, seats []seat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.others = seats
	ours := l.saved.Diff(l.current)
	if theirs != nil {
		for _, e := range l.saved.Diff(theirs) {
			if !l.seat.Changes.Has(e.Addr.String()) {
				l.contested[e.Addr.String()] = true
			}
		}
		if !l.changedState {
			l.found = theirs
		}
		l.saved, l.sending, l.stored.sent = theirs, nil, l.stored.sum
		l.outputsDue = true
	}
	for _, s := range seats {
		for address := range s.Changes {
			l.contested[address] = true
		}
	}
	l.contestUnsaved()
	if theirs != nil || slices.ContainsFunc(ours, l.isContested) {
		l.current = l.saved.Clone()
		l.current.Apply(slices.DeleteFunc(ours, l.isContested)...)
		l.outputsDue = true
	}
	before := l.current.Clone()
	l.replay(l.current, l.leftOutcomes(false))
	l.announceRecovered(before.Diff(l.current))
}

// contestUnsaved marks where another run has left an outcome that is new to us. That run may have come and died
// between two of our turns, and its outcome would not be replayed over what we have read. It is called with mu held.
func (l *Ledger) contestUnsaved() {
	for _, o := range l.journal.Outcomes() {
		if l.replayed[o.ID] || l.journal.Noted(o) {
			continue
		}
		for _, c := range o.Changes {
			if address := c.Edit.Addr.String(); !l.seat.Changes.Has(address) {
				l.contested[address] = true
			}
		}
	}
}

// leftOutcomes returns those that are ours to replay, and notes that we do: not those of a run that lives. Unless
// all is replayed afresh, it leaves out our own, and those at our addresses, which our own may have followed.
// It is called with mu held.
func (l *Ledger) leftOutcomes(afresh bool) (left []journal.Outcome) {
	replayed := map[string]bool{}
	for _, o := range l.journal.Outcomes() {
		touches := func(claimed func(string) bool) bool {
			return slices.ContainsFunc(o.Changes, func(c journal.Change) bool { return claimed(c.Edit.Addr.String()) })
		}
		switch {
		case touches(l.isBusy):
		case !afresh && (l.journal.Noted(o) || touches(l.seat.Changes.Has)):
			replayed[o.ID] = l.replayed[o.ID]
		default:
			replayed[o.ID] = true
			left = append(left, o)
		}
	}
	l.replayed = replayed
	return left
}

// heldOutcomes returns the outcomes that l.current has taken account of. It is called with mu held.
func (l *Ledger) heldOutcomes() []journal.Outcome {
	return slices.DeleteFunc(l.journal.Outcomes(), func(o journal.Outcome) bool {
		return l.sharing && !l.replayed[o.ID] && !l.journal.Noted(o)
	})
}

// rejoin is follow for a connection that is new. While we were away our claim did not count,
// so we go on only if all that was written since is the work of runs that kept off it.
func (l *Ledger) rejoin(ctx context.Context, theirs *state.State, sum [sha256.Size]byte) error {
	strange := l.strangeEdits(theirs)
	seats, err := l.readSeats(ctx)
	if err != nil {
		return err
	}
	own := l.own()
	struck := !own.IsZero() && !slices.Contains(l.records.list(seatPrefix), seatName(l.key))
	if struck {
		if _, obstacle := (claim.Wish{Claim: own, LeastPlaces: own.Places}).Grant(claimsOf(seats)); obstacle != nil {
			return heldBy(obstacle.Holder)
		}
	}
	peers := l.peers(ctx, seats)
	for _, peer := range peers {
		l.journal.Meet(peer.Run)
	}
	strangers, err := l.loadJournal(ctx)
	if err != nil {
		return err
	}
	l.stored.sum = sum
	unexplained := func(e state.Edit) bool {
		return own.Changes.Has(e.Addr.String()) || !isClaimed(peers, e.Addr.String())
	}
	if own.IsZero() || !strangers && !slices.ContainsFunc(strange, unexplained) {
		l.takeIn(theirs, seats)
	} else {
		l.mu.Lock()
		l.others, l.outputsDue = seats, true
		l.mu.Unlock()
		l.merge(theirs)
	}
	l.records.resume()
	l.deadSeats = nil // They may be on their way back, as we were.
	if struck {
		return l.sit(ctx, own)
	}
	return nil
}

// peers returns the claims of the runs that live, that we knew of, or that may have been cut off with us.
func (l *Ledger) peers(ctx context.Context, living []seat) []seat {
	l.mu.Lock()
	peers := slices.Concat(living, l.others)
	l.mu.Unlock()
	for _, key := range l.deadSeats {
		if one := (seat{key: key}); l.getRecord(ctx, seatName(key), &one) == nil {
			peers = append(peers, one)
		}
	}
	return peers
}
