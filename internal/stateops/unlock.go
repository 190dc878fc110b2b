package stateops

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/store"
)

// Unlock frees the state's lock if it has this ID. A state that is not locked is left as it is.
func Unlock(ctx context.Context, req request.Request, id string, progress func(string)) *Result {
	return perform(ctx, req, progress, func(c command) error {
		if strings.TrimSpace(id) == "" {
			return fault.New(fault.Request, "No lock is named", "The lock's ID is empty.").
				Then("A run that is locked out shows it, and so does fleet-vms doctor.")
		}
		unlocker, outlives := c.Location.(store.Unlocker)
		if !outlives {
			return fault.New(fault.Request, "No lock to free", "The lock on %s ends with its holder.", c.Location).
				Then("Wait for the holder, or stop it. fleet-vms doctor says who that is.")
		}
		var err error
		if c.Request.Check {
			err = c.findLock(ctx, id)
		}
		if err == nil {
			err = c.change("Freed", "free", "the lock "+id+".", func() error { return unlocker.Unlock(ctx, id) })
		}
		if errors.Is(err, store.ErrNotLocked) {
			c.Msg = "Nothing to free: " + c.Location.String() + " is not locked."
			return nil
		}
		if held, ok := errors.AsType[*store.HeldError](err); ok {
			return fault.New(fault.Guard, "The lock has another ID",
				"The lock on %s is %w, and its ID is %.200q.", c.Location, held, held.ID).
				Then("Nothing was changed. Free it only if you are sure that this holder has died.")
		}
		return err
	})
}

// findLock fails as Unlock would.
func (c command) findLock(ctx context.Context, id string) error {
	s, err := c.Location.Try(ctx, store.Access{Who: cmp.Or(c.Request.Who, "fleet-vms state unlock"), ReadOnly: true})
	if err == nil {
		s.Close(ctx)
		return store.ErrNotLocked
	}
	if held, ok := errors.AsType[*store.HeldError](err); ok && (held.ID == id || held.ID == "") {
		return nil
	}
	return err
}
