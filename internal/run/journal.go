package run

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox/adapter"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// dropStaleIntents closes what the journal holds for objects that have since left the
// state, as when a run died just after it recorded a removal. Only a create can
// have made something that the state lacks. In check mode nothing is written.
func (r *run) dropStaleIntents(ctx context.Context) (err error) {
	j := r.ledger.Journal()
	intents, owed := j.Unsettled(), j.Owed()
	if len(intents)+len(owed) == 0 {
		return nil
	}
	held := map[string]bool{}
	for _, o := range r.ledger.State().Objects() {
		held[(&plan.Change{Addr: o.Addr, Deposed: o.Deposed}).Key()] = true
	}
	for _, intent := range intents {
		if action := plan.Action(intent.Action); !held[intent.Address] && (action == plan.Delete || action == plan.Update) {
			err = errors.Join(err, j.Settle(ctx, intent.Address))
		}
	}
	// A restart outlives a lost state, for the adoption that follows. It ends when its VM is given up.
	for _, restart := range owed {
		if !held[restart.Address] && r.mode == engine.Forget && r.aimsAt(restart.Address) {
			err = errors.Join(err, j.Pay(ctx, restart.Address))
		}
	}
	return err
}

// unsettled warns of each change that an earlier run began, unless this run is about to settle it.
func (r *run) unsettled() (v fleet.Verdict) {
	intents := r.ledger.Journal().Unsettled()
	if len(intents) == 0 || (r.mode == engine.Forget && !r.Request.Check) {
		return v
	}
	planned := map[string]*plan.Change{}
	for _, c := range r.work.Plan.Changes {
		planned[c.Key()] = c
	}
	for _, intent := range intents {
		f := fault.New(fault.State, "Unsettled change", "%s began to %s %s at %s, and did not record how it ended.",
			intent.Who, intent.Action, intent.Address, intent.Time.Format(time.RFC3339))
		switch c := planned[intent.Address]; {
		case c == nil && r.mode == engine.Destroy && r.aimsAt(intent.Address):
			v.Refusals.Add(f.Then("It may exist, though the state lacks it. Run with vms_state=present to settle it, and then remove it."))
		case c == nil || r.Request.Check:
			v.Warnings.Add(f.Then("A run that targets it, with its entry in the configuration, settles it."))
		case !c.Guest && c.Action == plan.Create:
			v.Warnings.Add(f.Then("It is made anew. Look for what the first attempt may have left."))
		}
	}
	return v
}

// owedElsewhere warns of the restarts that are owed to VMs outside the plan. It asks Proxmox nothing about them.
func (r *run) owedElsewhere() error {
	if len(r.ledger.Journal().Owed()) == 0 {
		return nil
	}
	planned := map[string]bool{}
	for _, c := range r.work.Plan.Changes {
		planned[c.Addr.String()], planned[cmp.Or(c.MovedFrom, &c.Addr).String()] = true, true
	}
	var names []string
	for _, address := range adapter.OwedTo(r.ledger.Journal(), r.ledger.State()) {
		if i, err := addr.ParseInstance(address); err == nil && !planned[address] && !r.aimsAt(address) {
			names = append(names, cmp.Or(r.targets.VM(i), address))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fault.New(fault.State, "Restart owed outside this run", "The journal has a restart owed to %s.", strings.Join(names, ", ")).
		Then("A run for that VM with vms_restart=allow does it, or finds that it has happened since.")
}
