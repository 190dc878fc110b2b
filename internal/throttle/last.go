package throttle

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plan"
)

// Home is where the run itself lives.
type Home struct {
	Machine  []netip.Addr // the control node's addresses
	Database []netip.Addr // the state database's
	Names    []string     // vms_last: VM names or resource addresses
	// Fleet has every name that vms_last may hold, in this plan or not, with its configured address if there is one.
	Fleet map[string]string
}

// Locate returns the run's home. database holds the hosts of the state
// database, as names or addresses. What can't be looked up is left out: Last
// warns if that leaves no guest known.
func Locate(ctx context.Context, database, names []string) Home {
	home := Home{Names: names}
	own, _ := net.InterfaceAddrs()
	for _, a := range own {
		if ip, ok := parse(a.String()); ok {
			home.Machine = append(home.Machine, ip)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, host := range database {
		if !strings.HasPrefix(host, "/") { // the folder of a Unix socket is on this machine
			found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
			home.Database = append(home.Database, found...)
		}
	}
	return home
}

// Last holds the changes to the guests that the run lives on, each with the reason.
type Last map[*plan.Change]string

// Has reports whether c must come after all other changes, alone, with its restart held back.
func (l Last) Has(c *plan.Change) bool { return l[c] != "" }

// Last finds the changes to running guests that the run lives on, and adds a
// note to those that restart. It refuses any that needs its guest switched
// off, and warns if a restart is planned while no such guest is known.
func (h Home) Last(p *plan.Plan) (last Last, warnings fault.List, err error) {
	last = Last{}
	known, restarts := len(h.Names) > 0 || h.inFleet(), false
	var refusals fault.List
	for _, c := range p.Changes {
		restarts = restarts || c.Restarts
		why := h.holds(c)
		known = known || why != ""
		if why == "" || !c.Changes() {
			continue
		}
		last[c] = why
		if c.Stops || c.Restarts && c.NeedsOff {
			refusals = append(refusals, mustStayOn(c, why))
		} else if c.Restarts {
			c.Notes = append(c.Notes, "goes last, since it "+why)
		}
	}
	if restarts && !known {
		warnings = append(warnings, fault.New(fault.Request, "The VM that runs this is not known",
			"A restart is planned, and no VM of this fleet has an address of this machine or of the state database. "+
				"If either lives on one of them, as a container would, the run may switch itself off halfway.").
			Then("If so, name that VM in vms_last."))
	}
	if restarts {
		warnings = append(warnings, h.misnamed(p)...)
	}
	return last, warnings, refusals.Err()
}

// inFleet reports whether some VM of the fleet has one of the run's addresses.
func (h Home) inFleet() bool {
	_, ok := shared(slices.Collect(maps.Values(h.Fleet)), slices.Concat(h.Machine, h.Database))
	return ok
}

// misnamed warns of each name in vms_last that spares no guest.
func (h Home) misnamed(p *plan.Plan) (warnings fault.List) {
	names := slices.Sorted(maps.Keys(h.Fleet))
	for _, c := range p.Changes {
		if c.Guest {
			names = append(names, c.VM, c.Addr.String())
		}
	}
	for _, name := range h.Names {
		if !slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) }) {
			warnings.Add(fault.New(fault.Request, "vms_last names no VM", "A restart is planned, and %q is no VM of this fleet, so nothing goes last for it.%s",
				name, fault.Hint(name, names)).Then("Give the VM's name as the tfvars have it, or its resource's whole address."))
		}
	}
	return warnings
}

// holds returns what of the run lives on c's guest, or "". Nothing lives on a guest that does not run.
func (h Home) holds(c *plan.Change) string {
	if !c.Guest || !c.Running {
		return ""
	}
	if slices.ContainsFunc(h.Names, func(name string) bool {
		return name == c.Addr.String() || c.VM != "" && strings.EqualFold(name, c.VM)
	}) {
		return "is named in vms_last"
	}
	if ip, ok := shared(c.Addresses, h.Machine); ok {
		return fmt.Sprintf("has this machine's address %s", ip)
	}
	if ip, ok := shared(c.Addresses, h.Database); ok {
		return fmt.Sprintf("has the state database's address %s", ip)
	}
	return ""
}

// shared returns an address on both lists. Loopback and link-local ones don't
// count: every guest has them.
func shared(addresses []string, ours []netip.Addr) (netip.Addr, bool) {
	for _, text := range addresses {
		ip, ok := parse(text)
		if ok && ip.IsGlobalUnicast() && slices.ContainsFunc(ours, func(o netip.Addr) bool { return o.Unmap() == ip }) {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

func parse(text string) (netip.Addr, bool) {
	bare, _, _ := strings.Cut(text, "/")
	ip, err := netip.ParseAddr(bare)
	return ip.Unmap(), err == nil
}

func mustStayOn(c *plan.Change, why string) *fault.Fault {
	what := strings.Join(c.Reasons, "; ")
	if what == "" {
		what = string(c.Action)
	}
	return about(c, fault.New(fault.Guard, "VM would switch off the run that changes it",
		"%s %s, and this change needs it switched off: %s.", nameOf(c), why, what).
		Then("Run it from elsewhere: from a control node and with a state that are not on %s.", nameOf(c)))
}
