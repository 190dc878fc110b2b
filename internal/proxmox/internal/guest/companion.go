package guest

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
)

// IsHAEntry reports whether r is a managed entry of the HA manager.
func IsHAEntry(r addr.Resource) bool { return IsOwn(r) && strings.HasSuffix(r.Type, "_haresource") }

// IsOwn reports whether r is of one of the provider's managed types.
func IsOwn(r addr.Resource) bool {
	return r.Mode == addr.Managed && strings.HasPrefix(r.Type, "proxmox_")
}

// Bearer returns the VMID of the guest with which Proxmox keeps, and deletes, what a value describes:
// an HA entry, a part of its firewall, or its place in a pool. It returns 0 for anything else.
func Bearer(r addr.Resource, v cty.Value) int {
	value := Of(v)
	switch {
	case IsHAEntry(r):
		id := value.Get("resource_id").Text()
		vmid, _ := strconv.Atoi(id[strings.LastIndexByte(id, ':')+1:])
		return vmid
	case IsOwn(r) && (strings.Contains(r.Type, "_firewall_") || strings.HasSuffix(r.Type, "_pool_membership")):
		return cmp.Or(value.Get("vm_id").Int(), value.Get("container_id").Int())
	}
	return 0
}
