package run

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

func (r *run) result(err error) *report.Result {
	res, faults := r.NewResult(), r.label(err)
	if r.work == nil {
		return r.Finish(res, faults)
	}
	byVM, changed := map[string]fault.List{}, map[string]bool{}
	blame := func(vms []string, err error) {
		own := r.label(err)
		if res.Errors = append(res.Errors, own...); len(vms) == 0 {
			faults = append(faults, own...)
		}
		for _, vm := range vms {
			byVM[vm] = append(byVM[vm], own...)
		}
	}
	users := r.users()
	for _, c := range r.changes() {
		line := r.describe(c, r.status(c))
		res.Changes = append(res.Changes, line)
		if alters(c, line.Status) {
			res.Changed = true
			for _, vm := range users[c] {
				changed[vm] = true
			}
		}
	}
	for _, c := range r.work.Plan.Changes {
		blame(users[c], r.outcomes[c])
	}
	for _, f := range r.work.Plan.Failures {
		if vm := r.targets.VM(f.Addr.Instance()); r.targets.Has(vm) {
			blame([]string{vm}, f.Err)
		} else if r.Request.All || slices.ContainsFunc(r.extra, func(t addr.Target) bool { return t.Contains(f.Addr.Instance()) }) {
			blame(nil, f.Err)
		} // Else it was only needed by a target, which has failed with it.
	}
	for name, h := range res.Hosts {
		own := byVM[h.VM].Distinct()
		res.Hosts[name] = report.Host{VM: h.VM, Changed: changed[h.VM], Failed: len(own) > 0, Msg: cmp.Or(report.Errors(own), strings.Join(r.notes[h.VM], "\n"))}
	}
	res.Errors = append(fault.List{}, res.Errors.Distinct()...)
	res.Digest, res.Msg, res.Diff = r.digest, report.Summary(res.Changes), report.Diff(res.Changes)
	if n := len(r.work.Plan.Failures); n > 0 {
		res.Msg = fmt.Sprintf("Could not be planned: %d. Of the rest: %s", n, res.Msg)
	}
	res.Table = append(res.Table, report.Table(res.Changes)...)
	if r.passed {
		r.addFacts(res)
	}
	return r.Finish(res, faults)
}

// label names the VM in each fault that has an address.
func (r *run) label(err error) fault.List {
	faults := fault.All(err)
	for i, f := range faults {
		if t, err := addr.ParseTarget(f.Address); err == nil && f.VM == "" && r.targets != nil {
			named := *f
			named.VM = r.targets.VM(t.Instance())
			faults[i] = &named
		}
	}
	return faults
}

// changes returns those of the plan that there is anything to tell of.
func (r *run) changes() []*plan.Change {
	return slices.DeleteFunc(slices.Clone(r.work.Plan.Changes), func(c *plan.Change) bool { return !c.Changes() })
}

// users returns, for each change, the hosts' VMs that it belongs to or that need it.
func (r *run) users() map[*plan.Change][]string {
	users := map[*plan.Change][]string{}
	for _, own := range r.work.Plan.Changes {
		if !r.targets.Has(own.VM) {
			continue
		}
		seen := map[*plan.Change]bool{}
		for queue := []*plan.Change{own}; len(queue) > 0; queue = queue[1:] {
			if c := queue[0]; !seen[c] && (c.VM == own.VM || !r.targets.Has(c.VM)) {
				seen[c], users[c], queue = true, append(users[c], own.VM), append(queue, c.Needs...)
			}
		}
	}
	return users
}

func (r *run) status(c *plan.Change) report.Status {
	r.mu.Lock()
	err, ended := r.outcomes[c]
	r.mu.Unlock()
	switch {
	case !r.passed:
		return report.Refused
	case r.Request.Check:
		return report.Planned
	case !ended || errors.As(err, &engine.Skipped{}):
		return report.Skipped
	case err != nil:
		return report.Failed
	case r.adapter.Deferred(c) && !r.rebooted[c]:
		return report.Deferred
	}
	return report.Applied
}

// alters reports whether a change counts as changed. A restart that stays owed does not.
func alters(c *plan.Change, status report.Status) bool {
	return status == report.Planned || status == report.Applied || (status == report.Deferred && c.Action != plan.Keep)
}

func (r *run) describe(c *plan.Change, status report.Status) report.Change {
	line := report.ChangeOf(c, status)
	if c.ImportID != "" && c.Action == plan.Keep && c.Guest {
		if block := r.Config.Resource(c.Addr); r.mode == engine.Adopt {
			line.Action = "adopt"
		} else if block != nil && len(block.Imports) == 0 {
			line.Action = "recover"
		}
	}
	if r.Request.Values {
		line.Before, line.After = plain.Value(c.Before, c.Sensitive...), plain.Value(c.After, c.Sensitive...)
	}
	return line
}

func (r *run) addFacts(res *report.Result) {
	r.AddOutputs(res, r.outputs)
	for vm, c := range r.guests() {
		if value := r.work.Value(c.Addr); !value.IsNull() {
			r.AddGuest(res, vm, c.Addr, c.Provider, value)
		} else if !c.After.IsNull() || res.VMs[vm] != nil {
			r.AddGuest(res, vm, c.Addr, c.Provider, c.After)
			if facts := res.VMs[vm]; facts != nil {
				facts["node_name"], facts["vm_id"] = nil, nil
			}
		}
	}
}
