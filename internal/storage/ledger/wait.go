package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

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
	timeout  time.Duration
	deadline time.Time
	progress func(string)
	pauses   *backoff.ExponentialBackOff
	obstacle *claim.Obstacle
	toldAt   time.Time
}

// newWait returns a wait for what is left of the lock timeout.
func newWait(o Options, waited time.Duration) *wait {
	return &wait{
		timeout: o.LockTimeout, deadline: time.Now().Add(o.LockTimeout - waited), progress: o.Progress,
		pauses: &backoff.ExponentialBackOff{
			InitialInterval: firstPoll, MaxInterval: longestPoll, Multiplier: 2, RandomizationFactor: 1.0 / 3,
		},
	}
}

// spent returns how much of the lock timeout has passed.
func (w *wait) spent() time.Duration { return w.timeout - time.Until(w.deadline) }

// on lets some time pass, and fails if none is left.
func (w *wait) on(ctx context.Context, obstacle *claim.Obstacle) error {
	what, holder, left := store.Printable(obstacle.What), heldBy(obstacle.Holder), time.Until(w.deadline)
	if left <= 0 {
		return lockedOut(what, holder, notReleased(w.timeout))
	}
	same := w.obstacle != nil && w.obstacle.What == obstacle.What && w.obstacle.Holder.Since.Equal(obstacle.Holder.Since)
	if !same || time.Since(w.toldAt) > remindEvery {
		w.toldAt = time.Now()
		w.progress(waitingFor(what, holder, left))
	}
	w.obstacle = obstacle
	select {
	case <-time.After(min(w.pauses.NextBackOff(), left)):
		return nil
	case <-ctx.Done():
		return lockedOut(what, holder, "The wait was interrupted.")
	}
}

func waitingFor(what string, holder *store.HeldError, left time.Duration) string {
	return fmt.Sprintf("Waiting up to %s for %s, %s", left.Round(time.Second), what, holder)
}

func notReleased(timeout time.Duration) string {
	return fmt.Sprintf("It was not released within %s.", timeout)
}

func lockedOut(what string, holder *store.HeldError, why string) error {
	return fault.New(fault.State, "The state is locked", "This run waited for %s, %w. %s", what, holder, why).
		Then("Nothing was changed. Run again when the holder has finished, or raise the lock timeout. " +
			"The lock ends with its holder; there is nothing to remove.")
}
