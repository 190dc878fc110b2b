package fleet

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// hole stands for {name} while the template is parsed. It is valid both in a
// key and as an identifier. Names are put in after parsing, so they stay text.
const hole = "fleet_vms_name_hole"

// Auto is the vms_target that finds each guest by itself.
const Auto = "auto"

// keyed is where Auto looks first.
const keyed = `module.vm["{name}"]`

// Targets maps between VM names and addresses: by the vms_target template, and by what package owner has found.
type Targets struct {
	// ByNameAlone is set if vms_target is auto, and the configuration has no module.vm.
	ByNameAlone bool

	template addr.Target
	auto     bool
	byVM     map[string]addr.Target // the hosts'

	placed   map[string]addr.Target // by VM: the guests that were found by name
	assigned map[string]string      // by address: the VM of an object that the template does not tell
	renamed  map[string]string      // the VM that a name in the template stands for
	along    []addr.Target          // what goes with the hosts' guests
}

// NewTargets returns the targets of hosts. It refuses a template without
// {name}, which would aim every host at the same VMs, and two hosts with one VM.
func NewTargets(template string, hosts []Host) (*Targets, error) {
	auto := template == Auto
	if auto {
		template = keyed
	}
	parsed, err := addr.ParseTarget(strings.ReplaceAll(template, "{name}", hole))
	if err != nil || !strings.Contains(parsed.String(), hole) {
		return nil, fault.New(fault.Request, "Invalid vms_target",
			"%.200q is not an address with {name} in it.", template).
			Then(`Write it like module.vm["{name}"] or TYPE.NAME["{name}"], or set it to auto.`)
	}
	t := &Targets{
		template: parsed, auto: auto, byVM: make(map[string]addr.Target, len(hosts)),
		placed: map[string]addr.Target{}, assigned: map[string]string{}, renamed: map[string]string{},
	}
	var faults fault.List
	owners := make(map[string][]string, len(hosts))
	for _, h := range hosts {
		owners[h.VM] = append(owners[h.VM], strconv.Quote(h.Name))
	}
	for _, vm := range slices.Sorted(maps.Keys(owners)) {
		var valid bool
		t.byVM[vm], valid = t.fill(vm)
		switch {
		case !valid:
			faults.Add(fault.New(fault.Configuration, "Invalid VM name",
				"The VM of %s is named %q, which does not fit into %s.",
				and(owners[vm]), vm, template).Then("Set serverHostname to the name that the configuration uses."))
		case len(owners[vm]) > 1:
			f := fault.New(fault.Guard, "Two hosts have one VM name",
				"%s stand for the same VM, %q.", and(owners[vm]), vm).
				Then("Give each host a serverHostname of its own. Upper and lower case count as the same.")
			f.VM = vm
			faults.Add(f)
		}
	}
	if len(faults) > 0 {
		return nil, faults.Err()
	}
	return t, nil
}

// fill returns the template with vm in its holes, and whether that is an address.
func (t *Targets) fill(vm string) (addr.Target, bool) {
	valid := vm != ""
	name := func(s string) string {
		filled := strings.ReplaceAll(s, hole, vm)
		valid = valid && (filled == s || hclsyntax.ValidIdentifier(filled))
		return filled
	}
	key := func(k addr.Key) addr.Key {
		if s, ok := k.AsString(); ok {
			return addr.StringKey(cty.NormalizeString(strings.ReplaceAll(s, hole, vm)))
		}
		return k
	}
	out := addr.Target{Resource: t.template.Resource, Key: key(t.template.Key)}
	out.Resource.Type, out.Resource.Name = name(out.Resource.Type), name(out.Resource.Name)
	for _, step := range t.template.Module {
		out.Module = append(out.Module, addr.Step{Name: name(step.Name), Key: key(step.Key)})
	}
	return out, valid
}

// List returns the hosts' targets, in the order of their VMs' names, and then what goes with them.
func (t *Targets) List() []addr.Target {
	out := make([]addr.Target, 0, len(t.byVM))
	for _, vm := range slices.Sorted(maps.Keys(t.byVM)) {
		out = append(out, t.byVM[vm])
	}
	return append(out, t.along...)
}

