package fleet

import (
	"cmp"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
)

// checkLast refuses a change that needs the guest switched off on which the run
// itself lives. It warns if a restart is planned while no such guest is known.
func checkLast(r *review.Review, policy review.Policy, targets *Targets, roster review.Roster) (v Verdict) {
	known := len(policy.Last) > 0
	restarts := false
	for _, it := range r.Items {
		restarts = restarts || it.Restarts()
		known = known || it.Home.Kind != review.NotHome
		if it.GoesLast() && (it.Stops || it.Restarts() && it.NeedsOff) {
			v.Refusals.Add(mustStayOn(it))
		}
	}
	if !restarts || policy.Restart != "allow" {
		return v
	}
	if !known && policy.HomeAt(addressesIn(roster)).Kind == review.NotHome {
		v.Warnings.Add(fault.New(fault.Request, "The VM that runs this is not known",
			"A restart is planned, and no VM of this fleet has an address of this machine or of the state database. "+
				"If either lives on one of them, as a container would, the run may switch itself off halfway.").
			Then("If so, name that VM in vms_last."))
	}
	names := guestNames(r, targets, roster)
	for _, name := range policy.Last {
		if !slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) }) {
			v.Warnings.Add(fault.New(fault.Request, "vms_last names no VM",
				"A restart is planned, and %q is no VM of this fleet, so nothing goes last for it.%s",
				name, fault.Hint(name, names)).
				Then("Give the VM's name as the configuration has it, or its resource's whole address."))
		}
	}
	return v
}

// addressesIn returns every address that a guest has or is to get.
func addressesIn(roster review.Roster) []string {
	var all []string
	for _, m := range roster {
		for _, c := range slices.Concat(claimsIn(m.Wants), claimsIn(m.Has)) {
			if c.kind == addressClaim {
				all = append(all, c.value)
			}
		}
		if m.Has != nil {
			all = append(all, m.Has.Reported...)
		}
	}
	return all
}

// guestNames returns all that the configuration, the state and the plan call a guest.
func guestNames(r *review.Review, targets *Targets, roster review.Roster) []string {
	var names []string
	for _, m := range roster {
		names = append(names, m.VM, m.Addr.String())
	}
	for _, o := range r.Stored {
		if o.Guest {
			names = append(names, targets.VM(o.Addr), o.Addr.String())
		}
	}
	for _, it := range r.Items {
		if it.Guest {
			names = append(names, it.VM, it.Addr.String())
		}
	}
	return names
}

func mustStayOn(it *review.Item) *fault.Fault {
	what := cmp.Or(strings.Join(report.Reasons(it.Reasons), "; "), string(it.Action))
	f := fault.New(fault.Guard, "VM would switch off the run that changes it",
		"%s %s, and this change needs it switched off: %s.", it.Handle(), report.Home(it.Home), what).
		Then("Run it from elsewhere: from a control node and with a state that are not on %s.", it.Handle())
	f.VM, f.Address = it.VM, it.Addr.String()
	return f
}
