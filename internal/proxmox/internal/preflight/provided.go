package preflight

import (
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// supply is a kind of thing that a guest needs, and that the same plan may make or change first.
type supply int

const (
	fileInStore supply = iota // by the store's name
	bridge
	store
	pool
	source // a guest to clone, by its VMID
)

// makers tells, by a part of a resource type's name, what it supplies and which attribute names that.
// With no attribute it may supply any.
var makers = []struct {
	typePart  string
	supplies  supply
	attribute string
}{
	{"_file$", fileInStore, "datastore_id"},
	{"_oci_image$", fileInStore, "datastore_id"},
	{"_bridge$", bridge, "name"},
	{"_sdn_", bridge, ""},
	{"_storage_", store, "id"},
	{"_pool$", pool, "pool_id"},
	{"_vm$", source, "vm_id"},
	{"_container$", source, "vm_id"},
	{"_vm2$", source, "id"},
}

// provided is what a plan supplies itself, and so can't be looked for beforehand. The name "" stands for any.
type provided map[supply][]string

func providedBy(r *review.Review) provided {
	p := provided{}
	for _, it := range r.Items {
		typ := it.Addr.Resource.Type + "$"
		writes := it.Action == plan.Create || it.Action == plan.Replace || it.Action == plan.Update
		if it.Addr.Resource.Mode != addr.Managed || !writes || !strings.HasPrefix(typ, "proxmox_") {
			continue
		}
		for _, m := range makers {
			if !strings.Contains(typ, m.typePart) {
				continue
			}
			// A guest whose VMID is still to be chosen is nobody's source by a VMID that is known.
			if name := nameIn(guest.Of(it.After).Get(m.attribute)); name != "" || m.supplies != source {
				p[m.supplies] = append(p[m.supplies], name)
			}
		}
	}
	return p
}

func nameIn(v guest.Value) string {
	if v.Int() > 0 {
		return v.Cty().AsBigFloat().Text('f', 0)
	}
	return v.Text()
}

func (p provided) has(kind supply, name string) bool {
	return slices.Contains(p[kind], name) || slices.Contains(p[kind], "")
}
