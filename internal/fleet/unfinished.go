package fleet

import (
	"cmp"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// unsettled warns of each change that an earlier run began, unless this run is about to settle it.
func (g Goal) unsettled(r *review.Review) (v Verdict) {
	if len(r.Unsettled) == 0 || (g.State == "forgotten" && !g.Check) {
		return v
	}
	planned := map[string]*review.Item{}
	for _, it := range r.Items {
		planned[it.Key()] = it
	}
	for _, u := range r.Unsettled {
		f := fault.New(fault.State, "Unsettled change", "%s began to %s %s at %s, and did not record how it ended.",
			u.Who, u.Action, u.Key, u.Time.Format(time.RFC3339))
		at, err := addr.ParseInstance(u.Key)
		switch it := planned[u.Key]; {
		case it == nil && g.State == "absent" && err == nil && g.AimsAt(at):
			v.Refusals.Add(f.Then("It may exist, though the state lacks it. Run with vms_state=present to settle it, and then remove it."))
		case it == nil || g.Check:
			v.Warnings.Add(f.Then("A run that targets it, with its entry in the configuration, settles it."))
		case !it.Guest && it.Action == plan.Create:
			v.Warnings.Add(f.Then("It is made anew. Look for what the first attempt may have left."))
		}
	}
	return v
}

// owedElsewhere warns of the restarts that are owed to VMs outside the run.
func (g Goal) owedElsewhere(r *review.Review) (v Verdict) {
	var names []string
	for _, at := range r.OwedElsewhere {
		if !g.AimsAt(at) {
			names = append(names, cmp.Or(g.Targets.VM(at), at.String()))
		}
	}
	if len(names) > 0 {
		v.Warnings.Add(fault.New(fault.State, "Restart owed outside this run",
			"The journal has a restart owed to %s.", strings.Join(names, ", ")).
			Then("A run for that VM with vms_restart=allow does it, or finds that it has happened since."))
	}
	return v
}
