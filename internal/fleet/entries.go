package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plain"
)

// Entry is what the guards read of one entry of var.vms. A field that is
// missing, null or unknown is zero.
type Entry struct {
	Server string
	Bridge string
	VLAN   int
	VMID   int
	Network
}

// Entries are the entries of var.vms, by VM name.
type Entries map[string]Entry

// ReadEntries reads the value of var.vms, which may be marked or partly
// unknown. A value of another shape has no entries. place says where the user
// wrote an entry; it is called only when there is a fault to tell.
func ReadEntries(vms cty.Value, place func(vm string) fault.Place) Entries {
	entries := Entries{}
	for name, v := range fields(vms) {
		attrs := fields(v)
		if attrs == nil {
			continue
		}
		e := Entry{Server: text(attrs["server"]), Bridge: text(attrs["bridge"])}
		e.VLAN, _ = strconv.Atoi(text(attrs["vlan_id"]))
		e.VMID, _ = strconv.Atoi(text(attrs["vm_id"]))
		e.Network = Network{
			Address:   text(attrs["ipv4_address"]),
			Gateway:   text(attrs["ipv4_gateway"]),
			DNS:       texts(attrs["dns_servers"]),
			Sensitive: vms.IsMarked() || v.IsMarked(),
			Place:     func() fault.Place { return place(name) },
		}
		for _, field := range []string{"server", "vm_id", "ipv4_address", "ipv4_gateway", "dns_servers"} {
			if value, ok := attrs[field]; ok && value.ContainsMarked() {
				e.Sensitive = true
			}
		}
		entries[name] = e
	}
	return entries
}

// Networks returns each entry's network, for CheckNetwork.
func (e Entries) Networks() map[string]Network {
	out := make(map[string]Network, len(e))
	for name, entry := range e {
		out[name] = entry.Network
	}
	return out
}

// locate returns copies of the faults. Each that is about a VM, and has no place, gets that of the VM's entry.
func (e Entries) locate(faults fault.List) fault.List {
	var located fault.List
	for _, f := range faults {
		placed := *f
		if f.Place == (fault.Place{}) {
			placed.Place = e[f.VM].place()
		}
		located = append(located, &placed)
	}
	return located
}

// PinnedIDs returns, in order, every VMID that an entry asks for. A VMID that
// we choose must avoid them all, since two servers may be one cluster.
func (e Entries) PinnedIDs() []int {
	ids := map[int]bool{}
	for _, entry := range e {
		if entry.VMID > 0 {
			ids[entry.VMID] = true
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// fields returns the elements of a known map or object, or nil for anything else.
func fields(v cty.Value) map[string]cty.Value {
	if v == cty.NilVal {
		return nil
	}
	v, _ = v.Unmark()
	if !v.IsKnown() || v.IsNull() || (!v.Type().IsObjectType() && !v.Type().IsMapType()) {
		return nil
	}
	return v.AsValueMap()
}

// revealed returns v as a plain value with its marks taken off.
func revealed(v cty.Value) any {
	if v == cty.NilVal || !v.IsWhollyKnown() {
		return nil
	}
	v, _ = v.UnmarkDeep()
	return plain.Value(v)
}

// text returns a string or a whole number as text, and anything else as "".
func text(v cty.Value) string {
	switch p := revealed(v).(type) {
	case string, int64:
		return fmt.Sprint(p)
	}
	return ""
}

// texts returns the strings of a list, or a lone string as a list of one.
func texts(v cty.Value) []string {
	list, ok := revealed(v).([]any)
	if !ok {
		list = []any{revealed(v)}
	}
	var out []string
	for _, element := range list {
		if s, ok := element.(string); ok {
			out = append(out, s)
		}
	}
	return out
}

// addresses returns the address of each entry, as it is written.
func (e Entries) addresses() []string {
	var all []string
	for _, entry := range e {
		all = append(all, entry.Address)
	}
	return all
}
