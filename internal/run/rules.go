package run

import (
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/review"
)

// guestName returns what a rule calls an item's guest. One that is aimed at by its address may have no host,
// and a rule about its name must hold all the same.
func guestName(it *review.Item) string {
	if it.VM != "" || !proxmox.IsAnyGuest(it.Addr.Resource) {
		return it.VM
	}
	for _, value := range []cty.Value{it.Before, it.Stored, it.After} {
		if value != cty.NilVal && !value.IsNull() {
			return proxmox.NamingOf(it.Addr.Resource, value).Name
		}
	}
	return ""
}
