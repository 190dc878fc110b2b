package lifecycle

import (
	"context"
	"errors"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// A revert after the unlock has no record of its own: the journal may live on the very guest that is off. The
// restart's record says that the guest may be down, and has the way back, so a later run starts it all the same.

// RevertRebooted answers the failure of Reboot, or of the wait for vms_ready after it, with the guest's old
// settings if they can help. failure may be nil: the guest's agent is then waited for, if it is to decide on a
// revert. It returns the failure that stands, and whether the guest's settings went back.
func (a *Adapter) RevertRebooted(ctx context.Context, at addr.Instance, failure, unready error) (bool, error) {
	r := a.deferral(at)
	if r == nil || r.op.Undo == nil || a.policy.HomeAt(r.guest.Addresses()).Kind == review.HoldsMachine {
		return false, failure
	}
	cause := failure
	if failure == nil && a.policy.Reverts {
		cause = errors.Join(unreadySetback(ctx, r.guest, unready), r.silentAfterReboot(ctx, unready))
	}
	s, ok := errors.AsType[*setback](cause)
	if !ok || ctx.Err() != nil {
		return false, failure
	}
	unrecorded := func(context.Context) error { return nil }
	v := &revert{instance: r.in, op: newRevert(r.op, s.why), guest: r.guest, record: unrecorded}
	if err := v.look(ctx); err != nil {
		return false, errors.Join(failure, err)
	}
	if !v.hasWork() {
		return false, v.impossible(failure)
	}
	r.in.say(r.guest, "putting its old settings back")
	return true, v.outcome(v.run(ctx), nil)
}

// silentAfterReboot returns a setback if the agent of a guest that is otherwise ready says less than before.
func (r *restart) silentAfterReboot(ctx context.Context, unready error) error {
	if unready != nil || !errors.Is(r.in.rebooted.awaitBack(ctx), api.ErrTimeout) {
		return nil
	}
	return asSetback(fault.New(fault.Remote, "VM did not come back", "%w", api.ErrTimeout), true, silentAgent(r.guest))
}
