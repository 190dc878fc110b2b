package run

import (
	"cmp"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/review"
)

// guestNames returns what a rule calls an item's guest and, if the item renames it, what it was called.
// One that is aimed at by its address may have no host, and a rule about its name must hold all the same.
func guestNames(it *review.Item) (name, old string) {
	if !proxmox.IsAnyGuest(it.Addr.Resource) {
		return it.VM, ""
	}
	nameIn := func(value cty.Value) string {
		if value == cty.NilVal || value.IsNull() {
			return ""
		}
		return strings.ToLower(proxmox.NamingOf(it.Addr.Resource, value).Name)
	}
	stored, planned := nameIn(it.Stored), nameIn(it.After)
	name = cmp.Or(it.VM, planned, stored, nameIn(it.Before))
	// A host whose name is not its guest's keeps it through a rename.
	if strings.EqualFold(name, planned) && stored != planned {
		old = stored
	}
	return name, old
}
