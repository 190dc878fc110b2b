package proxmox

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
)

var (
	addressShape = eval.Shape{"address": nil, "gateway": nil}
	cardShape    = eval.Shape{
		"name": nil, "bridge": nil, "vlan_id": nil, "mac_address": nil, "enabled": nil, "disconnected": nil,
	}
	// classicClaims and keyedClaims are the arguments by which a guest takes a VMID and a place on the network.
	classicClaims = eval.Shape{
		"vm_id": nil, "template": nil, "clone": {"vm_id": nil},
		"network_device": cardShape, "network_interface": cardShape,
		"initialization": {
			"hostname": nil, "dns": {"servers": nil, "server": nil},
			"ip_config": {"ipv4": addressShape, "ipv6": addressShape},
		},
	}
	keyedClaims = eval.Shape{"id": nil, "template": nil, "clone": nil, "network": nil}
)

// claimsShape returns the arguments that say what a guest of a type takes for itself.
func claimsShape(typ string) eval.Shape {
	if guest.IsKeyed(typ) {
		return keyedClaims
	}
	return classicClaims
}

// ignoresSetting reports whether ignore_changes keeps a part of initialization from reaching a guest that exists.
func ignoresSetting(block *config.Resource, name string) bool {
	setting := cty.GetAttrPath("initialization").IndexInt(0).GetAttr(name)
	return block.IgnoreAll || slices.ContainsFunc(block.Ignore, func(ignored cty.Path) bool {
		return setting.HasPrefix(ignored) || ignored.HasPrefix(setting)
	})
}

// pinnedVMIDs returns every VMID that the configuration asks for, as far as the state lets that be told.
func pinnedVMIDs(instances []*eval.Instance) []int {
	var vmids []int
	for _, i := range instances {
		g := guest.Sketched(i.Addr.Resource.Type, i.Sketch(eval.Shape{"vm_id": nil, "id": nil}))
		if g.VMID != 0 {
			vmids = append(vmids, g.VMID)
		}
	}
	return vmids
}
