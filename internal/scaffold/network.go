package scaffold

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// The guests' addresses only make the example better, so little is spent on them.
const (
	addressReaders = 8
	addressTime    = 5 * time.Second
)

// network is what the nodes tell of the chosen bridge. Its parts are unset if they tell nothing, or disagree.
type network struct {
	subnet  netip.Prefix
	gateway string
	taken   []netip.Addr // by the nodes, the gateway and the guests
}

// findNetwork fills in s.network, and the default gateway.
func (s *setup) findNetwork(ctx context.Context, server *server) {
	s.network = s.networkOfNodes()
	s.defaults.Gateway = s.network.gateway
	if s.network.subnet.IsValid() && !s.source.container {
		s.network.taken = append(s.network.taken, s.guestsAddresses(ctx, server)...)
	}
}

// guestsAddresses returns the static ones that can be read in time.
func (s *setup) guestsAddresses(ctx context.Context, server *server) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, addressTime)
	defer cancel()
	guests, _ := server.Resources(ctx)
	addresses := make([][]netip.Addr, len(guests))
	var reads errgroup.Group
	reads.SetLimit(addressReaders)
	for i, guest := range guests {
		if len(s.cluster.usable(guest.Node)) == 0 {
			continue
		}
		reads.Go(func() (err error) {
			addresses[i], err = server.StaticAddresses(ctx, guest.Ref())
			return err
		})
	}
	_ = reads.Wait() // The user is told to check the address in any case.
	return slices.Concat(addresses...)
}

func (s *setup) networkOfNodes() network {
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

// exampleAddress returns one in the subnet that is not known to be taken.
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
