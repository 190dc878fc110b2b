package scaffold

import (
	"net/netip"
	"slices"
)

// network is what the nodes tell of the chosen bridge. Its parts are unset if they tell nothing, or disagree.
type network struct {
	subnet  netip.Prefix
	gateway string
	taken   []netip.Addr // the nodes' and the gateway's
}

func (s *setup) network() network {
	var found network
	for _, n := range s.cluster.usable("") {
		for _, b := range n.bridges {
			own, err := netip.ParsePrefix(b.cidr)
			if b.name != s.defaults.Bridge || err != nil || !own.Addr().Is4() {
				continue
			}
			found.taken = append(found.taken, own.Addr())
			if !slices.Contains(s.fitting(), n) {
				continue
			}
			if found.subnet.IsValid() && found.subnet != own.Masked() {
				return network{}
			}
			found.subnet = own.Masked()
			if gateway, err := netip.ParseAddr(b.gateway); err == nil && gateway.Is4() {
				if found.gateway != "" && found.gateway != gateway.String() {
					return network{}
				}
				found.gateway = gateway.String()
				found.taken = append(found.taken, gateway)
			}
		}
	}
	return found
}

// exampleAddress returns one in the subnet that no node has. Whether anything else has it is not known.
func (n network) exampleAddress() (netip.Prefix, bool) {
	const firstTried = 11 // Routers and switches tend to have the lowest.
	address := n.subnet.Addr()
	for i := 0; n.subnet.Contains(address.Next()); i++ { // The last one is for broadcasts.
		if i >= firstTried && !slices.Contains(n.taken, address) {
			return netip.PrefixFrom(address, n.subnet.Bits()), true
		}
		address = address.Next()
	}
	return netip.Prefix{}, false
}
