package api

import (
	"context"
	"net/netip"
	"strings"
)

// StaticAddresses returns the IPv4 addresses that cloud-init gives a VM, or Proxmox a container.
func (c *Client) StaticAddresses(ctx context.Context, r Ref) ([]netip.Addr, error) {
	config, err := c.Config(ctx, r)
	var addresses []netip.Addr
	for key := range config {
		if !strings.HasPrefix(key, "ipconfig") && !strings.HasPrefix(key, "net") {
			continue
		}
		if prefix, err := netip.ParsePrefix(config.Part(key, "ip")); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses, err
}
