package fleet

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plain"
)

// defaultPrefixLength is the network_prefix_length of a described VM's host, where the inventory gives none.
const defaultPrefixLength = "24"

// CompareNetworks refuses the hosts whose inventory disagrees with what the plan gives their guests.
// All mismatches come in one fault. The remark says what could not be compared.
func (g Goal) CompareNetworks(roster review.Roster, entries Entries) (v Verdict) {
	if g.NoInventory || g.Removes() {
		return v
	}
	guests := roster.ByVM(func(m *review.Member) bool { return m.Wants != nil })
	var lines, named, gateless []string
	remark := Remark{ByVM: map[string]string{}}
	for _, h := range g.Hosts {
		m := guests[h.VM]
		if m == nil {
			continue
		}
		c := compare(h, m, entries[h.VM])
		for _, mismatch := range c.mismatches {
			if place := entries.placeOf(m); place.File != "" {
				mismatch += " (" + place.String() + ")"
			}
			lines = append(lines, h.Name+": "+mismatch+".")
		}
		named, gateless = append(named, c.named...), append(gateless, c.gateless...)
		if own := notCompared(c.named, c.gateless); own != "" {
			remark.ByVM[h.VM] = own
		}
	}
	if remark.Text = notCompared(named, gateless); remark.Text != "" {
		v.Remarks = append(v.Remarks, remark)
	}
	if len(lines) > 0 {
		v.Refusals.Add(fault.New(fault.Configuration, "The inventory and the VM's settings disagree on the network",
			"%s", strings.Join(lines, "\n")).Then("Make the two agree."))
	}
	return v
}

// Doubted returns the VMs whose described entries disagree with the inventory.
// Their blocks are worth a look before anything is locked or planned.
func (g Goal) Doubted(entries Entries) []string {
	var vms []string
	for _, h := range g.Hosts {
		e := entries[h.VM]
		card := review.Card{IPv4: review.Addressing{Address: e.Address, Gateway: e.Gateway}}
		entered := &review.Member{Wants: &review.Claims{Cards: []review.Card{card}, DNS: e.DNS}}
		if e.Described && !g.NoInventory && len(compare(h, entered, e).mismatches) > 0 {
			vms = append(vms, h.VM)
		}
	}
	return vms
}

func notCompared(named, gateless []string) string {
	var notes []string
	if len(named) > 0 {
		notes = append(notes, "The address of "+few(named)+" was not compared, since ansible_host is a name.")
	}
	if len(gateless) > 0 {
		notes = append(notes, "The gateway of "+few(gateless)+" was not compared, since network_gateway is not set.")
	}
	return strings.Join(notes, "\n")
}

// static is one of a guest's static addresses, in its parts as they were written.
type static struct{ address, length, gateway string }

// comparison gathers the findings for one host.
type comparison struct {
	host    Host
	guest   *review.Member
	statics []static

	mismatches      []string
	named, gateless []string // the host's name, if that part of it was not compared
}

func compare(h Host, m *review.Member, entry Entry) comparison {
	if entry.Described {
		h.PrefixLength = cmp.Or(h.PrefixLength, defaultPrefixLength)
	}
	if h.DNS == nil && entry.Described && len(entry.DNS) > 0 {
		h.DNS = words(h.Gateway)
	}
	c := comparison{host: h, guest: m}
	for _, card := range m.Wants.Cards {
		for _, a := range []review.Addressing{card.IPv4, card.IPv6} {
			if written := strings.TrimSpace(a.Address); !isAutomatic(written) {
				address, length, _ := strings.Cut(written, "/")
				c.statics = append(c.statics, static{address, length, a.Gateway})
			}
		}
	}
	if !h.FollowsGuest {
		c.addressing()
	}
	// In order, since a resolver asks the first one first.
	if want, got := words(h.DNS...), words(m.Wants.DNS...); len(want) > 0 && len(got) > 0 {
		c.expect(slices.EqualFunc(want, got, sameAddress), "list of nameservers", "network_dns",
			strings.Join(want, " "), strings.Join(got, " "))
	}
	return c
}

// isAutomatic reports whether an address, as written, is left to the network or to the guest's own system.
func isAutomatic(written string) bool {
	return slices.Contains([]string{"", "dhcp", "auto", "manual"}, strings.ToLower(written))
}

func (c *comparison) expect(same bool, what, variable, inventory, configured string) {
	if c.guest.Sensitive {
		configured = plain.Sensitive
	}
	if !same {
		c.mismatches = append(c.mismatches, fmt.Sprintf("the %s is %s in the inventory (%s), but %s for the VM",
			what, inventory, variable, configured))
	}
}

