package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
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

// rebootGap is how long a guest may be seen off in the middle of a reboot, which starts it in a task of its own.
const rebootGap = 5 * time.Second

// reboot is a restart that Proxmox was asked to do by itself.
type reboot struct {
	*restart
	task    api.Task // "" if the call got no answer
	failure error
}

// Reboot sends one reboot for a Deferred restart, which Proxmox completes even if that ends this process.
// Unless this process is sure to end, it then sees the guest start. It touches no record, so it is
// for after the state is saved and unlocked. The next run sees the guest back, and closes the operation.
//
// Calls must not overlap. A later one first waits until the guest of the one before is back.
func (a *Adapter) Reboot(ctx context.Context, at addr.Instance) error {
	r := a.deferral(at)
	if r == nil {
		return errors.New("no restart was deferred for " + at.String())
	}
	err := a.sendReboot(ctx, r)
	if err == nil && a.policy.HomeAt(r.guest.Addresses()).Kind != review.HoldsMachine {
		a.rebooted.failure = a.rebooted.awaitStart(ctx)
		if ctx.Err() == nil { // else the guest is taking this process down with it, as was foreseen
			err = a.rebooted.failure
		}
	}
	faults := fault.All(err)
	for _, f := range faults {
		f.Address = at.String()
	}
	return faults.Err()
}

func (a *Adapter) sendReboot(ctx context.Context, r *restart) error {
	if first := a.rebooted; first != nil {
		err := first.awaitBack(ctx)
		if api.IsDenied(err) {
			return notRebooted(r.guest,
				fmt.Errorf("the token may not look whether %s, which went first, is back: %w", label(first.guest), err))
		}
		if err != nil {
			return notRebooted(r.guest, fmt.Errorf("%s, which went first, is not back", label(first.guest)))
		}
	}
	r.permitReboot()
	task, err := r.in.pve.Reboot(ctx, r.guest.Ref(), shutdownTimeout(r.guest))
	if err == nil || api.IsUnreachable(err) { // a call that got no answer may have been heard
		a.rebooted = &reboot{restart: r, task: task}
	}
	if err != nil {
		return notRebooted(r.guest, err)
	}
	return nil
}

func notRebooted(g guest.Guest, cause error) error {
	return fault.New(fault.Remote, "VM was not rebooted",
		"%s has its new settings, and still needs a restart: %w.", label(g), cause).
		Then("Run again, or reboot it in Proxmox.")
}

// awaitStart returns when the guest runs anew. A reboot's task is only its shutdown, and ends well even if no
// start succeeds. Few tokens may read the start's task, so a guest that stays off is started, which tells why.
func (r *reboot) awaitStart(ctx context.Context) error {
	in, g := r.in, r.guest
	var failure error
	if r.task != "" {
		failure = in.awaitTask(ctx, g, r.task, "reboot", shutdownTimeout(g)+stopMargin)
	}
	var status api.Status
	err := in.await(ctx, g, "its start", rebootGap, func() (bool, error) {
		err := in.persist(ctx, g, func() (err error) {
			status, err = in.pve.Status(ctx, g.Ref())
			return err
		})
		return r.op.StartedAnew(status), err
	})
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, api.ErrTimeout):
		return errors.Join(unanswered(g, "read", err), mayBeOff(g, "Its reboot was begun", "starts it"))
	case !status.Running():
		return in.start(ctx, g)
	case failure != nil: // a guest that was too slow goes on shutting down
		return errors.Join(notRebooted(g, failure), mayBeOff(g, "Its reboot was begun", "starts it"))
	}
	return notRebooted(g, errors.New("it runs as it did before"))
}

// awaitBack returns when the guest runs anew, and its agent says as much as it did before.
func (r *reboot) awaitBack(ctx context.Context) error {
	if r.failure != nil {
		return r.failure
	}
	in, g := r.in, r.guest
	if r.failure = r.awaitStart(ctx); r.failure == nil {
		r.failure = in.await(ctx, g, "its guest agent", agentTimeout(g), func() (bool, error) {
			a, silence := in.probeAgain(ctx, g)
			return a.level >= r.op.Agent, denialBefore(r.op.Agent, silence)
		})
	}
	return r.failure
}
