package proxmox

import (
	"context"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// Watch has the gateway hold each step of an adapter to what the review announced for it.
// A permit lasts only as long as its step, so no guest goes down before the throttle has admitted it.
func (s *Session) Watch(adapter engine.Adapter) engine.Adapter { return watched{adapter, s} }

type watched struct {
	engine.Adapter
	session *Session
}

func (w watched) Apply(ctx context.Context, r *engine.Remote, step engine.Step) (provider.Object, error) {
	if !IsProvider(r.Provider.Provider) && !guest.IsAny(r.Addr.Resource) {
		return w.Adapter.Apply(ctx, r, step)
	}
	gate := w.session.gateway
	permit := permitFor(w.session.items[step.Change], step)
	permit.Endpoint = gate.Connector().Origin(r.Settings)
	pass := gate.Open(permit)
	followed := r.Followed(func(planned cty.Value, abandon func(error)) {
		sent, _ := guest.Locate(r.Addr.Resource.Type, planned)
		pass.Follow(sent.VMID, abandon)
	})
	result, failure := w.Adapter.Apply(ctx, followed, step)
	err := pass.Close(failure)
	if failure == nil { // The provider has made light of a block. Its host fails, but what it made is sound.
		for _, f := range fault.All(err) {
			f.Cause = engine.ErrWhole
		}
	}
	return result, err
}

// permitFor returns what one step of an item may do. Consent is no part of it: without that, no step is taken.
func permitFor(it *review.Item, step engine.Step) gateway.Permit {
	if !guest.IsAny(it.Addr.Resource) {
		return companionPermit(step)
	}
	was, exists := guest.Locate(it.Addr.Resource.Type, step.Prior)
	will, stays := guest.Locate(it.Addr.Resource.Type, step.Planned.Value)
	switch {
	case !exists:
		return gateway.Permit{VMID: will.VMID, Name: it.VM, Create: true}
	case !stays:
		return gateway.Permit{VMID: was.VMID, Name: it.VM, Stop: true, Destroy: true}
	}
	restarts := it.Restart == review.Now
	permit := gateway.Permit{
		VMID: was.VMID, Name: it.VM, Off: !it.Running, Loses: it.Detaches,
		Start: will.Power == guest.On || restarts || it.Owed || it.Down, Stop: it.Stops || restarts, Reboot: restarts,
	}
	permit.Grace = guest.Grace(guest.Of(step.Planned.Value))
	if announced, _ := guest.Locate(it.Addr.Resource.Type, it.After); announced.Node != was.Node {
		permit.MigrateTo = will.Node
	}
	return permit
}

// companionPermit is for a resource that is no guest, but whose own arguments say what becomes of one:
// an entry of the HA manager with the state that it asks for, or a file that is a guest's volume.
func companionPermit(step engine.Step) gateway.Permit {
	if step.Planned.Value.IsNull() {
		return gateway.Permit{Volume: guest.Of(step.Prior).Get("id").Text()}
	}
	wish := haWishOf(step.Change.Addr.Resource, step.Planned.Value)
	return gateway.Permit{VMID: wish.vmid, Start: wish.starts, Stop: wish.stops}
}