// expectAmong wants a value of the inventory to be one part of any of some addresses, unless none has that part.
func (c *comparison) expectAmong(
	among []static, part func(static) string, same func(a, b string) bool, what, variable, inventory string,
) {
	var configured []string
	for _, s := range among {
		if value := part(s); value != "" && !slices.Contains(configured, value) {
			configured = append(configured, value)
		}
	}
	agrees := slices.ContainsFunc(configured, func(value string) bool { return same(inventory, value) })
	c.expect(agrees || len(configured) == 0, what, variable, inventory, strings.Join(configured, " or "))
}

func (c *comparison) addressing() {
	h := c.host
	own := slices.IndexFunc(c.statics, func(s static) bool { return sameAddress(h.Address, s.address) })
	switch {
	case len(c.statics) == 0, own < 0 && c.mayBeAutomatic():
		return
	case isName(h.Address):
		c.named = []string{h.Name}
	default:
		c.expectAmong(c.statics, func(s static) string { return s.address }, sameAddress,
			"address", "ansible_host", h.Address)
	}
	// A host may be reached on one card, while its other variables describe the card that has the gateway.
	described := slices.DeleteFunc(slices.Clone(c.statics), func(s static) bool {
		return own >= 0 && s != c.statics[own] && (h.Gateway == "" || !sameAddress(h.Gateway, s.gateway))
	})
	if length := strings.TrimPrefix(strings.TrimSpace(h.PrefixLength), "/"); length != "" {
		c.expectAmong(described, func(s static) string { return s.length }, sameNumber,
			"prefix length", "network_prefix_length", length)
	}
	switch {
	case h.Gateway != "" && !c.mayBeLeased(h.Gateway):
		c.expectAmong(c.statics, func(s static) string { return s.gateway }, sameAddress,
			"gateway", "network_gateway", h.Gateway)
	case h.Gateway == "" && slices.ContainsFunc(c.statics, func(s static) bool { return s.gateway != "" }):
		c.gateless = []string{h.Name}
	}
}

// mayBeAutomatic reports whether the host's address may be one that the guest gets without the configuration.
func (c *comparison) mayBeAutomatic() bool {
	address, has := c.host.Address, c.guest.Has
	if isName(address) {
		return slices.ContainsFunc(c.guest.Wants.Cards, func(card review.Card) bool {
			return card.IPv4.Unknown || strings.EqualFold(card.IPv4.Address, "dhcp")
		})
	}
	ip, valid := parseAddress(address)
	if valid && has != nil && slices.Contains(has.Reported, ip.String()) {
		// It also reports a static address that the plan is about to take away.
		if !slices.ContainsFunc(claimsIn(has), func(old claim) bool { return old.value == ip.String() }) {
			return true
		}
	}
	return c.mayBeLeased(address)
}

// mayBeLeased reports whether an address may lie in the network of a card that has no static one of its family.
// One within a static address's network is rather a slip.
func (c *comparison) mayBeLeased(address string) bool {
	ip, valid := parseAddress(address)
	near := slices.ContainsFunc(c.statics, func(s static) bool {
		network, err := netip.ParsePrefix(s.address + "/" + s.length)
		return err == nil && network.Contains(ip)
	})
	return valid && slices.ContainsFunc(c.guest.Wants.Cards, func(card review.Card) bool {
		family := card.IPv4
		if ip.Is6() {
			family = card.IPv6
		}
		bare := card.IPv4.Address == "" && card.IPv6.Address == "" // the guest's own system sets it up
		return family.Unknown || !near && isAutomatic(family.Address) && (family.Address != "" || bare)
	})
}

// words splits values that were typed as one string.
func words(values ...string) []string {
	return strings.FieldsFunc(strings.Join(values, " "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// isName tells a host name from an address. A mistyped address, such as
// 192.0.2.300, is no name: it must fail the comparison rather than escape it.
func isName(s string) bool {
	return !strings.Contains(s, ":") && (s == "" || strings.ContainsFunc(s, unicode.IsLetter))
}

func parseAddress(s string) (netip.Addr, bool) {
	a, err := netip.ParseAddr(strings.Trim(strings.TrimSpace(s), "[]"))
	return a.Unmap(), err == nil
}

func sameAddress(a, b string) bool {
	x, okX := parseAddress(a)
	y, okY := parseAddress(b)
	if okX && okY {
		return x == y
	}
	return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b))
}

func sameNumber(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return errX == nil && errY == nil && x == y
}
