package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
)

// checkLast refuses a change that needs the guest switched off on which the run
// itself lives. It warns if a restart is planned while no such guest is known.
func checkLast(r *review.Review, policy review.Policy, targets *Targets, entries Entries) (v Verdict) {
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
	if !known && policy.HomeAt(entries.addresses()).Kind == review.NotHome {
		v.Warnings.Add(fault.New(fault.Request, "The VM that runs this is not known",
			"A restart is planned, and no VM of this fleet has an address of this machine or of the state database. "+
				"If either lives on one of them, as a container would, the run may switch itself off halfway.").
			Then("If so, name that VM in vms_last."))
	}
	names := guestNames(r, targets, entries)
	for _, name := range policy.Last {
		if !slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) }) {
			v.Warnings.Add(fault.New(fault.Request, "vms_last names no VM",
				"A restart is planned, and %q is no VM of this fleet, so nothing goes last for it.%s",
				name, fault.Hint(name, names)).
				Then("Give the VM's name as the tfvars have it, or its resource's whole address."))
		}
	}
	return v
}

// guestNames returns all that the tfvars, the state and the plan call a guest.
func guestNames(r *review.Review, targets *Targets, entries Entries) []string {
	names := slices.Collect(maps.Keys(entries))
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
