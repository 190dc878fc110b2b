package ledger

import (
	"context"
	"errors"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/store"
)

// Where runs share the lock, each call to the store is made in a turn. All goroutines of a run share its turn,
// so that one which waits for the journal can't be waiting for the turn of another that waits for it.

const (
	// leastTurnWait outlasts the turns of many runs at once, however short the lock timeout is.
	leastTurnWait = 10 * time.Second
	// busyTurnWait is the wait of a run that is making changes. It then goes on as in an outage, and keeps its outcomes here.
	busyTurnWait = time.Minute

	aTurn = "a turn at the state"
)

// inTurn keeps other runs from the store for as long as do takes.
func (s *recordStore) inTurn(ctx context.Context, do func() error) error {
	s.mu.Lock()
	s.turnUsers++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.turnUsers--
		s.endTurn(ctx)
	}()
	return do()
}

// withTurn is called with mu held, around one call.
func (s *recordStore) withTurn(ctx context.Context, use func() error) error {
	if s.shared != nil && s.takesTurns && !s.hasTurn {
		if err := s.takeTurn(ctx); err != nil {
			return err
		}
		s.hasTurn = true
	}
	defer s.endTurn(ctx)
	return use()
}

// takeTurn is called with mu held. A turn takes a moment, so one that does not end is that of a run which is paused.
func (s *recordStore) takeTurn(ctx context.Context) error {
	limit, busy := s.turnWait, len(s.keys) > 0
	if busy {
		limit = busyTurnWait
	}
	deadline := time.Now().Add(limit)
	var toldAt time.Time
	for {
		err := s.shared.TakeTurn(ctx)
		holder, held := errors.AsType[*store.HeldError](err)
		left := time.Until(deadline)
		switch {
		case !held:
			return err
		case ctx.Err() != nil, left <= 0 && busy:
			f := fault.New(fault.State, "The state is locked", "This run waited for %s, %s.", aTurn, holder).
				Then("If that run is paused, resume it or end it.")
			f.Cause = errors.Join(store.ErrLost, ctx.Err())
			return f
		case left <= 0:
			s.turnWait = 0 // The run is about to end, and need not wait as long again for that.
			return lockedOut(aTurn, holder, notReleased(limit)+" That run may be paused.")
		case time.Since(toldAt) > remindEvery:
			toldAt = time.Now()
			s.progress(waitingFor(aTurn, holder, left))
		}
	}
}

func (s *recordStore) endTurn(ctx context.Context) {
	if s.hasTurn && s.turnUsers == 0 {
		s.hasTurn = false
		s.shared.EndTurn(context.WithoutCancel(ctx))
	}
}

// hold takes a key, unless this run or another has it.
func (s *recordStore) hold(ctx context.Context, key store.Key) (held bool, err error) {
	err = s.locked(func() error {
		if !s.keys[key] {
			held, err = s.shared.Hold(ctx, key)
		}
		if held {
			s.keys[key] = true
		}
		return err
	})
	return held, err
}

func (s *recordStore) free(ctx context.Context, key store.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys[key] && s.shared != nil {
		s.shared.Free(ctx, key)
	}
	delete(s.keys, key)
}

// holdAgain takes our keys on a new connection. Only the one that is vital must succeed.
func (s *recordStore) holdAgain(ctx context.Context, vital store.Key) error {
	return s.connected(func() error {
		if s.shared == nil {
			return errors.New("the state's records can no longer be shared")
		}
		for key := range s.keys {
			held, err := s.shared.Hold(ctx, key)
			switch {
			case err != nil:
				return err
			case !held && key == vital:
				return &store.HeldError{Who: "this run's earlier connection"}
			case !held:
				delete(s.keys, key)
			}
		}
		return nil
	})
}

// hasKeys reports whether runs can hold keys in this store, be it shared with us or not.
func (s *recordStore) hasKeys() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, keyed := s.store.(store.Keyed)
	return keyed
}

func (s *recordStore) heldByOthers(ctx context.Context, keys []store.Key) (held []store.Key, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	err = s.connected(func() error {
		if keyed, ok := s.store.(store.Keyed); ok {
			held, err = keyed.Held(ctx, keys)
		}
		return err
	})
	return held, err
}

func (s *recordStore) soleHolder(ctx context.Context) (holder *store.HeldError) {
	_ = s.connected(func() error { // With no connection, none is known.
		holder = s.shared.SoleHolder(ctx)
		return nil
	})
	return holder
}

// unlock lets go of the state, and keeps the keys.
func (s *recordStore) unlock(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shared != nil {
		s.shared.Unlock(ctx)
	}
	s.lost = true
}

// withdraw removes a record that is this run's alone, which needs neither the lock nor a turn.
func (s *recordStore) withdraw(ctx context.Context, name string) error {
	return s.connected(func() error { return s.store.Put(ctx, name, nil) })
}
