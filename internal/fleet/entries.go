package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plain"
)

// Entry is one entry of var.vms. No guard goes by it: it gives a fault its place and its words, and says
// where a closer look is worth its time. A field that is missing, null or unknown is zero.
type Entry struct {
	Server  string
	VMID    int
	Address string // in CIDR form, or "dhcp"
	Gateway string
	DNS     []string
	// Described means that the configuration has the starter's interface, with this VM's address in its entry.
	// Plays for such a fleet take the inventory's defaults for the network, so those must agree too.
	Described bool
	Place     func() fault.Place // may be nil
}

func (e Entry) place() fault.Place {
	if e.Place == nil {
		return fault.Place{}
	}
	return e.Place()
}

// Entries are the entries of var.vms, by VM name. They are nil if the configuration has no such variable.
type Entries map[string]Entry

// ReadEntries reads the value of var.vms, which may be marked or partly unknown. A value of another shape
// has no entries. hasOutput says that the configuration has the output vms too. place says where the user
// wrote an entry; it is called only when there is a fault to tell.
func ReadEntries(vms cty.Value, hasOutput bool, place func(vm string) fault.Place) Entries {
	entries := Entries{}
	for name, v := range fields(vms) {
		attrs := fields(v)
		if attrs == nil {
			continue
		}
		e := Entry{
			Server: text(attrs["server"]), Address: text(attrs["ipv4_address"]), Gateway: text(attrs["ipv4_gateway"]),
			DNS: texts(attrs["dns_servers"]), Place: func() fault.Place { return place(name) },
		}
		e.VMID, _ = strconv.Atoi(text(attrs["vm_id"]))
		e.Described = hasOutput && e.Address != ""
		entries[name] = e
	}
	return entries
}

// tokens returns the address and the VMID that an entry asks for, by the name of their field.
func (e Entry) tokens() map[token]string {
	tokens := map[token]string{}
	if ip, static := staticAddress(e.Address); static {
		tokens[token{addressClaim, ip.String()}] = "ipv4_address"
	}
	if e.VMID > 0 {
		tokens[token{vmidClaim, strconv.Itoa(e.VMID)}] = "vm_id"
	}
	return tokens
}

// MayClash reports whether two entries have one address or one VMID, on whichever network.
func (e Entries) MayClash() bool {
	seen := map[token]bool{}
	for _, entry := range e {
		for t := range entry.tokens() {
			if seen[t] {
				return true
			}
			seen[t] = true
		}
	}
	return false
}

// fieldOf returns the field in which the entries of all these guests ask for t, or "".
func (e Entries) fieldOf(t token, members ...*review.Member) (field string) {
	for _, m := range members {
		if field = e[m.VM].tokens()[t]; field == "" {
			break
		}
	}
	return field
}

// placeOf returns where a guest's entry was written, or else its block.
func (e Entries) placeOf(m *review.Member) fault.Place { return cmp.Or(e[m.VM].place(), m.Place) }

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
