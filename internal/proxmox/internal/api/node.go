package api

import (
	"context"
	"net/url"
)

// Node is a member of the cluster. Its numbers are 0 unless the caller has Sys.Audit on it.
type Node struct {
	Name       string `json:"node"`
	Status     string `json:"status"` // online, offline or unknown
	CPUs       Int    `json:"maxcpu"`
	Memory     Int    `json:"maxmem"` // in bytes
	MemoryUsed Int    `json:"mem"`
}

// Interface is a network interface of a node, or a VNet that the node has.
type Interface struct {
	Name      string  `json:"iface"`
	Type      string  `json:"type"` // as in bridge, OVSBridge, vnet or eth
	Active    Int     `json:"active"`
	MTU       Int     `json:"mtu"`             // 0 unless it is set
	Ports     *string `json:"bridge_ports"`    // of a Linux bridge
	RawDevice string  `json:"vlan-raw-device"` // of a VLAN
	VLANAware Int     `json:"bridge_vlan_aware"`
	VLANs     Text    `json:"bridge_vids"` // that a VLAN-aware bridge carries, as in 2-100 200
	VNetVLANs *Int    `json:"vlanaware"`   // whether a VNet takes tags; older releases do not say
	CIDR      string  `json:"cidr"`        // the node's own IPv4 address on it, as in 192.0.2.2/24
	Gateway   string  `json:"gateway"`
}

// Nodes lists the cluster's members.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	return get[[]Node](ctx, c, "/nodes", nil)
}

// Bridges lists the bridges and VNets of a node that the caller may see.
func (c *Client) Bridges(ctx context.Context, node string) ([]Interface, error) {
	return get[[]Interface](ctx, c, nodePath(node)+"/network", url.Values{"type": {"any_bridge"}})
}

// Interfaces lists a node's own interfaces. Only the bridges among them take a privilege to see.
func (c *Client) Interfaces(ctx context.Context, node string) ([]Interface, error) {
	return get[[]Interface](ctx, c, nodePath(node)+"/network", nil)
}
