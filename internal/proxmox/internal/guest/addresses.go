package guest

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Interface is a network interface as the guest's own system tells of it.
type Interface struct {
	Name, MAC string
	Addresses []string
}

// innerInterface matches the interfaces of container engines and their overlays, whose addresses no play can reach.
var innerInterface = regexp.MustCompile(`^(lo$|docker|br-[0-9a-f]{12}$|veth|virbr|lxcbr|lxdbr|incusbr|cni|podman|` +
	`kube-|nodelocaldns|flannel|cali|cilium|tunl|vxlan|weave|hassio$|vEthernet \((nat|WSL|Default Switch))`)

// tunnel matches the interfaces of VPNs. A play may reach their addresses, but they are no card's lease.
var tunnel = regexp.MustCompile(`(?i)^(tailscale|wg|tun|zt|nebula|wt\d)`)

// interfaces returns what a running guest reports, without its inner interfaces.
func (g Guest) interfaces() []Interface {
	all := slices.Clone(g.Heard)
	if all == nil && g.Started {
		all = g.storedInterfaces()
	}
	return slices.DeleteFunc(all, func(i Interface) bool {
		// A container's own card may well be called veth0.
		return innerInterface.MatchString(i.Name) && (!g.Container || !slices.Contains(g.cardNames(), i.Name))
	})
}

func (g Guest) cardNames() []string {
	var names []string
	for _, card := range g.Value.Get(g.CardBlock()).List() {
		names = append(names, card.Get("name").Text())
	}
	return names
}

func (g Guest) storedInterfaces() []Interface {
	var all []Interface
	if g.Container {
		ipv4, ipv6 := g.Value.Get("ipv4").Slots(), g.Value.Get("ipv6").Slots()
		names := maps.Clone(ipv4)
		maps.Copy(names, ipv6)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			all = append(all, Interface{Name: name, Addresses: append(ipv4[name].Texts(), ipv6[name].Texts()...)})
		}
		return all
	}
	names, macs := g.Value.Get("network_interface_names").List(), g.Value.Get("mac_addresses").List()
	if len(macs) != len(names) { // They are the cards' then, and not the agent's.
		macs = nil
	}
	ipv4, ipv6 := g.Value.Get("ipv4_addresses").List(), g.Value.Get("ipv6_addresses").List()
	for i := range max(len(ipv4), len(ipv6)) {
		all = append(all, Interface{
			Name: at(names, i).Text(), MAC: at(macs, i).Text(),
			Addresses: append(at(ipv4, i).Texts(), at(ipv6, i).Texts()...),
		})
	}
	return all
}

func at[T any](list []T, i int) (element T) {
	if i < len(list) {
		return list[i]
	}
	return element
}

// usable returns the addresses among texts, each once and with no prefix length. Those of IPv4 come first.
// Loopback and link-local ones are left out, as every guest has them.
func usable(texts ...string) []string {
	var ipv4, ipv6 []string
	for _, text := range texts {
		text, _, _ = strings.Cut(text, "/")
		ip, err := netip.ParseAddr(strings.TrimSpace(text))
		list := &ipv6
		if ip.Is4() {
			list = &ipv4
		}
		if err == nil && ip.IsGlobalUnicast() && !slices.Contains(*list, ip.String()) {
			*list = append(*list, ip.String())
		}
	}
	return append(ipv4, ipv6...)
}

// static returns a card's configured addresses.
func (n NIC) static() []string {
	var all []string
	for _, text := range []string{n.IPv4, n.IPv6} {
		text, _, _ = strings.Cut(text, "/")
		if ip, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil && !ip.IsUnspecified() {
			all = append(all, ip.String())
		}
	}
	return all
}

// Reported returns the addresses that the guest itself tells of, but for those that many guests have alike.
func (g Guest) Reported() []string { return addressesOf(g.interfaces()) }

func addressesOf(interfaces []Interface) []string {
	var all []string
	for _, i := range interfaces {
		all = append(all, i.Addresses...)
	}
	return usable(all...)
}

