package run

import (
	"fmt"
	"maps"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
)

// idleTargets tells of the hosts and the extra targets that match nothing. A play
// may hold hosts that are no VMs, but a typed name that nothing knows is a slip.
func (r *run) idleTargets() (v fleet.Verdict) {
	var seen []addr.Instance
	have := map[string]bool{}
	for _, c := range r.work.Plan.Changes {
		seen, have[c.VM] = append(seen, c.Addr), true
	}
	for _, f := range r.work.Plan.Failures {
		seen, have[r.targets.VM(f.Addr.Instance())] = append(seen, f.Addr.Instance()), true
	}
	why := "The configuration has no entry for %s, so no VM is made."
	removing := r.mode == engine.Destroy || r.mode == engine.Forget
	if removing {
		why = "The state has no VM for %s, so there is nothing to remove."
	}
	var known, without []string
	if r.Request.CommandLine {
		known = r.knownVMs()
	}
	for _, h := range r.Request.Hosts {
		switch _, entered := r.entries[h.VM]; {
		case have[h.VM]:
		case entered && !removing:
			// The configuration may leave an entry out on purpose, so this is no refusal.
			f := fault.New(fault.Request, "Target matches nothing", "There is an entry in the tfvars, but the configuration has nothing at its %s. No VM is made.", r.Request.Target)
			f.VM = h.VM
			v.Warnings.Add(f.Then("Check vms_target against the configuration."))
		case r.Request.CommandLine && !slices.Contains(known, h.VM) && !r.mayRemove(h.VM):
			v.Refusals.Add(fault.New(fault.Request, "No such VM", "%q is neither in the tfvars nor in the state.%s", h.VM, fault.Hint(h.VM, known)).
				Then("Correct the name, or give the VM an entry."))
		default:
			without, r.notes[h.VM] = append(without, h.VM), append(r.notes[h.VM], fmt.Sprintf(why, h.VM))
		}
	}
	if len(without) > 0 {
		r.Say(fmt.Sprintf(why, report.Few(without)))
	}
	for _, t := range r.extra {
		if !slices.ContainsFunc(seen, t.Contains) {
			v.Warnings.Add(fault.New(fault.Request, "Target matches nothing", "%s is neither in the configuration nor in the state.", t).Then("Check the address."))
		}
	}
	return v
}

// mayRemove reports whether the run has consent to take a VM out of the state. That it is gone is then no slip: a run that died may have done it.
func (r *run) mayRemove(vm string) bool {
	grants := r.consent.List()
	return slices.Contains(grants, vm+":destroy") || slices.Contains(grants, vm+":forget")
}

// knownVMs returns the names in the tfvars, in the state and in the journal's unsettled changes.
func (r *run) knownVMs() []string {
	names := slices.Collect(maps.Keys(r.entries))
	for _, o := range r.ledger.State().Objects() {
		names = append(names, r.targets.VM(o.Addr))
	}
	for _, intent := range r.ledger.Journal().Unsettled() {
		if i, err := addr.ParseInstance(intent.Address); err == nil {
			names = append(names, r.targets.VM(i))
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// showPlan puts the plan into the log, before anything is done. Where nothing
// will be done, the command line prints it from the result instead.
func (r *run) showPlan(refused bool) {
	if r.Request.CommandLine && (r.Request.Check || refused) {
		return
	}
	var lines []report.Change
	for _, c := range r.changes() {
		lines = append(lines, r.describe(c, report.Planned))
	}
	for _, line := range report.Table(lines) {
		r.Say(line)
	}
	// A refused plan can't be approved, and an approved one needs no second digest.
	if !refused && (r.Request.Check || (len(lines) > 0 && r.approval.Digest() == "")) {
		r.Say("Digest: " + r.digest)
	}
}
