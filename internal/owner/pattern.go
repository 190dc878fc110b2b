package owner

import (
	"path"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// fits reports whether a block can have instances within a target, in whose names * stands for any text.
func fits(t addr.Target, r *config.Resource) bool {
	if len(r.Module.Path) < len(t.Module) {
		return false
	}
	for module := r.Module; module.Call != nil; module = module.Call.Module {
		depth := len(module.Path) - 1
		if depth < len(t.Module) && !stepFits(t.Module[depth], module.Call.Name, module.Call.Repeat) {
			return false
		}
	}
	return t.IsModule() || len(r.Module.Path) == len(t.Module) && t.Resource.Mode == r.Addr.Mode &&
		matches(t.Resource.Type, r.Addr.Type) &&
		stepFits(addr.Step{Name: t.Resource.Name, Key: t.Key}, r.Addr.Name, r.Repeat)
}

func stepFits(want addr.Step, name string, r config.Repeat) bool {
	_, named := want.Key.AsString()
	_, numbered := want.Key.AsInt()
	return matches(want.Name, name) && (!named || r.ForEach != nil) && (!numbered || r.Count != nil)
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // An identifier has no other character that means anything here.
	return matched
}

// checkPattern refuses a vms_target that can lead to nothing, whatever the host.
func (m *Map) checkPattern() {
	fitting := func(r *config.Resource) bool { return fits(m.targets.Pattern(), r) }
	stored := func(o *state.Object) bool { return m.targets.VM(o.Addr) != "" }
	if slices.ContainsFunc(m.blocks(), fitting) || slices.ContainsFunc(m.survey.State.Objects(), stored) {
		return
	}
	f := fault.New(fault.Request, "Target fits no block",
		"vms_target is %s, and neither the configuration nor the state has anything of that shape.", m.goal.Template)
	var guests []string
	for _, r := range m.blocks() {
		if proxmox.IsAnyGuest(r.Addr) {
			guests = append(guests, r.Block())
		}
	}
	if len(guests) > 0 {
		f.Detail += " The guests are in " + report.Few(guests) + "."
	}
	m.Refusals.Add(f.Then("Correct it, or set it to auto, which finds each guest by its name."))
	m.Refusals.Add(m.unloaded())
}

// unloaded returns why some modules could not be loaded. They may have guests.
func (m *Map) unloaded() error {
	var faults fault.List
	for _, module := range m.survey.Config.Modules {
		for _, name := range config.Names(module.Calls) {
			faults.Add(module.Calls[name].Unsupported)
		}
	}
	return faults.Err()
}
