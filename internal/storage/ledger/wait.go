package ledger

import (
	"context"
	"fmt"
	"time"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/store"
)

const (
	firstPoll   = 40 * time.Millisecond
	longestPoll = 750 * time.Millisecond
)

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
