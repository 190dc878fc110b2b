package lifecycle

import (
	"context"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// keyed serves proxmox_cloned_vm and proxmox_vm. The provider never restarts them, so they need few operations.
type keyed struct {
	engine.Direct
	guests *Adapter
}

// Keyed returns the adapter for the provider's keyed types of VM.
func (a *Adapter) Keyed() engine.Adapter { return keyed{guests: a} }

// Apply makes the checks that the review had to put off. A create gets its VMID from the run's own
// allocator: the provider's might pick one that another create is about to take, and then adopt that guest.
func (k keyed) Apply(ctx context.Context, r *engine.Remote, step engine.Step) (provider.Object, error) {
	destroys := step.Planned.Value.IsNull()
	in, err := k.guests.instance(ctx, r)
	if err == nil && !destroys {
		err = in.checkLate(ctx, step)
	}
	if err == nil && step.Prior.IsNull() {
		var claim operation.Detail
		claim, err = in.newClaim(ctx, in.guest(step.Planned.Value))
		step.Planned.Value = with(step.Planned.Value, attributes{"id": cty.NumberIntVal(int64(claim.VMID))})
	}
	if err != nil {
		return unchanged(step), err
	}
	return in.replacing(ctx, step, func(ctx context.Context, step engine.Step) (provider.Object, error) {
		return k.Direct.Apply(ctx, r, step)
	})
}
