package proxmox

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// readInherited asks Proxmox for the network of each card that a clone does not declare, if another guest has
// that card's address. A card whose network can't be read stays Unsure.
func (c *census) readInherited(ctx context.Context) {
	holders := map[string]map[*review.Member]bool{}
	c.eachCard(func(m *review.Member, claims *review.Claims, slot int) {
		for _, address := range staticOn(claims.Cards[slot]) {
			if holders[address] == nil {
				holders[address] = map[*review.Member]bool{}
			}
			holders[address][m] = true
		}
	})
	type origin struct {
		provider addr.ProviderConfig
		vmid     int
	}
	configs := map[origin]api.Config{}
	c.eachCard(func(m *review.Member, claims *review.Claims, slot int) {
		card := &claims.Cards[slot]
		isShared := func(address string) bool { return len(holders[address]) > 1 }
		from := origin{c.providers[m], c.origins[claims]}
		if card.Source == "" || from.vmid == 0 || !slices.ContainsFunc(staticOn(*card), isShared) {
			return
		}
		if _, asked := configs[from]; !asked {
			configs[from] = c.configOf(ctx, from.provider, from.vmid)
		}
		key := "net" + strconv.Itoa(slot)
		if bridge := configs[from].Part(key, "bridge"); bridge != "" {
			vlan, _ := strconv.Atoi(configs[from].Part(key, "tag"))
			card.Segment = review.Segment{Bridge: bridge, VLAN: vlan}
		}
	})
}

func (c *census) eachCard(visit func(m *review.Member, claims *review.Claims, slot int)) {
	for _, m := range c.members {
		for _, claims := range []*review.Claims{m.Wants, m.Has} {
			if claims == nil {
				continue
			}
			for slot := range claims.Cards {
				visit(m, claims, slot)
			}
		}
	}
}

func staticOn(card review.Card) []string {
	var all []string
	for _, written := range []string{card.IPv4.Address, card.IPv6.Address} {
		if address, _, static := strings.Cut(written, "/"); static {
			all = append(all, strings.ToLower(address))
		}
	}
	return all
}

// configOf returns a guest's options in Proxmox, or nil. The preflight tells of a source that can't be read.
func (s *Session) configOf(ctx context.Context, provider addr.ProviderConfig, vmid int) api.Config {
	client, err := s.servers.Client(ctx, provider)
	if err != nil {
		return nil
	}
	list, _ := client.Resources(ctx)
	i := slices.IndexFunc(list, func(l api.Listed) bool { return int(l.VMID) == vmid })
	if i < 0 {
		return nil
	}
	config, _ := client.Config(ctx, list[i].Ref())
	return config
}
