package lifecycle

import (
	"context"
	"errors"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// destroy looks once more that the guest is the planned one, and lets it leave the state only once
// Proxmox no longer has it. The provider also reports success for a guest that has just moved to another node.
func (in *instance) destroy(ctx context.Context, step engine.Step) (provider.Object, error) {
	g := in.guest(step.Prior)
	began := time.Now()
	in.records = in.recordsOf(step.Change.Key())
	s, err := in.look(ctx, g)
	switch {
	case err != nil:
		return unchanged(step), unanswered(g, "look for", err)
	case s.free:
		return in.none(), in.close(ctx, in.owed)
	case s.lacks(g.Identity()):
		return unchanged(step), exchanged(g)
	}
	if err := in.park(ctx, in.items[step.Change], g, &s); err != nil {
		return unchanged(step), err
	}
	id := s.identity()
	detail := in.detail(g, id)
	detail.Digest = s.config.Get("digest")
	op, err := in.begin(ctx, operation.Delete, detail)
	if err != nil {
		return unchanged(step), err
	}

	_, failure := in.remote.Apply(ctx, step.Prior, step.Planned, step.Config)
	if err = ctx.Err(); err == nil {
		s, err = in.lookWhenIdle(ctx, g, began)
	}
	if err != nil {
		return unchanged(step), errors.Join(failure, err, in.halfDestroyed(g))
	}
	// A freed VMID is the next to be handed out, so another guest may have it already.
	if s.lacks(id) || failure == nil && s.outlives(op) {
		return in.none(), in.close(ctx, in.owed)
	}
	if failure == nil {
		failure = fault.New(fault.Remote, "VM was not destroyed", "%s is still there, on %s.", label(g), s.ref.Node).
			Then("Run again.")
	}
	if status, _ := in.pve.Status(ctx, s.ref); !status.Running() {
		failure = errors.Join(failure, in.halfDestroyed(g))
	}
	return unchanged(step), errors.Join(failure, in.giveUp(ctx, op))
}

// halfDestroyed tells of a guest that may be off. One that has given its kept disks away must not be started by hand.
func (in *instance) halfDestroyed(g guest.Guest) error {
	if in.carrying != nil {
		return nil
	}
	return mayBeOff(g, "Its destroy was begun", "finishes that")
}

// outlives reports whether what has a destroy's VMID now is something else than the guest that it was for.
// With no UUID and no MAC to compare, any change to its settings counts.
func (s sighting) outlives(op *operation.Operation) bool {
	if op.Compare(s.identity()) == guest.Unproven && op.Digest != "" {
		return op.Digest != s.config.Get("digest")
	}
	return s.lacks(op.Identity)
}
