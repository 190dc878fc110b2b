package lifecycle

import (
	"context"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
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
	var claim operation.Detail
	if err == nil && step.Prior.IsNull() {
		claim, err = in.newClaim(ctx, in.guest(step.Planned.Value))
	}
	if err != nil {
		return unchanged(step), err
	}
	return in.replacing(ctx, step, func(ctx context.Context, step engine.Step) (provider.Object, error) {
		if step.Prior.IsNull() {
			return k.create(ctx, in, step, claim)
		}
		return k.Direct.Apply(ctx, r, step)
	})
}

// create makes the guest under the claim's VMID or, if that was only chosen and another guest takes it, a further one.
func (k keyed) create(
	ctx context.Context, in *instance, step engine.Step, claim operation.Detail,
) (provider.Object, error) {
	want := in.guest(step.Planned.Value)
	for {
		step.Planned.Value = with(step.Planned.Value, attributes{"id": cty.NumberIntVal(int64(claim.VMID))})
		var made provider.Object
		outcome, err := in.attend(gateway.Birth{VMID: claim.VMID}, func() (err error) {
			made, err = k.Direct.Apply(ctx, in.remote, step)
			return err
		})
		switch {
		case outcome == gateway.Uncontested:
			return made, err
		case outcome == gateway.Doubtful:
			return in.none(), unprovenKeyed(in.guest(step.Planned.Value))
		case want.VMID != 0 || !in.choosesAgain(ctx, errTaken):
			return in.none(), taken(want.Name, claim.VMID)
		}
		if claim, err = in.newClaim(ctx, want); err != nil {
			return in.none(), err
		}
	}
}

func unprovenKeyed(g guest.Guest) error {
	return fault.New(fault.Remote, "VM can't be told from another",
		"Proxmox gave no clear answer to the create of %s. A guest has that VMID now, and was left as it is.", label(g)).
		Then("If this run made it, remove it in Proxmox. Then run again.")
}
