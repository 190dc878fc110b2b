package gateway

import (
	"strconv"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

// Some waits of the provider's take any error for "not yet": those for a guest's lock, and for a migration by HA.
// To refuse its reads does not end them, so the call that it is in has to be abandoned.

// followedCall is the provider's latest call in a step.
type followedCall struct {
	abandon func(why error) // nil before the first
	refused time.Time       // when a read for it first met a server or a node that is given up
}

// Follow says that the step now calls the provider for this guest, or for none if vmid is 0.
// A create that had yet to choose its VMID is from then on a permit for that one alone.
func (p *Pass) Follow(vmid int, abandon func(why error)) {
	p.gateway.mu.Lock()
	defer p.gateway.mu.Unlock()
	p.call = followedCall{abandon: abandon}
	if p.Create && vmid != 0 {
		p.VMID = vmid
	}
}

// endFutile takes a read that was refused since its server or node is given up, and abandons the calls that keep
// asking. One that heeds the refusal has time to return, since it may have an object for the state.
func (g *Gateway) endFutile(client *api.Client, r *api.Request, refusal error) {
	vmid := 0
	if m := guestRoute.FindStringSubmatch(pathOf(r)); m != nil {
		vmid, _ = strconv.Atoi(m[3])
	}
	wholeServer := client.GivenUp("") != nil
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.passes {
		own := vmid != 0 && p.VMID == vmid
		switch {
		case p.call.abandon == nil || p.Endpoint != client.Endpoint() || !own && !wholeServer:
		case p.call.refused.IsZero():
			p.call.refused = time.Now()
		case time.Since(p.call.refused) > 2*client.Limits().Repeat:
			p.call.abandon(fault.New(fault.Remote, "Provider waited in vain", "It kept asking %w.", refusal))
		}
	}
}
