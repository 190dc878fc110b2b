package impact

import (
	"maps"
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

	at func(guest.Value) guest.Value // finds the same place in another value of the resource, such as the stored one
}

func (d *difference) key() string   { return strings.Join(d.names, ".") }
func (d *difference) added() bool   { return d.block && d.before.Cty().IsNull() }
func (d *difference) removed() bool { return d.block && d.after.Cty().IsNull() }

func (d *difference) child(name string) *difference {
	return &difference{
		names: append(slices.Clip(d.names), name), label: strings.TrimPrefix(d.label+"."+name, "."), slot: d.slot,
		before: d.before.Get(name), after: d.after.Get(name),
		at: func(root guest.Value) guest.Value { return d.at(root).Get(name) },
	}
}

// element returns the difference of the one block of d that pick finds.
func (d *difference) element(label, slot string, pick func(guest.Value) guest.Value) *difference {
	return &difference{
		names: d.names, label: label, slot: slot, before: pick(d.before), after: pick(d.after),
		at: func(root guest.Value) guest.Value { return pick(d.at(root)) },
	}
}

// differ compares two values of one resource type.
type differ struct {
	typ    string
	secret secrets
	whole  bool // the object itself comes or goes
	found  []*difference
}

func differences(typ string, before, after cty.Value, secret secrets) []*difference {
	root := &difference{before: guest.Of(before), after: guest.Of(after)}
	root.at = func(v guest.Value) guest.Value { return v }
	w := differ{typ: typ, secret: secret, whole: !root.before.Set() || !root.after.Set()}
	w.object(root)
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
	case before.RawEquals(after), (w.isGuest() || w.whole) && blank(d.before) && blank(d.after):
	case d.after.Unknown(), !w.ruled(d) && w.secret.covers(d.names): // the keys of a secret object are secret too
		w.found = append(w.found, d)
	case isBlocks(before) && isBlocks(after) && (d.before.Set() || d.after.Set()):
		w.blocks(d)
	case isNamedBlocks(before) && isNamedBlocks(after) && !w.isGuest():
		w.namedBlocks(d)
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

// isNamedBlocks is isBlocks for a map of blocks.
func isNamedBlocks(v cty.Value) bool {
	t := v.Type()
	return t.IsMapType() && t.ElementType().IsObjectType() || v.IsNull() && t == cty.DynamicPseudoType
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
	prefix, slotted := slots[d.key()]
	slotted = slotted && w.isGuest()
	if slotted && (prefix == "hostpci" || prefix == "numa") && pairsByDevice(d) {
		w.paired(d, "device")
		return
	}
	count := max(len(d.before.List()), len(d.after.List()))
	for i := range count {
		label, slot := d.label, d.slot
		if slotted {
			slot = prefix + strconv.Itoa(i)
			label = slot
		} else if count > 1 {
			label += "[" + strconv.Itoa(i) + "]"
		}
		one := d.element(label, slot, func(list guest.Value) guest.Value {
			block := nth(list.List(), i)
			if slotted && prefix == "net" && isGap(block) {
				return guest.Value{}
			}
			return block
		})
		if one.before.Set() || one.after.Set() || one.after.Unknown() {
			w.block(one, label != d.label)
		}
	}
}

// isGap reports whether a block only holds the place of a network card that Proxmox lacks.
func isGap(block guest.Value) bool {
	return block.Set() && blank(block.Get("bridge")) && blank(block.Get("model")) && blank(block.Get("mac_address"))
}

func nth(list []guest.Value, i int) guest.Value {
	if i < 0 || i >= len(list) {
		return guest.Value{}
	}
	return list[i]
}

// slotsOf returns what each block of a list has in the attribute that names its slot.
func slotsOf(list guest.Value, attribute string) []string {
	var names []string
	for _, block := range list.List() {
		names = append(names, block.Get(attribute).Text())
	}
	return names
}

// pairsByDevice reports whether blocks that name their own slot can be compared by it.
// A new order alone can't: the provider restarts the VM for it, so it must stay a difference.
func pairsByDevice(d *difference) bool {
	before, after := slotsOf(d.before, "device"), slotsOf(d.after, "device")
	set := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	named := !slices.Contains(slices.Concat(before, after), "") && len(set(after)) == len(after)
	return named && (slices.Equal(before, after) || !slices.Equal(set(before), set(after)))
}

// disks pairs by interface, as Proxmox does, and not by position, as the plan does.
func (w *differ) disks(d *difference) {
	if slices.Contains(slotsOf(d.after, "interface"), "") {
		d.after = guest.Of(cty.DynamicVal)
		w.found = append(w.found, d)
		return
	}
	w.paired(d, "interface")
}

// paired compares the blocks that have the same slot in this attribute.
func (w *differ) paired(d *difference, attribute string) {
	var seen []string
	for _, name := range slices.Concat(slotsOf(d.before, attribute), slotsOf(d.after, attribute)) {
		// The provider reads a disk that was detached by hand as a blank block.
		if name == "" || slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		w.block(d.element(name, name, func(list guest.Value) guest.Value {
			return nth(list.List(), slices.Index(slotsOf(list, attribute), name))
		}), true)
	}
}

// namedBlocks compares two maps of blocks by key, so that a device that leaves one is told by itself.
func (w *differ) namedBlocks(d *difference) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(members(d.before))), maps.Keys(members(d.after)))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		one := d.element(d.label+"."+key, d.slot, func(all guest.Value) guest.Value {
			return guest.Of(members(all)[key])
		})
		one.names = append(slices.Clip(d.names), key)
		if w.secret.covers(one.names) && !one.before.Cty().RawEquals(one.after.Cty()) {
			w.found = append(w.found, one)
		} else {
			w.block(one, true)
		}
	}
}

func members(v guest.Value) map[string]cty.Value {
	if !v.Set() || !v.Cty().Type().IsMapType() {
		return nil
	}
	return v.Cty().AsValueMap()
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
