package guest

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// cardSlots bounds the list of network devices. Proxmox has no slot beyond it.
const cardSlots = 32

// Slots returns the entries of a map by their keys, as in scsi0.
func (v Value) Slots() map[string]Value {
	slots := map[string]Value{}
	if t := v.Cty().Type(); v.Set() && (t.IsMapType() || t.IsObjectType()) {
		for key, entry := range v.cty.Elements() {
			slots[key.AsString()] = Of(entry)
		}
	}
	return slots
}

// asClassic returns a value of one of the keyed types under the names that a VM of the classic type has for
// the same things, so that one reader and one set of checks serve all. Its CD drives are left out: it may have several.
func asClassic(typ string, v Value) Value {
	if !v.Set() {
		return v
	}
	vm := renamed(v, "name", "node_name", "tags", "template", "vm_id=id",
		"purge_on_destroy", "delete_unreferenced_disks_on_destroy")
	vm["started"] = cty.False // only Proxmox knows whether one of the bare type runs
	if IsCloned(typ) {
		vm["started"] = v.Get("started").Cty()
	}
	vm["pool_id"] = v.Get("clone", "pool_id").Cty()
	vm["clone"] = asBlock(v.Get("clone"),
		"vm_id=source_vm_id", "node_name=source_node_name", "datastore_id=target_datastore", "full", "snapshot_name")
	vm["cpu"] = asBlock(v.Get("cpu"), "cores", "sockets", "numa", "affinity", "architecture", "hotplugged=vcpus")
	vm["memory"] = asBlock(v.Get("memory"), "dedicated=size", "floating=balloon", "hugepages", "keep_hugepages")
	vm["disk"] = classicDisks(v.Get("disk"))
	vm["network_device"] = classicCards(v.Get("network"))
	return Of(cty.ObjectVal(vm))
}

// renamed returns some of an object's attributes. Each name is NEW=OLD, or one that stays.
func renamed(v Value, names ...string) map[string]cty.Value {
	attributes := map[string]cty.Value{}
	for _, name := range names {
		to, from, differs := strings.Cut(name, "=")
		if !differs {
			from = to
		}
		attributes[to] = v.Get(from).Cty()
	}
	return attributes
}

func asBlock(v Value, names ...string) cty.Value {
	if !v.Set() {
		return v.Cty()
	}
	return cty.TupleVal([]cty.Value{cty.ObjectVal(renamed(v, names...))})
}

func classicDisks(v Value) cty.Value {
	var disks []cty.Value
	slots := v.Slots()
	for _, slot := range slices.Sorted(maps.Keys(slots)) {
		disk := renamed(slots[slot], "datastore_id", "size=size_gb", "aio", "cache", "import_from")
		disk["interface"] = cty.StringVal(slot)
		if store, volume, named := strings.Cut(slots[slot].Get("file").Text(), ":"); named {
			disk["datastore_id"], disk["path_in_datastore"] = cty.StringVal(store), cty.StringVal(volume)
		}
		disks = append(disks, cty.ObjectVal(disk))
	}
	return cty.TupleVal(disks)
}

// classicCards lists the network devices by number, with a disabled one wherever the value names none.
func classicCards(v Value) cty.Value {
	var cards []cty.Value
	for slot, entry := range v.Slots() {
		n, _ := strconv.Atoi(strings.TrimPrefix(slot, "net"))
		if n < 0 || n >= cardSlots {
			continue
		}
		for len(cards) <= n {
			cards = append(cards, cty.ObjectVal(map[string]cty.Value{"enabled": cty.False}))
		}
		card := renamed(entry, "bridge", "vlan_id=tag", "mac_address", "mtu", "model")
		if card["model"].IsNull() {
			card["model"] = cty.StringVal("virtio")
		}
		cards[n] = cty.ObjectVal(card)
	}
	return cty.TupleVal(cards)
}
