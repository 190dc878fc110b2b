package preflight

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// supplyKind is a kind of thing that a guest needs, and that the same plan may make or change first.
type supplyKind int

const (
	fileInStore supplyKind = iota
	bridge
	vnet
	store
	pool
	source // a guest to clone, or whose volume to attach
)

// supply is one such thing. Where the plan provides it, a part that is "" stands for any.
// It has no server, since two provider blocks may lead to one cluster.
type supply struct {
	kind    supplyKind
	place   string       // a bridge's node, or a file's store
	content string       // a file's, as in iso
	name    string       // a guest's is its VMID
	by      *plan.Change // the change that makes it; nil where it is only wanted
}

func guestSupply(vmid int) supply { return supply{kind: source, name: strconv.Itoa(vmid)} }

func fileSupply(file volume) supply {
	content, name, _ := strings.Cut(file.name, "/")
	return supply{kind: fileInStore, place: file.store, content: content, name: name}
}

// covers compares two supplies of one kind.
func (have supply) covers(want supply) bool {
	fits := func(have, want string) bool { return have == "" || have == want }
	return fits(have.place, want.place) && fits(have.content, want.content) && fits(have.name, want.name)
}

// providedBy returns what a plan supplies itself, and so can't be looked for beforehand.
// It goes by kind, or each guest's bridge and stores would be held against every other guest.
func providedBy(r *review.Review) map[supplyKind][]supply {
	provided := map[supplyKind][]supply{}
	for _, it := range r.Items {
		writes := it.Action == plan.Create || it.Action == plan.Replace || it.Action == plan.Update
		if !writes {
			continue
		}
		made, ok := supplyOf(it.Change, it.After)
		if ok && (made.kind != source || it.Action != plan.Update || altersCopies(it.Change)) {
			made.by = it.Change
			provided[made.kind] = append(provided[made.kind], made)
		}
	}
	return provided
}

// supplyOf returns what an object is to a guest, going by one of its change's values.
func supplyOf(c *plan.Change, v cty.Value) (supply, bool) {
	value := guest.Of(v)
	text := func(names ...string) string { return value.Get(names...).Text() }
	is := func(suffix string) bool { return strings.HasSuffix(c.Addr.Resource.Type, suffix) }
	switch {
	case !guest.IsOwn(c.Addr.Resource):
	case is("_file"), is("_oci_image"):
		name := cmp.Or(text("file_name"), text("source_raw", "file_name"), text("source_file", "file_name"))
		return supply{kind: fileInStore, place: text("datastore_id"), content: text("content_type"), name: name}, true
	case is("_bridge"):
		return supply{kind: bridge, place: text("node_name"), name: text("name")}, true
	case is("_sdn_vnet"):
		return supply{kind: bridge, name: text("id")}, true
	case strings.Contains(c.Addr.Resource.Type, "_sdn_"): // a zone or an applier may bring any VNet to a node
		return supply{kind: vnet}, true
	case strings.Contains(c.Addr.Resource.Type, "_storage_"):
		return supply{kind: store, name: text("id")}, true
	case is("_pool"):
		return supply{kind: pool, name: text("pool_id")}, true
	case is("_vm"), is("_container"), is("_vm2"):
		// A guest whose VMID is still to be chosen is nobody's source by a VMID that is known.
		vmid := cmp.Or(value.Get("vm_id").Int(), value.Get("id").Int())
		return guestSupply(vmid), vmid > 0
	}
	return supply{}, false
}

// altersCopies reports whether an update changes what the checks of a clone would read of the guest.
func altersCopies(c *plan.Change) bool {
	read := []string{
		"template", "node_name", "disk", "mount_point", "cdrom", "cpu", "network_device", "network_interface",
	}
	return slices.ContainsFunc(read, func(name string) bool {
		return !guest.Of(c.Before).Get(name).Cty().RawEquals(guest.Of(c.After).Get(name).Cty())
	})
}

// awaits reports whether the plan itself provides something that the guest needs. Its check must then wait.
func (s *subject) awaits(want supply) bool {
	provided := false
	for _, have := range s.provided[want.kind] {
		if have.covers(want) {
			provided = true
			s.suppliers = append(s.suppliers, have.by)
		}
	}
	s.AwaitsSupply = s.AwaitsSupply || provided
	return provided
}