// Auto reports whether guests are to be found by name.
func (t *Targets) Auto() bool { return t.auto }

// Pattern returns the template, with * for the name.
func (t *Targets) Pattern() addr.Target {
	target, _ := t.fill("*")
	return target
}

// Place says where a VM is.
func (t *Targets) Place(vm string, at addr.Target) {
	t.placed[vm] = at
	if t.Has(vm) {
		t.byVM[vm] = at
	}
}

// Rename gives all that the template makes of one name to another VM, or with "" to none.
func (t *Targets) Rename(key, vm string) {
	t.renamed[key] = vm
	if vm != "" {
		t.Place(vm, t.Of(key))
	}
}

// Assign makes an object a VM's.
func (t *Targets) Assign(i addr.Instance, vm string) { t.assigned[i.String()] = vm }

// TakeAlong makes an object one of the hosts' targets.
func (t *Targets) TakeAlong(i addr.Instance) { t.along = append(t.along, addr.Target(i)) }

// Placed returns the names of the VMs that were found by name.
func (t *Targets) Placed() []string { return slices.Sorted(maps.Keys(t.placed)) }

// Of returns the target of any VM, whether or not a host of this run has it.
func (t *Targets) Of(vm string) addr.Target {
	if target, found := t.placed[vm]; found {
		return target
	}
	target, _ := t.fill(vm)
	return target
}

// Has reports whether vm belongs to a host of this run.
func (t *Targets) Has(vm string) bool {
	_, ok := t.byVM[vm]
	return ok
}

// VM returns the name of the VM that i belongs to, whether or not a host of
// this run has it; or "" if i belongs to none.
func (t *Targets) VM(i addr.Instance) string {
	if len(t.assigned) > 0 {
		if vm, found := t.assigned[i.String()]; found {
			return vm
		}
	}
	key := t.Keyed(i)
	if vm, found := t.renamed[key]; found {
		return vm
	}
	return key
}

// Keyed returns the name that stands in i's address where the template has {name}, or "".
func (t *Targets) Keyed(i addr.Instance) string {
	pattern, text, ok := t.firstHole(i)
	if !ok {
		return ""
	}
	holes := strings.Count(pattern, hole)
	start := strings.Index(pattern, hole)
	length := (len(text)-len(pattern))/holes + len(hole)
	if length <= 0 || start+length > len(text) {
		return ""
	}
	vm := text[start : start+length]
	if target, valid := t.fill(vm); !valid || !target.Contains(i) {
		return ""
	}
	return vm
}

// firstHole returns the first part of the template that holds a name, and the same part of i.
func (t *Targets) firstHole(i addr.Instance) (pattern, text string, ok bool) {
	if len(i.Module) < len(t.template.Module) {
		return "", "", false
	}
	parts := func(m addr.Module, r addr.Resource, k addr.Key) []string {
		var out []string
		for _, step := range append(slices.Clip(m), addr.Step{Name: r.Type}, addr.Step{Name: r.Name, Key: k}) {
			key, _ := step.Key.AsString()
			out = append(out, step.Name, key)
		}
		return out
	}
	texts := parts(i.Module[:len(t.template.Module)], i.Resource, i.Key)
	for n, pattern := range parts(t.template.Module, t.template.Resource, t.template.Key) {
		if strings.Contains(pattern, hole) {
			return pattern, texts[n], true
		}
	}
	return "", "", false
}

// Users returns, for each item, the hosts' VMs that it belongs to or that need it.
func (t *Targets) Users(r *review.Review) map[*review.Item][]string {
	items := make(map[*plan.Change]*review.Item, len(r.Items))
	for _, it := range r.Items {
		items[it.Change] = it
	}
	users := map[*review.Item][]string{}
	for _, own := range r.Items {
		if !t.Has(own.VM) {
			continue
		}
		seen := map[*review.Item]bool{}
		for queue := []*plan.Change{own.Change}; len(queue) > 0; queue = queue[1:] {
			if it := items[queue[0]]; it != nil && !seen[it] && (it.VM == own.VM || !t.Has(it.VM)) {
				seen[it] = true
				users[it] = append(users[it], own.VM)
				queue = append(queue, it.Needs...)
			}
		}
	}
	return users
}
