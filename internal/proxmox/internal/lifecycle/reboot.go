package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// Deferred reports whether this run left the restart of the guest at an address owed.
func (a *Adapter) Deferred(at addr.Instance) bool { return a.deferral(at) != nil }

func (a *Adapter) deferral(at addr.Instance) *restart {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deferred[at.String()]
}

func (a *Adapter) deferRestart(r *restart) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deferred[r.in.address] = r
}

// TakeOver makes the restart that an earlier batch of the play left to this one a Deferred one of this run.
func (a *Adapter) TakeOver(ctx context.Context, o *review.Outsider) error {
	r := a.outsider(o)
	r.op.Play = ""
	r.guest = r.in.follow(ctx, r.guest)
	if err := r.record(ctx, operation.Down); err != nil {
		return err
	}
	a.deferRestart(r)
	return nil
}

// Release leaves the restarts that wait for the last batch of a play to any later run instead.
func (a *Adapter) Release(ctx context.Context, play string) (err error) {
	for _, op := range a.open {
		if play != "" && op.Play == play && !slices.Contains(a.ended, op) {
			op.Play = ""
			err = errors.Join(err, a.write(ctx, op, op.Record.Address))
		}
	}
	return err
}

// Reboot sends one reboot for a Deferred restart, and does not wait: Proxmox
// completes it even if that ends this process. It touches no record, so it is
// for after the state is saved and unlocked. The next run sees the guest back,
// and closes the operation.
//
// Calls must not overlap. A later one first waits until the guest of the one before is back.
func (a *Adapter) Reboot(ctx context.Context, at addr.Instance) error {
	r := a.deferral(at)
	if r == nil {
		return errors.New("no restart was deferred for " + at.String())
	}
	var err error
	if a.rebooted != nil {
		err = a.rebooted.awaitReboot(ctx)
	}
	if err == nil {
		_, err = r.in.pve.Reboot(ctx, r.guest.Ref())
		if err == nil || api.IsUnreachable(err) { // a call that got no answer may have been heard
			a.rebooted = r
		}
	}
	if err != nil {
		f := fault.New(fault.Remote, "VM was not rebooted",
			"%s has its new settings, and still needs a restart: %w.", label(r.guest), err).
			Then("Run again, or reboot it in Proxmox.")
		f.Address = at.String()
		return f
	}
	return nil
}

func (r *restart) awaitReboot(ctx context.Context) error {
	in, g := r.in, r.guest
	err := in.await(ctx, g, "its reboot", agentTimeout(g), func() (bool, error) {
		status, err := in.pve.Status(ctx, g.Ref())
		return err == nil && r.op.StartedAnew(status) && in.ask(ctx, g, fullProbe).level >= r.op.Agent, err
	})
	if err != nil {
		return fmt.Errorf("%s, which went first, is not back: %w", label(g), err)
	}
	return nil
}
