package ledger

import (
	"context"
	"errors"

	"fleet.vms/internal/storage/store"
)

// Holding is to be called before each write to the world, even in the middle of a change. Where another run can
// take the lock from a holder that is only cut off, it fails unless the lock is still ours, and waits out an outage
// as Ready does. After Close it tells whether the lock was ours to the end.
//
// Any other lock passes at once: a change must be able to finish while it has taken the database's own VM down.
func (l *Ledger) Holding(ctx context.Context) error {
	leased, isLease := l.lasting.(store.Leased)
	if !isLease {
		return nil
	}
	if l.closed.Load() {
		return l.Err()
	}
	for {
		if err := l.await(ctx); err != nil {
			return err
		}
		// This does not queue behind a save, as a call through the record store would.
		if leased.Check(ctx) == nil && l.Err() == nil {
			return nil
		}
		if err := l.use(ctx, l.records.check); !errors.Is(err, store.ErrLost) {
			return err
		}
	}
}

// relock takes the lock again, and gives the record store a store to read from.
func (l *Ledger) relock(ctx context.Context) error {
	if l.lasting != nil {
		l.records.attach(l.lasting)
		return l.lasting.Regain(ctx)
	}
	s, err := l.Location.Try(ctx, l.access())
	if err == nil {
		l.records.attach(s)
	}
	return err
}

// disconnect gives up a connection that is in doubt. A lock that may have outlasted the outage is kept,
// since a waiter would get in between its release and its return.
func (l *Ledger) disconnect(ctx context.Context) {
	if l.lasting == nil {
		l.records.close(ctx)
	}
}
