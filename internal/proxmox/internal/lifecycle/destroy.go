package lifecycle

import (
	"context"
	"errors"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// destroy lets a guest leave the state only once Proxmox no longer has it. The
// provider also reports success for a guest that has just moved to another node.
func (in *instance) destroy(ctx context.Context, step engine.Step) (provider.Object, error) {
	g, began := in.guest(step.Prior), time.Now()
	// Under create_before_destroy, the address and its records belong to the successor.
	current := step.Change.Deposed == "" && (step.Change.Action != plan.Replace || !step.Change.CreateFirst)
	if current {
		if err := in.begin(ctx, plan.Delete, claimOn(g)); err != nil {
			return unchanged(step), err
		}
	}
	_, failure := in.remote.Apply(ctx, step.Prior, step.Planned, step.Config)
	if ctx.Err() != nil {
		return unchanged(step), errors.Join(failure, ctx.Err())
	}
	s, err := in.lookWhenIdle(ctx, g, began)
	if err != nil {
		return unchanged(step), errors.Join(failure, err)
	}
	// A freed VMID is the next to be handed out, so another guest may have it already.
	if gone := s.free || failure == nil && (s.otherKind || s.name() != g.Name); !gone {
		if failure == nil {
			failure = fault.New(fault.Remote, "VM was not destroyed", "%s is still there, on %s.", label(g), s.ref.Node).Then("Run again.")
		}
		if current {
			failure = errors.Join(failure, in.opts.Journal.Settle(ctx, in.address))
		}
		return unchanged(step), failure
	}
	if d, ok := in.debts[in.identity(g.VMID)]; ok {
		return in.none(), in.opts.Journal.Pay(ctx, d.address)
	}
	return in.none(), nil
}
