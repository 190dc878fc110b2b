package owner

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
)

// checkRemoval refuses to destroy what a guest that stays depends on, and names all else that stays.
func (m *Map) checkRemoval() {
	var staying []string
	for _, a := range m.shared {
		if m.survey.State.Get(a) != nil && !m.goal.IsExtra(a) {
			staying = append(staying, a.String())
		}
	}
	if len(staying) > 0 {
		m.Warnings.Add(fault.New(fault.Guard, "Shared resources stay",
			"These depend on a guest that goes, but on others too: %s.", report.Few(staying)).
			Then("Take the guest out of the configuration, and run with vms_all to bring them up to date."))
	}
	m.warnUndecided(&m.Verdict)
	m.warnUnordered(&m.Verdict)
	if m.goal.State != "absent" {
		return
	}
	going := map[string]bool{}
	for _, o := range m.survey.State.Objects() {
		vm := m.targets.VM(o.Addr)
		going[vm] = m.targets.Has(vm)
	}
	users := map[string][]string{}
	for _, block := range slices.Sorted(maps.Keys(m.hostBlocks)) {
		if r := m.hostBlocks[block]; m.dependsOnHosts(r) {
			instances, _ := instancesOf(m.survey.Tracer().Root, r)
			for _, i := range instances {
				m.noteUser(i, going, users)
			}
		}
	}
	for _, vm := range slices.Sorted(maps.Keys(users)) {
		f := fault.New(fault.Guard, "Another guest depends on this one",
			"VM %q can't be removed: it is needed by %s.", vm, report.Few(slices.Compact(users[vm]))).
			Then("Remove those in the same run, or first take VM %q or the dependency out of the configuration.", vm)
		f.VM = vm
		m.Refusals.Add(f)
	}
}

// noteUser adds i to the users of each VM that goes, if i stays and needs it.
func (m *Map) noteUser(i *eval.Instance, going map[string]bool, users map[string][]string) {
	if m.goal.AimsAt(i.Addr) || m.survey.State.Get(i.Addr) == nil {
		return
	}
	for _, owner := range m.ownersOf(i) {
		if going[owner] {
			users[owner] = append(users[owner], m.called(i.Addr))
		}
	}
}

// called names an object in a sentence.
func (m *Map) called(a addr.Instance) string {
	if vm := m.targets.VM(a); vm != "" {
		return a.String() + " of " + strconv.Quote(vm)
	}
	return a.String()
}

func protected(i *eval.Instance, vm string) *fault.Fault {
	f := fault.Config(i.Block.Range, "Protected resource stays",
		"%s depends on VM %q alone, but has prevent_destroy.", i.Addr, vm).
		Then("To destroy it too, name it in vms_extra_targets and consent with vms_allow=%s:destroy.", i.Addr)
	f.VM = vm
	return f
}

func (m *Map) warnUndecided(v *fleet.Verdict) {
	for _, r := range m.blocks() {
		if err := m.undecided[r]; err != nil {
			why := fault.All(err)[0]
			v.Warnings.Add(fault.Config(r.Range, "Resource was left out",
				"%s depends on guests, but on which can't be told. %s: %s", r.Block(), why.Summary, why.Detail).
				Then("Run with vms_all to take it in."))
		}
	}
}

// warnUnordered names the parts of guests that could be made before their guest is, or destroyed after it.
func (m *Map) warnUnordered(v *fleet.Verdict) {
	var left []string
	for _, a := range m.unordered {
		if !m.goal.IsExtra(a) && (!m.goal.Removes() || m.survey.State.Get(a) != nil) {
			left = append(left, a.String())
		}
	}
	next := "Run again once the guest is made."
	if m.goal.Removes() {
		next = "Name them in vms_extra_targets, with consent for each."
	}
	if len(left) > 0 {
		v.Warnings.Add(fault.New(fault.Guard, "Parts of a guest were left out",
			"These have the VMID of a host's guest, but do not depend on it: %s.", report.Few(left)).
			Then("%s Or have them refer to the guest's vm_id.", next))
	}
}

// Reconsider looks again, with the plan's values, at the blocks whose instances could not be told before.
// It reports whether the run has more to take in, and so must plan again.
func (m *Map) Reconsider(ctx context.Context, w *engine.Work) bool {
	if len(m.undecided) == 0 || m.goal.All || m.goal.Removes() {
		return false
	}
	before := len(m.targets.List())
	m.look(w.Survey(ctx))
	m.findCompanions()
	return len(m.targets.List()) > before
}

// CheckOutside judges what a plan for hosts means for the objects that it leaves out.
func (m *Map) CheckOutside(ctx context.Context, w *engine.Work) (v fleet.Verdict) {
	if len(m.goal.Hosts) == 0 || m.goal.All || m.goal.Removes() || m.goal.State == "adopted" {
		return v
	}
	m.warnUndecided(&v)
	m.warnUnordered(&v)
	m.checkTriggers(w, &v)
	shared := slices.DeleteFunc(slices.Clone(m.shared), w.Plans)
	if len(shared) == 0 {
		return v
	}
	changes, errs := w.Preview(ctx, shared)
	var changing []string
	for n, a := range shared {
		if errs[n] != nil {
			why := fault.All(errs[n])[0]
			v.Warnings.Add(fault.New(fault.Guard, "Shared resource was not checked",
				"%s depends on several guests, and may have changes. %s: %s", a, why.Summary, why.Detail).
				Then("Run with vms_all to take it in."))
		} else if changes[n] {
			changing = append(changing, a.String())
		}
	}
	if len(changing) > 0 {
		v.Warnings.Add(fault.New(fault.Guard, "Shared resources have changes",
			"A run for hosts leaves out what depends on several guests: %s.", report.Few(changing)).
			Then("Run with vms_all to apply them."))
	}
	return v
}

// checkTriggers refuses a change that would use up another host's replace_triggered_by.
func (m *Map) checkTriggers(w *engine.Work, v *fleet.Verdict) {
	theirs, others := map[string][]string{}, map[string][]string{}
	for _, t := range w.SpentTriggers() {
		if m.isForOtherBatch(t) {
			m.Postponed = append(m.Postponed, t)
			continue
		}
		list := others
		if _, held := m.holder(t.Replaces); held || m.companions[t.Replaces.String()] {
			list = theirs
		}
		list[t.Change.Key()] = append(list[t.Change.Key()], m.called(t.Replaces))
	}
	const detail = "The change of %s calls for a replacement of %s. " +
		"This run leaves that out, and no later plan would have it."
	for _, trigger := range slices.Sorted(maps.Keys(theirs)) {
		v.Refusals.Add(fault.New(fault.Guard, "Run would use up another host's trigger",
			detail, trigger, report.Few(theirs[trigger])).
			Then("Run for all of these hosts together, or with vms_all."))
	}
	for _, trigger := range slices.Sorted(maps.Keys(others)) {
		v.Warnings.Add(fault.New(fault.Guard, "Run uses up a trigger", detail, trigger, report.Few(others[trigger])).
			Then("To have it replaced, make this change with vms_all."))
	}
}

// isForOtherBatch reports whether a trigger is no one host's, and replaces the guest of another host of the play.
func (m *Map) isForOtherBatch(t engine.Trigger) bool {
	_, held := m.holder(t.Change.Addr)
	if held || m.companions[t.Change.Addr.String()] || !proxmox.IsAnyGuest(t.Replaces.Resource) {
		return false
	}
	vm := m.targets.VM(t.Replaces)
	return slices.ContainsFunc(m.goal.PlayHosts, func(h fleet.Host) bool { return h.VM == vm })
}
