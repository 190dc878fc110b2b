package proxmox

import (
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
)

var (
	firewallsGuest = eval.Shape{"vm_id": nil, "container_id": nil}
	// attachments are the arguments by which a resource names the guest that Proxmox keeps it with.
	attachments = map[string]eval.Shape{
		"haresource": {"resource_id": nil}, "replication": {"id": nil}, "pool_membership": {"vm_id": nil},
		"firewall_rules": firewallsGuest, "firewall_options": firewallsGuest,
		"firewall_alias": firewallsGuest, "firewall_ipset": firewallsGuest,
	}
	// settings are how the names of the types begin that set up a cluster or a node.
	settings = []string{
		"acme_", "apt_", "ceph_", "certificate", "cluster_options", "dns", "firewall_options", "firewall_rules",
		"hardware_mapping_", "hosts", "metrics_server", "network_", "node_", "realm_", "sdn_", "storage_", "time",
	}
	// lists are the arguments by which a resource of the cluster names the guests that it is for.
	lists = map[string]string{"harule": "resources", "backup_job": "vmid"}
)

// kind returns the name of one of the provider's types without its prefix, and "" for any other type.
func kind(r addr.Resource) string {
	if !guest.IsOwn(r) {
		return ""
	}
	return strings.TrimPrefix(strings.TrimPrefix(r.Type, "proxmox_"), "virtual_environment_")
}

// InProxmox reports whether r is of one of the provider's managed types.
func InProxmox(r addr.Resource) bool { return kind(r) != "" }

// AttachmentShape returns the arguments that AttachedTo reads, or nil for a type that is never a part of a guest.
func AttachmentShape(r addr.Resource) eval.Shape { return attachments[kind(r)] }

// AttachedTo tells whether a resource is a part of one guest, as its HA entry or its firewall is, and of which.
// It reads a stored value, or arguments in the types that they were written in. vmid is 0 if it is not known.
func AttachedTo(r addr.Resource, v cty.Value) (vmid int, attached bool) {
	v, _ = v.UnmarkDeep()
	for name := range AttachmentShape(r) {
		argument := guest.Of(v).Get(name)
		if argument.Unknown() {
			return 0, true
		}
		if text, err := convert.Convert(argument.Cty(), cty.String); err == nil {
			// As in 100, vm:100, or a replication job's 100-0.
			id := guest.Of(text).Text()
			id, _, _ = strings.Cut(id[strings.LastIndexByte(id, ':')+1:], "-")
			if vmid, _ = strconv.Atoi(id); vmid > 0 {
				return vmid, true
			}
		}
	}
	return 0, false
}

// ScopeShape returns the arguments that IsClusterWide reads.
func ScopeShape(r addr.Resource) eval.Shape {
	if list := lists[kind(r)]; list != "" {
		return eval.Shape{list: nil}
	}
	return AttachmentShape(r)
}

// IsClusterWide reports whether a resource governs more than one guest, even if it refers to just one.
func IsClusterWide(r addr.Resource, v cty.Value) bool {
	name := kind(r)
	if _, attached := AttachedTo(r, v); attached || name == "" {
		return false
	}
	if list := lists[name]; list != "" {
		v, _ = v.UnmarkDeep()
		return len(guest.Of(v).Get(list).List()) != 1
	}
	begins := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return name == "cluster_firewall" || name == "pool" || slices.ContainsFunc(settings, begins)
}

// VMIDShape returns the argument that VMIDOf reads.
func VMIDShape(r addr.Resource) eval.Shape {
	if guest.IsKeyed(r.Type) {
		return eval.Shape{"id": nil}
	}
	return eval.Shape{"vm_id": nil}
}

// VMIDOf returns the VMID in a guest's stored value or in its arguments, or 0.
func VMIDOf(r addr.Resource, v cty.Value) int {
	v, _ = v.UnmarkDeep()
	return guest.Sketched(r.Type, v).VMID
}
