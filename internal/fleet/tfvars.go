package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// clash is something that only one entry may have.
type clash struct {
	server, bridge string
	vlan           int
	kind, value    string
}

// Duplicates finds entries with one static address on the same server, bridge
// and VLAN, or with one VMID on a server. It refuses if r creates or
// readdresses one of them, and otherwise warns.
func (e Entries) Duplicates(r *review.Review) Verdict {
	var order []clash
	holders := map[clash][]string{}
	note := func(k clash, name string) {
		holders[k] = append(holders[k], name)
		if len(holders[k]) == 2 {
			order = append(order, k)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e)) {
		entry := e[name]
		if k, ok := entry.address(); ok {
			note(k, name)
		}
		if entry.VMID > 0 {
			note(clash{server: entry.Server, kind: "VMID", value: strconv.Itoa(entry.VMID)}, name)
		}
	}
	var v Verdict
	if len(order) == 0 {
		return v
	}
	entering := vmsWhere(r, entersNetwork)
	for _, k := range order {
		names := holders[k]
		culprit := slices.IndexFunc(names, func(name string) bool { return entering[name] })
		v.file(e.duplicate(k, names, names[max(culprit, 0)]), culprit >= 0)
	}
	return v
}

func (e Entries) duplicate(k clash, names []string, culprit string) *fault.Fault {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
		k.value = e[name].show(k.value)
	}
	where, field := "server", "vm_id"
	if k.kind == "address" {
		where, field = "server, bridge and VLAN", "ipv4_address"
	}
	f := fault.New(fault.Guard, "Two entries have one "+k.kind,
		"%s have the %s %s on the same %s.", and(quoted), k.kind, k.value, where).
		In(e[culprit].place()).Then("Give each its own %s.", field)
	f.VM = culprit
	return f
}

// Twins refuses to give a VM the address of a guest that keeps it though its
// entry is gone. That is what renaming a key looks like.
func (e Entries) Twins(r *review.Review) (v Verdict) {
	if len(r.Occupants) == 0 {
		return v
	}
	holders := map[clash][]review.Occupant{} // on any server
	for _, o := range r.Occupants {
		entry := Entry{Bridge: o.Bridge, VLAN: o.VLAN, Network: Network{Address: o.Address}}
		if k, ok := entry.address(); ok {
			holders[k] = append(holders[k], o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(vmsWhere(r, entersNetwork))) {
		k, _ := e[name].address()
		k.server = ""
		for _, o := range holders[k] {
			if o.AnyServer || o.Server == e[name].Server {
				v.Refusals.Add(e.twin(name, k.value, o))
			}
		}
	}
	return v
}

func (e Entries) twin(name, address string, o review.Occupant) *fault.Fault {
	f := fault.New(fault.Guard, "Address is taken",
		"VM %q would get the address %s of %q, whose entry has left the tfvars while its VM runs on.",
		name, e[name].show(address), o.VM).In(e[name].place())
	f.VM = name
	if o.Unsettled {
		return f.Then("The create of %[1]s was never settled. Put its entry back and run for it once. "+
			"If it was only renamed, then run `fleet-vms state mv %[1]s %[2]s`.", o.VM, name)
	}
	return f.Then("If the entry was only renamed, first run `fleet-vms state mv %[1]s %[2]s`. "+
		"Otherwise give it another address, or remove %[1]s first.", o.VM, name)
}

// address returns the entry's static address on its network, if it has one.
func (e Entry) address() (clash, bool) {
	bare, _, _ := strings.Cut(e.Address, "/")
	a, ok := parseAddress(bare)
	return clash{e.Server, e.Bridge, e.VLAN, "address", a.String()}, ok
}

// vmsWhere returns the VMs that have a change for which test holds.
func vmsWhere(r *review.Review, test func(*review.Item) bool) map[string]bool {
	vms := map[string]bool{}
	for _, it := range r.Items {
		if it.VM != "" && test(it) {
			vms[it.VM] = true
		}
	}
	return vms
}

// entersNetwork reports whether an item makes a guest, or gives it another address, bridge or VLAN.
func entersNetwork(it *review.Item) bool {
	if it.Action == plan.Update {
		names := []string{"address", "bridge", "vlan_id"}
		return it.Guest && !slices.Equal(valuesNamed(it.Before, names...), valuesNamed(it.After, names...))
	}
	return it.Guest && (it.Action == plan.Create || it.Action == plan.Replace)
}

// valuesNamed lists a guest's attributes, at any depth, that have one of these names and are set.
func valuesNamed(guest cty.Value, names ...string) []string {
	if guest == cty.NilVal {
		return nil
	}
	var out []string
	for path, v := range cty.DeepValues(guest) {
		if len(path) == 0 {
			continue
		}
		name, _ := plain.StepName(path[len(path)-1])
		if !slices.Contains(names, name) {
			continue
		}
		// Providers store 0 or "" for what the configuration leaves null.
		if s := text(v); s != "" && s != "0" {
			out = append(out, name+"="+s)
		}
	}
	return out
}

// Field is a field in a variable's value that the variable's type does not
// declare. OpenTofu drops such a field in silence.
type Field struct {
	Variable string
	Path     cty.Path // from the variable to the field
	Place    fault.Place
	Nearest  string // the declared name that was most likely meant, or ""
}

// Undeclared refuses each field that belongs to a VM which r changes, or to
// that VM's server, and warns of the rest.
func (e Entries) Undeclared(fields []Field, r *review.Review) Verdict {
	changed := vmsWhere(r, func(it *review.Item) bool {
		return it.Action == plan.Create || it.Action == plan.Update || it.Action == plan.Replace
	})
	servers := map[string]bool{}
	for vm := range changed {
		servers[e[vm].Server] = true
	}
	var v Verdict
	for _, field := range fields {
		if len(field.Path) == 0 {
			continue
		}
		owner, _ := plain.StepName(field.Path[0])
		name, _ := plain.StepName(field.Path[len(field.Path)-1])
		f := fault.New(fault.Guard, "Unknown field",
			"The type of variable %q has no field %q, so %s would be ignored and any default used instead.",
			field.Variable, name, change.Format(append(cty.GetAttrPath(field.Variable), field.Path...))).In(field.Place)
		f.Next = "Remove it, or declare it in the variable's type."
		if field.Nearest != "" {
			f.Next = fmt.Sprintf("Did you mean %q? Correct it or remove it.", field.Nearest)
		}
		if field.Variable == "servers" {
			v.file(f, servers[owner])
			continue
		}
		if _, isEntry := e[owner]; isEntry || changed[owner] {
			f.VM = owner
		}
		v.file(f, changed[owner])
	}
	return v
}
