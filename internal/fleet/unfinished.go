package fleet

import (
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// Forgets returns the unsettled changes that the goal gives up on, of whose objects the state has nothing.
func (g Goal) Forgets(r *review.Review) []*review.Unsettled {
	if g.State != "forgotten" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Unsettled), func(u *review.Unsettled) bool {
		return u.Stored || !g.AimsAt(u.Addr)
	})
}

// ruled returns all that the rules must hold for: the plan's changes, and a forget for each one that is given up.
func (g Goal) ruled(r *review.Review) []*review.Item {
	changes := r.Changing()
	for _, u := range g.Forgets(r) {
		changes = append(changes, &review.Item{
			Change: &plan.Change{Addr: u.Addr, Action: plan.Forget}, VM: u.VM, Effect: review.Effect{Guest: u.VMID != 0},
		})
	}
	return changes
}

// unsettled warns of each change that an earlier run began, unless this run is about to settle it.
func (g Goal) unsettled(r *review.Review) (v Verdict) {
	if g.State == "forgotten" && !g.Check {
		return v
	}
	for _, u := range r.Unsettled {
		f := fault.New(fault.State, "Unsettled change", "%s began to %s %s at %s, and did not record how it ended.",
			u.Who, u.Action, u.Subject(), u.Time.Format(time.RFC3339))
		it := u.Item
		switch {
		case u.Fate == review.Supplanted:
			v.Warnings.Add(supplanted(u))
		case it == nil && !u.Stored && g.State == "absent" && g.AimsAt(u.Addr):
			v.Refusals.Add(f.Then("It may exist, though the state lacks it. Run with vms_state=present to settle it, " +
				"and then remove it."))
		case it == nil || g.Check:
			v.Warnings.Add(f.Then("A run that targets it, while the configuration has it, settles it."))
		case !it.Supported && it.Action == plan.Create:
			v.Warnings.Add(f.Then("It is made anew. Look for what the first attempt may have left."))
		}
	}
	return v
}

func supplanted(u *review.Unsettled) *fault.Fault {
	f := fault.New(fault.State, "VM is in no state",
		"%s made VMID %d on node %s for %s at %s, and did not record that. "+
			"The state has another guest at that address now.",
		u.Who, u.VMID, u.Node, u.Key, u.Time.Format(time.RFC3339))
	f.VM = u.VM
	return f.Then("See which of the two has your data. Then destroy VMID %d in Proxmox, "+
		"or add it to the configuration and adopt it.", u.VMID)
}

// owedElsewhere warns of the restarts that are owed to VMs outside the run.
func (g Goal) owedElsewhere(r *review.Review) (v Verdict) {
	var names []string
	for _, o := range r.Outsiders {
		if o.Owed && !o.GoesLast && !g.AimsAt(o.Addr) {
			names = append(names, o.Name())
		}
	}
	if len(names) > 0 {
		v.Warnings.Add(fault.New(fault.State, "Restart owed outside this run",
			"The journal has a restart owed to %s.", strings.Join(names, ", ")).
			Then("A run for that VM with vms_restart=allow does it, or finds that it has happened since."))
	}
	return v
}

// notBack tells a check of the guests that its apply would wait for.
func (g Goal) notBack(r *review.Review) (v Verdict) {
	var names []string
	for _, it := range r.Items {
		if it.Down && !it.Changes() {
			names = append(names, it.Handle())
		}
	}
	for _, o := range r.Outsiders {
		if o.Down {
			names = append(names, o.Name())
		}
	}
	if g.Check && len(names) > 0 {
		v.Warnings.Add(fault.New(fault.State, "VM is not back",
			"An earlier run took %s down. Until it is seen back, it counts against vms_max_down.", and(names)).
			Then("Bring it back, or go on without it: vms_allow=%s:down.", names[0]))
	}
	return v
}
