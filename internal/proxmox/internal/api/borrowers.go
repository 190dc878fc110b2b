package api

import (
	"context"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

const parallelConfigs = 8

// Borrowers returns the other guests that have a guest's volumes attached, by volume. Proxmox keeps no account of
// that, and lets two guests write to one volume. A guest that the token or its node does not show is missed.
func (c *Client) Borrowers(ctx context.Context, owner int) (map[string]Listed, error) {
	guests, err := c.Resources(ctx)
	found := map[string]Listed{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelConfigs)
	for _, g := range guests {
		if int(g.VMID) == owner || g.Status == "unknown" {
			continue
		}
		group.Go(func() error {
			config, _ := c.Config(ctx, g.Ref())
			mu.Lock()
			defer mu.Unlock()
			for key := range config {
				if config.HasDisk(key) && !strings.HasPrefix(key, "unused") {
					found[config.Volume(key)] = g
				}
			}
			return nil
		})
	}
	_ = group.Wait() // no read fails it
	return found, err
}
