package impact

import (
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
)

// difference is one attribute that changes, or one block that comes or goes.
type difference struct {
	names         []string // the attribute's path without its indexes
	label         string   // one word that tells the operator where it is
	slot          string   // the device that it lies in, such as scsi2 or net0
	block         bool
	before, after guest.Value
	way           way
}

func (d *difference) key() string   { return strings.Join(d.names, ".") }
func (d *difference) added() bool   { return d.block && d.before.Cty().IsNull() }
func (d *difference) removed() bool { return d.block && d.after.Cty().IsNull() }

func (d *difference) child(name string) *difference {
	return &difference{
		names: append(slices.Clip(d.names), name), label: strings.TrimPrefix(d.label+"."+name, "."), slot: d.slot,
		before: d.before.Get(name), after: d.after.Get(name),
	}
}

// differ compares two values of one resource type.
type differ struct {
	typ    string
	secret secrets
	found  []*difference
}

func differences(typ string, before, after cty.Value, secret secrets) []*difference {
	w := differ{typ: typ, secret: secret}
	w.object(&difference{before: guest.Of(before), after: guest.Of(after)})
	return w.found
}

func (w *differ) isGuest() bool { return tables[w.typ] != nil }

func (w *differ) ruled(d *difference) bool {
	_, ok := tables[w.typ][d.key()]
	return ok
}

func (w *differ) object(d *difference) {
	names := append(d.before.Names(), d.after.Names()...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		w.value(d.child(name))
	}
}

func (w *differ) value(d *difference) {
	before, after := d.before.Cty(), d.after.Cty()
	switch {
	case before.RawEquals(after), w.isGuest() && blank(d.before) && blank(d.after):
	case d.after.Unknown(), !w.ruled(d) && w.secret.covers(d.names): // the keys of a secret object are secret too
		w.found = append(w.found, d)
	case isBlocks(before) && isBlocks(after) && (d.before.Set() || d.after.Set()):
		w.blocks(d)
	case d.before.Set() && d.after.Set() && before.Type().IsObjectType() && after.Type().IsObjectType():
		w.object(d)
	default:
		if label, ok := labels[d.label]; ok && w.isGuest() {
			d.label = label
		}
		w.found = append(w.found, d)
	}
}

// isBlocks reports whether v can be read as a list of blocks, as an absent value can.
func isBlocks(v cty.Value) bool {
	t := v.Type()
	return t.IsListType() && t.ElementType().IsObjectType() || v.IsNull() && t == cty.DynamicPseudoType
}

// blank reports whether v is null or its type's zero, which the provider does not tell apart.
func blank(v guest.Value) bool {
	switch c := v.Cty(); {
	case !v.Set():
		return !v.Unknown()
	case c.Type().IsCollectionType():
		return c.LengthInt() == 0
	default:
		return c.RawEquals(cty.StringVal("")) || c.RawEquals(cty.False) || c.RawEquals(cty.Zero)
	}
}

func (w *differ) blocks(d *difference) {
	if w.typ == guest.VMType && d.key() == "disk" {
		w.disks(d)
		return
	}
	before, after := d.before.List(), d.after.List()
	count := max(len(before), len(after))
	for i := range count {
		one := &difference{names: d.names, label: d.label, slot: d.slot, before: nth(before, i), after: nth(after, i)}
		if prefix, ok := slots[d.key()]; ok && w.isGuest() {
			one.slot = prefix + strconv.Itoa(i)
			one.label = one.slot
		} else if count > 1 {
			one.label += "[" + strconv.Itoa(i) + "]"
		}
		w.block(one, one.label != d.label)
	}
}

func nth(list []guest.Value, i int) guest.Value {
	if i < 0 || i >= len(list) {
		return guest.Value{}
	}
	return list[i]
}

// disks pairs by interface, as Proxmox does, and not by position, as the plan does.
func (w *differ) disks(d *difference) {
	before, after := d.before.List(), d.after.List()
	iface := func(disk guest.Value) string { return disk.Get("interface").Text() }
	if slices.ContainsFunc(after, func(disk guest.Value) bool { return iface(disk) == "" }) {
		d.after = guest.Of(cty.DynamicVal)
		w.found = append(w.found, d)
		return
	}
	var seen []string
	for _, disk := range slices.Concat(before, after) {
		name := iface(disk)
		// The provider reads a disk that was detached by hand as a blank block.
		if name == "" || slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		at := func(v guest.Value) bool { return iface(v) == name }
		w.block(&difference{names: d.names, label: name, slot: name,
			before: nth(before, slices.IndexFunc(before, at)), after: nth(after, slices.IndexFunc(after, at))}, true)
	}
}

// block compares one pair of blocks. A device that comes or goes is told in
// one line, and any other block by its attributes, if it has some.
func (w *differ) block(d *difference, device bool) {
	start := len(w.found)
	w.object(d)
	if d.before.Set() && d.after.Set() {
		return
	}
	if device {
		inside := slices.DeleteFunc(w.found[start:], func(inner *difference) bool {
			return w.ruled(inner) || !w.isGuest()
		})
		w.found = w.found[:start+len(inside)]
	}
	if device || len(w.found) == start {
		d.block = true
		w.found = append(w.found, d)
	}
}