// Addresses returns its IP addresses without prefix lengths: those configured, and those it reports.
// Those that many guests have alike are left out: loopback, link-local, and those of container engines.
func (g Guest) Addresses() []string {
	var all []string
	for _, n := range g.NICs {
		all = append(all, n.IPv4, n.IPv6)
	}
	return usable(append(all, g.Reported()...)...)
}

// AddressesOn returns a card's static addresses, and then those that the guest reports on it.
func (g Guest) AddressesOn(card int) []string {
	nic, name := g.NICs[card], at(g.cardNames(), card)
	var reported []string
	for _, i := range g.interfaces() {
		if nic.MAC != "" && strings.EqualFold(i.MAC, nic.MAC) || name != "" && i.Name == name {
			reported = append(reported, i.Addresses...)
		}
	}
	return union(nic.static(), slices.Concat(simulated(reported), usable(reported...)))
}

// simulated returns the loopback addresses among a card's own. Only a simulated guest has such, for a play to reach.
func simulated(texts []string) (addresses []string) {
	for _, text := range texts {
		text, _, _ = strings.Cut(text, "/")
		if ip, err := netip.ParseAddr(text); err == nil && ip.IsLoopback() {
			addresses = append(addresses, ip.String())
		}
	}
	return addresses
}

func union(first, second []string) []string {
	all := append([]string{}, first...)
	for _, s := range second {
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}

// Reachable returns the guest's addresses, the best to connect to first: those of its cards, in their order
// and IPv4 before IPv6, and then the others that it reports, such as a VPN's.
func (g Guest) Reachable() []string {
	var ipv4, ipv6 []string
	wired := addressesOf(slices.DeleteFunc(g.interfaces(), func(i Interface) bool { return tunnel.MatchString(i.Name) }))
	for card, nic := range g.NICs {
		addresses := g.AddressesOn(card)
		// A card that a clone inherits has no known MAC, so any address that is not another card's may be its lease.
		if nic.MAC == "" && len(nic.static()) == 0 && !g.Container {
			addresses = slices.DeleteFunc(slices.Clone(wired), g.isStatic)
		}
		for _, address := range addresses {
			if strings.Contains(address, ":") {
				ipv6 = append(ipv6, address)
			} else {
				ipv4 = append(ipv4, address)
			}
		}
	}
	return union(nil, slices.Concat(ipv4, ipv6, wired, g.Reported()))
}

func (g Guest) isStatic(address string) bool {
	return slices.ContainsFunc(g.NICs, func(n NIC) bool { return slices.Contains(n.static(), address) })
}

// Unheard returns the guest as if it had told of no address, so that only its static ones count.
func (g Guest) Unheard() Guest {
	g.Heard = []Interface{}
	return g
}

// Address returns the address to connect to, or "".
func (g Guest) Address() string { return at(g.Reachable(), 0) }

// AwaitsLease reports whether the address to connect to is one that the guest has yet to tell of.
func (g Guest) AwaitsLease() bool {
	if len(g.NICs) > 0 && strings.EqualFold(g.NICs[0].IPv4, "dhcp") {
		address := g.Address()
		return address == "" || strings.Contains(address, ":") || g.isStatic(address) || g.isTunnelled(address) ||
			g.isOnLaterCard(address)
	}
	return g.Address() == ""
}

// isOnLaterCard reports whether an address is not the first card's, but another's. That one's lease may come sooner,
// and from a network that the control node does not share.
func (g Guest) isOnLaterCard(address string) bool {
	for card := range g.NICs {
		if slices.Contains(g.AddressesOn(card), address) {
			return card > 0
		}
	}
	return false
}

func (g Guest) isTunnelled(address string) bool {
	return slices.ContainsFunc(g.interfaces(), func(i Interface) bool {
		return tunnel.MatchString(i.Name) && slices.Contains(usable(i.Addresses...), address)
	})
}
