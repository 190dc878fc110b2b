package review

import (
	"net/netip"
	"slices"
	"strings"

	"fleet.vms/internal/tofu/addr"
)

// Policy is what a run's options, and the place where it runs, say about restarts.
type Policy struct {
	Restart string // vms_restart: allow, refuse or defer
	MaxDown int    // vms_max_down
	Reverts bool   // vms_on_failure is revert

	Last     []string     // vms_last: VM names or resource addresses
	Machine  []netip.Addr // the control node's addresses
	Database []netip.Addr // the state database's

	Play        string // the same in all batches of one play; "" outside a play
	MoreBatches bool   // a later batch of that play follows this run
	Consent     Consent

	Rebuilds  func(addr.Instance) bool // which guests are to be rebuilt; nil if the run rebuilds none
	KeepDisks []string                 // vms_keep_disks
}

// Consent is what vms_allow says about guests that are down.
type Consent interface {
	ExcusesDown(at addr.Instance, vm string) bool
}

// Excuses reports whether a guest that we took down, and that does not come back, is to hold up no other.
func (p Policy) Excuses(at addr.Instance, vm string) bool {
	return p.Consent != nil && p.Consent.ExcusesDown(at, vm)
}

// Finishes reports whether this run is to do a restart that was left to the last batch of a play.
func (p Policy) Finishes(play string) bool {
	return play != "" && play == p.Play && !p.MoreBatches && p.Restart == "allow"
}

// Home says what of the run lives on a guest.
type Home struct {
	Kind    HomeKind
	Address netip.Addr // the one that gave it away
}

// HomeKind is how a guest is known to hold the run.
type HomeKind int

// The kinds of home.
const (
	NotHome HomeKind = iota
	NamedLast
	HoldsMachine
	HoldsDatabase
)

// Schedule decides when an item's restart happens. It is the last step in making an Item.
func (p Policy) Schedule(it *Item) {
	it.Home = p.home(it)
	it.KeepUp = p.Restart != "allow" || it.GoesLast()
	switch {
	case !it.Restarts():
	case p.Restart == "defer":
		it.Restart = Deferred
	case it.GoesLast() && p.MoreBatches:
		it.Restart, it.Play = AfterPlay, p.Play
	case it.GoesLast():
		it.Restart = AfterUnlock
	}
	it.Excused = it.Excused || (it.Restart == Now || it.ReplacesRunning()) && p.Excuses(it.Addr, it.VM)
}

// home returns what of the run lives on the item's guest. Nothing lives on one that does not run.
func (p Policy) home(it *Item) Home {
	if !it.Guest || !it.Running {
		return Home{}
	}
	if slices.ContainsFunc(p.Last, func(name string) bool {
		return name == it.Addr.String() || it.VM != "" && strings.EqualFold(name, it.VM)
	}) {
		return Home{Kind: NamedLast}
	}
	return p.HomeAt(it.Addresses)
}

// Homes returns each name and IP address by which the run knows a guest that it lives on.
func (p Policy) Homes() (names []string) {
	for _, name := range p.Last {
		names = append(names, strings.ToLower(name))
	}
	for _, ip := range slices.Concat(p.Machine, p.Database) {
		if ip.IsGlobalUnicast() {
			names = append(names, ip.Unmap().String())
		}
	}
	return names
}

// KnownAs returns all by which any run's Homes could mean the item's guest.
func (it *Item) KnownAs() []string {
	names := []string{strings.ToLower(it.Addr.String()), strings.ToLower(it.Handle())}
	for _, text := range it.Addresses {
		if ip, ok := parse(text); ok {
			names = append(names, ip.String())
		}
	}
	return names
}

// HomeAt returns what of the run lives at any of these addresses, which may have a prefix length.
func (p Policy) HomeAt(addresses []string) Home {
	if ip, ok := shared(addresses, p.Machine); ok {
		return Home{HoldsMachine, ip}
	}
	if ip, ok := shared(addresses, p.Database); ok {
		return Home{HoldsDatabase, ip}
	}
	return Home{}
}

// shared returns an address on both lists. Loopback and link-local ones don't
// count: every guest has them.
func shared(addresses []string, ours []netip.Addr) (netip.Addr, bool) {
	for _, text := range addresses {
		ip, ok := parse(text)
		if ok && ip.IsGlobalUnicast() && slices.ContainsFunc(ours, func(o netip.Addr) bool { return o.Unmap() == ip }) {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

func parse(text string) (netip.Addr, bool) {
	bare, _, _ := strings.Cut(text, "/")
	ip, err := netip.ParseAddr(bare)
	return ip.Unmap(), err == nil
}
