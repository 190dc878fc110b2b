package fleet

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// idleTargets tells of the hosts and the extra targets that match nothing. A play
// may hold hosts that are no VMs, but a typed name that nothing knows is a slip.
func (g Goal) idleTargets(r *review.Review, entries Entries) (v Verdict) {
	if g.Targets.ByNameAlone {
		entries = nil // The keys of a variable that is called vms need not be names.
	}
	var seen []addr.Instance
	have := map[string]bool{}
	for _, it := range r.Items {
		seen = append(seen, it.Addr)
		have[it.VM] = true
	}
	for _, f := range r.Failures {
		seen = append(seen, f.Addr.Instance())
		have[g.Targets.VM(f.Addr.Instance())] = true
	}
	why := "The configuration has no entry for %s, so no VM is made."
	switch {
	case g.Removes():
		why = "The state has no VM for %s, so there is nothing to remove."
	case entries == nil:
		why = "The configuration has no guest for %s, so no VM is made."
	}
	known := sync.OnceValue(func() []string { return g.knownVMs(r, entries) })
	byName := ""
	if g.Targets.Auto() {
		byName = ", and no guest of that name"
	}
	var without []string
	remark := Remark{ByVM: map[string]string{}}
	for _, h := range g.Hosts {
		_, entered := entries[h.VM]
		switch {
		case have[h.VM]:
		case g.Strict && !g.mayRemove(h.VM):
			others := slices.DeleteFunc(slices.Clone(known()), func(name string) bool { return name == h.VM })
			f := fault.New(fault.Request, "Host has no guest", why+" vms_strict is set.%s", h.VM, fault.Hint(h.VM, others))
			f.VM = h.VM
			v.Refusals.Add(f.Then("Name the host as its guest, set its serverHostname, or leave it out of the play."))
		case entered && !g.Removes():
			// The configuration may leave an entry out on purpose, so this is no refusal.
			f := fault.New(fault.Request, "Target matches nothing",
				"There is an entry in the tfvars, but the configuration has nothing at %s%s. No VM is made.",
				g.Targets.Of(h.VM), byName)
			f.VM = h.VM
			v.Warnings.Add(f.Then("Check vms_target against the configuration."))
		case g.Typed && !slices.Contains(known(), h.VM) && !g.mayRemove(h.VM):
			v.Refusals.Add(fault.New(fault.Request, "No such VM",
				"%q is neither in the configuration nor in the state.%s", h.VM, fault.Hint(h.VM, known())).
				Then("Correct the name, or add the VM to the configuration."))
		default:
			without = append(without, h.VM)
			remark.ByVM[h.VM] = fmt.Sprintf(why, h.VM)
		}
	}
	if len(without) > 0 {
		remark.Text = fmt.Sprintf(why, report.Few(without))
		v.Remarks = append(v.Remarks, remark)
	}
	for _, t := range g.Extra {
		if !slices.ContainsFunc(seen, t.Contains) {
			v.Warnings.Add(fault.New(fault.Request, "Target matches nothing",
				"%s is neither in the configuration nor in the state.", t).Then("Check the address."))
		}
	}
	return v
}

// mayRemove reports whether the run has consent to take a VM out of the state.
// That it is gone is then no slip: a run that died may have done it.
func (g Goal) mayRemove(vm string) bool {
	grants := g.Consent.List()
	return slices.Contains(grants, vm+":"+destroy) || slices.Contains(grants, vm+":"+forget)
}

// knownVMs returns the names in the configuration, in the state and in the unsettled changes.
func (g Goal) knownVMs(r *review.Review, entries Entries) []string {
	names := slices.AppendSeq(g.Targets.Placed(), maps.Keys(entries))
	for _, o := range r.Stored {
		names = append(names, g.Targets.VM(o.Addr))
	}
	for _, u := range r.Unsettled {
		names = append(names, u.VM)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
