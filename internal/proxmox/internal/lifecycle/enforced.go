package lifecycle

import (
	"context"
	"errors"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/provider"
)

// The gateway keeps the provider from doing more than the plan says. This is the adapter's side of that,
// and it sees to it that the provider does no less.

// own tells the gateway that a guest is proven to be this create's, even if an earlier run made it.
func (in *instance) own(vmid int) { in.opts.Gateway.Born(in.pve.Endpoint(), vmid) }

// permitted makes calls of our own under a permit for those alone, which the provider's calls then can't use.
func (in *instance) permitted(permit gateway.Permit, calls func() error) error {
	permit.Endpoint = in.pve.Endpoint()
	pass := in.opts.Gateway.Open(permit)
	return pass.Close(calls())
}

// permitReboot is for a restart that comes after every step. The permit lasts to the end of the run,
// since the guest may yet have to be started while the next one waits for it.
func (r *restart) permitReboot() {
	r.in.opts.Gateway.Open(gateway.Permit{
		Endpoint: r.in.pve.Endpoint(), VMID: r.guest.VMID, Name: r.guest.Name, Start: true, Reboot: true,
	})
}

func (r *updater) seen() gateway.Seen { return r.opts.Gateway.Seen(r.pve.Endpoint(), r.before.VMID) }

// heldToPlan takes the result of a write that the provider calls done. If the provider has skipped an announced
// restart, or the second half of one, the update is to make up for that.
func (r *updater) heldToPlan(result cty.Value) cty.Value {
	seen := r.seen()
	if seen.LeftOff && r.after.Started {
		return with(result, attributes{"started": cty.False})
	}
	// Where no rule covers the change, or a value turned out to stay, the restart was only feared.
	needed := impact.Judge(r.remote.Addr.Resource.Type, r.step.Prior, r.step.Planned.Value).Surely
	if r.item.Restart == review.Now && needed && impact.MayRestart(r.after) && !seen.WentDown {
		r.mustRestart = true
	}
	return result
}

// keepWritten ends an update of which a call was blocked, and which has otherwise come to this result and error.
// Its host fails for the block, so no supervisor closes its record.
func (r *updater) keepWritten(ctx context.Context, result provider.Object, err error) (provider.Object, error) {
	if err == nil {
		r.stillUp = true
		return result, r.close(ctx, r.settles...)
	}
	if !result.Value.RawEquals(r.step.Prior) {
		return result, err
	}
	now, unread := r.reread(ctx, result)
	return now, errors.Join(err, unread)
}
