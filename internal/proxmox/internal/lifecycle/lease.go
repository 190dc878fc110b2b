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
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// The provider's value often lacks the address that a play needs: it does not wait for a container's lease or for an
// agent that a clone inherits, it is content with any address, even docker's, and its keyed types hold none.
// What is heard here goes into the facts alone, so the state stays as tofu would have it.

const (
	longestVMLease        = 2 * time.Minute // includes its boot
	longestContainerLease = 20 * time.Second
)

// FindAddresses asks each running guest of these items for its address, if its value now does not have that.
// It waits for one that this run has started.
func (a *Adapter) FindAddresses(
	ctx context.Context, items []*review.Item, now func(addr.Instance) cty.Value, applied func(*review.Item) bool,
) {
	each(items, func(it *review.Item) {
		typ := it.Addr.Resource.Type
		g := guest.Read(typ, now(it.Addr))
		started := applied(it) && (!it.Running || it.Restart == review.Now || it.Action == plan.Replace)
		// The refresh has asked a classic guest already.
		if !g.Exists || g.Template || skipsAddresses(g) || !guest.IsKeyed(typ) && !started {
			return
		}
		in, err := a.through(ctx, it.Provider, it.Addr.String())
		if err != nil {
			return
		}
		if guest.IsKeyed(typ) && !guest.IsCloned(typ) { // Its value does not say whether it runs.
			status, _ := in.pve.Status(ctx, g.Ref())
			g.Started = status.Running()
		}
		if g.Started && g.AwaitsLease() {
			g = in.listen(ctx, g, guest.IsKeyed(typ), started)
		}
		a.heard.Store(it.Addr.String(), g)
	})
}

// WithHeard returns a guest with what FindAddresses has learnt of it.
func (a *Adapter) WithHeard(at addr.Instance, g guest.Guest) guest.Guest {
	if found, ok := a.heard.Load(at.String()); ok {
		heard := found.(guest.Guest)
		g.Started, g.Heard = heard.Started, heard.Heard
	}
	return g
}

// listen returns a running guest with the interfaces that it tells of.
func (in *instance) listen(ctx context.Context, g guest.Guest, keyed, started bool) guest.Guest {
	if !g.Container && !keyed && !mayHaveAgent(g) {
		return g
	}
	bound, within := time.Duration(0), quickProbe
	if started {
		bound, within = in.leaseWait(ctx, g), fullProbe
	}
	err := in.await(ctx, g, "its address", bound, func() (bool, error) {
		heard, err := in.interfacesOf(ctx, g, within)
		if len(heard) > 0 {
			g.Heard = heard
		}
		if api.IsDenied(err) {
			return false, err
		}
		return !g.AwaitsLease(), nil
	})
	switch {
	case bound == 0:
	case api.IsDenied(err):
		in.opts.Log.Warn(agentDenied(g, "runs, but its addresses are not known", err))
	case errors.Is(err, api.ErrTimeout):
		in.opts.Log.Warn(fault.New(fault.Remote, "Guest has no lease yet",
			"%s runs, but told of no address from DHCP within %s.", label(g), bound).
			Then("Check its DHCP server and, in a VM, that qemu-guest-agent runs. The next run asks again."))
	}
	return g
}

// leaseWait returns how long a guest that was just started may take to tell of a lease: 0 if none is to be expected.
func (in *instance) leaseWait(ctx context.Context, g guest.Guest) time.Duration {
	dhcp := strings.EqualFold(g.Primary().IPv4, "dhcp")
	answered := len(g.Value.Get("network_interface_names").List()) > 0
	switch {
	case g.Container && dhcp:
		return longestContainerLease
	case g.Container, isBlank(g) && !answered, g.Agent && !answered: // The last has had its whole agent.timeout.
		return 0
	case g.Agent:
		return min(longestVMLease, agentTimeout(g))
	}
	config, _ := in.pve.Config(ctx, g.Ref())
	enabled, _, _ := strings.Cut(config.Get("agent"), ",")
	hasAgent := enabled == "1" || config.Part("agent", "enabled") == "1"
	if hasAgent && config.Get("net0") != "" {
		return longestVMLease
	}
	return 0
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
