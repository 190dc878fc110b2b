package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// The provider's value often lacks the address that a play needs: it does not wait for a container's lease or for an
// agent that a clone inherits, it is content with any address, even docker's, and its keyed types hold none.
// What is heard here goes into the facts, and into the state as tofu's next refresh would store it.

const (
	longestVMLease        = 2 * time.Minute // includes its boot
	longestContainerLease = 20 * time.Second
)

// FindAddresses asks each running guest of a keyed type for its address, once. The refresh has asked the others,
// but one that has lost its lease keeps that in its value, where no play may find it.
func (a *Adapter) FindAddresses(ctx context.Context, items []*review.Item, now func(addr.Instance) cty.Value) {
	each(items, func(it *review.Item) {
		lost := a.recordsOf(it.Addr.String()).unaddressed
		if _, asked := a.heard.Load(it.Addr.String()); asked || !lost && !guest.IsKeyed(it.Addr.Resource.Type) {
			return
		}
		p, _ := a.Probe(ctx, it, now(it.Addr), "")
		if p != nil && p.NeedsLease() {
			_ = p.listen(ctx, quickProbe) // Its address stays unknown.
		}
	})
}

// WithHeard returns a guest with what it has last told of its addresses.
func (a *Adapter) WithHeard(at addr.Instance, g guest.Guest) guest.Guest {
	if found, ok := a.heard.Load(at.String()); ok {
		heard := found.(guest.Guest)
		g.Started, g.Heard = heard.Started, heard.Heard
	}
	return g
}

// noteFollowed finds the guests that others wait for. An HA entry or a firewall's rules need only the VMID.
func (a *Adapter) noteFollowed(items []*review.Item) {
	for _, it := range items {
		for _, needed := range it.Needs {
			if it.Changes() && (it.Guest || it.Provider.Provider != needed.Provider.Provider) {
				a.recordsOf(needed.Key()).followed = true
			}
		}
	}
}

// awaitIfNeeded is awaitAddresses for a run that waits for its guests once all is saved. That wait tells of a silent
// agent, and stores a lease. So this one is only for what can't do without the addresses until then.
func (in *instance) awaitIfNeeded(ctx context.Context, v cty.Value) (cty.Value, error) {
	g := in.guest(v)
	bound, within := time.Duration(0), quickProbe
	if in.followed || in.opts.Configuration.MayRead(in.remote.Addr, reported...) {
		bound, within = min(agentTimeout(g), in.opts.ReadyTimeout), fullProbe
	}
	began := time.Now()
	var a answer
	in.remote.Aside(func() {
		denials := 0
		_ = api.Poll(ctx, bound, func() (bool, error) {
			err := in.inTurn(ctx, func() (err error) {
				a, err = in.probe(ctx, g, within)
				return err
			})
			if api.IsDenied(err) {
				denials++
			}
			return a.level == operation.Addressed || denials == lastingDenials, nil
		})
	})
	in.waited = time.Since(began)
	return a.into(v), ctx.Err()
}

// NeedsLease reports whether the guest has an address to tell. One in its value may be from before its start.
func (p *Probe) NeedsLease() bool { return p.guest.Unheard().AwaitsLease() }

// StoresLease reports whether the state has a place for that address.
func (p *Probe) StoresLease() bool {
	return !p.keyed && !skipsAddresses(p.guest) && (p.guest.Container || mayHaveAgent(p.guest))
}

// LeaseWait returns how long a guest that was just started usually may take to tell of a lease: 0 if none is expected.
func (p *Probe) LeaseWait() time.Duration {
	g := p.guest
	dhcp := strings.EqualFold(g.Primary().IPv4, "dhcp")
	answered := len(g.Value.Get("network_interface_names").List()) > 0
	hadItsTime := g.Agent && !answered && p.in.opts.ReadyTimeout == 0 // the whole agent.timeout
	switch {
	case g.Container && dhcp:
		return longestContainerLease
	case g.Container, skipsAddresses(g), isBlank(g) && !answered, hadItsTime:
		return 0
	case g.Agent:
		return min(longestVMLease, agentTimeout(g))
	}
	return longestVMLease
}

// AwaitLease asks until the guest tells of its lease, at least once. It reports whether that is
// one which its value lacks, and what to warn of, if anything.
func (p *Probe) AwaitLease(ctx context.Context, bound time.Duration) (news bool, warning *fault.Fault) {
	g := p.guest
	if tells, _ := p.tellsAddresses(ctx); !tells {
		return false, nil
	}
	if p.cardless {
		bound = 0
	}
	within := fullProbe
	if bound <= 0 {
		within = quickProbe
	}
	err := api.Poll(ctx, bound, func() (bool, error) {
		if err := p.listen(ctx, within); p.denials >= lastingDenials {
			return false, err
		}
		return !p.heard.AwaitsLease(), p.in.pve.GivenUp(g.Node)
	})
	switch {
	case bound <= 0:
	case api.IsDenied(err):
		warning = agentDenied(g, "runs, but its addresses are not known", err)
	case errors.Is(err, api.ErrTimeout):
		warning = fault.New(fault.Remote, "Guest has no lease yet",
			"%s runs, but told of no address from DHCP within %s.", label(g), bound.Round(time.Second)).
			Then("Check its DHCP server and, in a VM, that qemu-guest-agent runs. The next run asks again.")
	}
	return err == nil && p.heard.Address() != g.Address(), warning
}

// WithLease is the engine.Amendment that gives the guest's value its addresses, as a refresh would.
func (p *Probe) WithLease(ctx context.Context, r *engine.Remote, stored provider.Object) (cty.Value, error) {
	in, err := p.in.instance(ctx, r)
	if err != nil {
		return stored.Value, err
	}
	if !p.guest.Container {
		return in.withAddresses(stored.Value, stored.Value, in.asking(ctx, fullProbe)), nil
	}
	now, err := in.reread(ctx, stored)
	return withFrom(stored.Value, now.Value, "ipv4", "ipv6"), err
}

func (in *instance) interfacesOf(ctx context.Context, g guest.Guest, within time.Duration) ([]guest.Interface, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	var interfaces []guest.Interface
	if g.Container {
		var rows []struct{ Name, Hwaddr, Inet, Inet6 string }
		err := in.pve.Call(ctx, http.MethodGet, g.Ref().Path()+"/interfaces", nil, &rows)
		for _, row := range rows {
			addresses := []string{row.Inet, row.Inet6}
			interfaces = append(interfaces, guest.Interface{Name: row.Name, MAC: row.Hwaddr, Addresses: addresses})
		}
		return interfaces, err
	}
	var a answer
	err := in.pve.Call(ctx, http.MethodGet, g.Ref().Path()+"/agent/network-get-interfaces", nil, &a)
	for _, nic := range a.Result {
		one := guest.Interface{Name: nic.Name, MAC: nic.MAC}
		for _, address := range nic.Addresses {
			one.Addresses = append(one.Addresses, address.Address)
		}
		interfaces = append(interfaces, one)
	}
	return interfaces, err
}
