package run

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// result returns all that came of the run, which ended with err.
func (r *run) result(err error) *report.Result {
	res := r.NewResult()
	faults := r.label(err)
	if r.review == nil {
		res.Drift = r.driftResult(nil)
		return r.Finish(res, faults)
	}
	byVM := map[string]fault.List{}
	changed := map[string]bool{}
	blame := func(vms []string, err error) {
		own := r.label(err)
		res.Errors = append(res.Errors, own...)
		if len(vms) == 0 {
			faults = append(faults, own...)
		}
		for _, vm := range vms {
			byVM[vm] = append(byVM[vm], own...)
		}
	}
	users := r.goal.Targets.Users(r.review)
	for _, it := range r.review.Items {
		o := r.outcome(it)
		blame(users[it], o.err)
		if !it.Changes() || it.Aside && o.status != report.Failed {
			continue
		}
		res.Changes = append(res.Changes, r.describe(it, o.status))
		if alters(it, o.status) {
			res.Changed = true
			for _, vm := range users[it] {
				changed[vm] = true
			}
		}
	}
	for _, f := range r.review.Failures {
		if vm := r.goal.Targets.VM(f.Addr.Instance()); r.goal.Targets.Has(vm) {
			blame([]string{vm}, f.Err)
		} else if r.goal.AimsAt(f.Addr.Instance()) {
			blame(nil, f.Err)
		} // Else it was only needed by a target, which has failed with it.
	}
	for _, f := range r.supervisor.unready() {
		res.Errors = append(res.Errors, f)
		byVM[f.VM] = append(byVM[f.VM], f)
		if !r.goal.Targets.Has(f.VM) && !r.Request.CommandLine { // No host fails for it, so it would go unseen.
			r.Warn(f)
		}
	}
	res.Roll = r.roll()
	stopped := res.Roll.Sentence()
	for name, h := range res.Hosts {
		own := byVM[h.VM].Distinct()
		h.Changed = changed[h.VM]
		h.Failed = len(own) > 0
		h.Msg = cmp.Or(report.Errors(own), strings.Join(r.remarks[h.VM], "\n"))
		if h.Failed {
			h.Msg = strings.TrimSpace(h.Msg + "\n\n" + stopped)
		}
		res.Hosts[name] = h
	}
	res.Errors = append(fault.List{}, res.Errors.Distinct()...)
	res.Digest, res.MissingConsents = r.digest, r.missing
	res.Drift = r.driftResult(r.busy)
	res.Msg = report.Summary(res.Changes)
	if n := len(r.review.Failures); n > 0 {
		res.Msg = fmt.Sprintf("Could not be planned: %d. Of the rest: %s", n, res.Msg)
	}
	res.Table = append(res.Table, report.Table(res.Changes)...)
	if r.supervisor != nil {
		res.Changed = res.Changed || len(r.supervisor.takenOver) > 0
		r.addFacts(res)
	}
	res = r.Finish(res, faults)
	if stopped != "" {
		res.Msg += "\n" + r.Masker.Text(stopped)
	}
	res.Diff = r.Masker.Text(report.Diff(res.Changes))
	return res
}

// label names the VM in each fault that has an address.
func (r *run) label(err error) fault.List {
	faults := fault.All(err)
	for i, f := range faults {
		if t, err := addr.ParseTarget(f.Address); err == nil && f.VM == "" && r.goal.Targets != nil {
			named := *f
			named.VM = r.goal.Targets.VM(t.Instance())
			faults[i] = &named
		}
	}
	return faults
}

// outcome returns how far an item got, once the run has ended.
func (r *run) outcome(it *review.Item) outcome {
	switch {
	case r.supervisor == nil:
		return outcome{status: report.Refused}
	case r.goal.Check:
		return outcome{status: report.Planned}
	}
	o := r.supervisor.outcomes[it]
	o.status = cmp.Or(o.status, report.Skipped)
	return o
}

// alters reports whether an item counts as changed. A restart that stays owed does not.
func alters(it *review.Item, status report.Status) bool {
	return status == report.Planned || status == report.Applied || (status == report.Deferred && it.Action != plan.Keep)
}

func (r *run) describe(it *review.Item, status report.Status) report.Change {
	line := report.ChangeOf(it, status)
	line.Unready = r.supervisor != nil && it.Deposed == "" && r.supervisor.arrivals.failed(it.Addr)
	line.Busy = r.busy[it.Addr.String()]
	rebooted := it.Restart == review.AfterUnlock && status == report.Applied
	if left := r.proxmox.Leftover(it); len(left) > 0 && !rebooted {
		line.Notes = append(line.Notes, report.NotInForce(left))
	}
	r.HideSecrets(it.Addr, line.Details)
	if r.Request.Values {
		line.Before = r.Shown(it.Addr, it.Before, it.Sensitive)
		line.After = r.Shown(it.Addr, it.After, it.Sensitive)
	}
	return line
}

// guests returns the item of each VM's guest, for the VMs that have exactly one.
func (r *run) guests() map[string]*review.Item {
	items, count := map[string]*review.Item{}, map[string]int{}
	for _, it := range r.review.Items {
		if it.IsVM() && proxmox.IsAnyGuest(it.Addr.Resource) {
			items[it.VM] = it
			count[it.VM]++
		}
	}
	maps.DeleteFunc(items, func(vm string, _ *review.Item) bool { return count[vm] > 1 })
	return items
}

func (r *run) addFacts(res *report.Result) {
	r.AddOutputs(res, r.outputs)
	for vm, it := range r.guests() {
		if now := r.work.Value(it.Addr); !now.IsNull() || !it.After.IsNull() {
			r.AddGuest(res, vm, it.Addr, r.proxmox.Portray(it, now))
		} else if facts := res.VMs[vm]; facts != nil {
			facts["node_name"], facts["vm_id"] = nil, nil
		}
	}
}
