package fleet

import (
	"strings"
	"testing"

	"fleet.vms/internal/review"
)

func TestNetwork(t *testing.T) {
	type setting struct {
		*Host
		guest *review.Member
		first *review.Card
		entry *Entry
	}
	add := func(s setting, c review.Card) { s.guest.Wants.Cards = append(s.guest.Wants.Cards, c) }
	ipv6 := func(address string) review.Addressing { return review.Addressing{Address: address} }
	for name, tc := range map[string]struct {
		edit           func(setting)
		mismatch, note string
	}{
		"the defaults":    {edit: func(setting) {}},
		"other spellings": {edit: func(s setting) { s.Address, s.PrefixLength = "::ffff:192.0.2.11", " /24.0" }},
		"one string": {edit: func(s setting) {
			s.DNS, s.guest.Wants.DNS = []string{"2001:DB8:0::1, 192.0.2.2"}, []string{"2001:db8::1", "192.0.2.2"}
		}},
		"no dns_servers": {edit: func(s setting) { s.DNS, s.guest.Wants.DNS = []string{"192.0.2.9"}, nil }},
		"dhcp": {edit: func(s setting) {
			s.first.IPv4.Address, s.Gateway, s.PrefixLength, s.DNS = "dhcp", "192.0.2.9", "8", []string{}
		}},
		"a name":     {edit: func(s setting) { s.Address = "id01.example.com" }, note: "address of id01 was not compared"},
		"no gateway": {edit: func(s setting) { s.Gateway = "" }, note: "gateway of id01 was not compared"},
		"the second card": {edit: func(s setting) {
			s.Address, s.PrefixLength = "10.1.0.5", "16"
			add(s, card("vmbr1", "10.1.0.5/16"))
		}},
		"the second card, and the first one's prefix": {edit: func(s setting) {
			s.Address = "10.1.0.5"
			add(s, card("vmbr1", "10.1.0.5/16"))
		}},
		"a lease on the second card": {edit: func(s setting) {
			s.Address = "10.1.0.5"
			add(s, card("vmbr1", "dhcp"))
		}},
		"last run's lease beside a static address": {edit: func(s setting) {
			s.Address, s.FollowsGuest = "192.0.2.12", true
			add(s, card("vmbr1", "dhcp"))
		}},
		"IPv6":  {edit: func(s setting) { s.Address, s.first.IPv6 = "2001:DB8::5", ipv6("2001:db8:0::5/64") }},
		"SLAAC": {edit: func(s setting) { s.Address, s.first.IPv6 = "2001:db8::5", ipv6("auto") }},
		"not known yet": {edit: func(s setting) {
			s.Address = "10.1.0.5"
			add(s, review.Card{IPv4: review.Addressing{Unknown: true}})
		}},
		"a VPN's address": {edit: func(s setting) {
			s.Address, s.guest.Has = "100.64.0.5", &review.Claims{Reported: []string{"100.64.0.5"}}
		}},
		"no defaults without an entry": {edit: func(s setting) {
			*s.entry, s.first.IPv4.Address, s.guest.Wants.DNS = Entry{}, "192.0.2.11/22", []string{"192.0.2.53"}
		}},

		"the address":        {edit: func(s setting) { s.Address = "192.0.2.1" }, mismatch: "address is 192.0.2.1 in the inventory (ansible_host), but 192.0.2.11 for"},
		"a mistyped address": {edit: func(s setting) { s.Address = "192.0.2.311" }, mismatch: "192.0.2.311"},
		"the prefix length":  {edit: func(s setting) { s.first.IPv4.Address = "192.0.2.11/25" }, mismatch: "prefix length is 24"},
		"the gateway":        {edit: func(s setting) { s.first.IPv4.Gateway = "192.0.2.2" }, mismatch: "(network_gateway), but 192.0.2.2"},
		"the nameservers":    {edit: func(s setting) { s.guest.Wants.DNS = []string{"192.0.2.2"} }, mismatch: "nameservers is 192.0.2.1"},
		"a secret":           {edit: func(s setting) { s.first.IPv4.Gateway, s.guest.Sensitive = "192.0.2.2", true }, mismatch: "but (sensitive) for"},
		"neither card": {edit: func(s setting) {
			s.Address = "10.1.0.6"
			add(s, card("vmbr1", "10.1.0.5/24"))
		}, mismatch: "but 192.0.2.11 or 10.1.0.5 for"},
		"a slip beside a lease": {edit: func(s setting) {
			s.Address = "192.0.2.12"
			add(s, card("vmbr1", "dhcp"))
		}, mismatch: "192.0.2.12"},
		"the IPv6 address": {edit: func(s setting) { s.Address, s.first.IPv6 = "2001:db8::6", ipv6("2001:db8::5/64") }, mismatch: "2001:db8::6"},
		"the address that it is about to lose": {edit: func(s setting) {
			s.Address = "192.0.2.9"
			s.guest.Has = &review.Claims{Cards: []review.Card{card("vmbr0", "192.0.2.9/24")}, Reported: []string{"192.0.2.9"}}
		}, mismatch: "192.0.2.9"},
	} {
		t.Run(name, func(t *testing.T) {
			h := Host{Name: "id01", VM: "id01", Address: "192.0.2.11", Gateway: "192.0.2.1"}
			m := member("id01", card("vmbr0", "192.0.2.11/24"))
			m.Wants.Cards[0].IPv4.Gateway, m.Wants.DNS = "192.0.2.1", []string{"192.0.2.1"}
			entry := Entry{Described: true, DNS: m.Wants.DNS}
			tc.edit(setting{&h, m, &m.Wants.Cards[0], &entry})
			g := Goal{Hosts: []Host{h, {Name: "no guest", VM: "other"}}}
			v := g.CompareNetworks(review.Roster{m}, Entries{"id01": entry})
			says(t, v.Refusals.Err(), tc.mismatch)
			if (len(v.Remarks) == 0) != (tc.note == "") || tc.note != "" && !strings.Contains(v.Remarks[0].ByVM["id01"], tc.note) {
				t.Errorf("remarked %q, want %q", v.Remarks, tc.note)
			}
		})
	}
}

func TestAllMismatchesComeTogether(t *testing.T) {
	e := entriesOf(`{a = {ipv4_address = "192.0.2.1/24"}, b = {ipv4_address = "192.0.2.2/24"}}`)
	g := Goal{Hosts: []Host{{Name: "A", VM: "a", Address: "192.0.2.8"}, {Name: "B", VM: "b", Address: "192.0.2.9"}}}
	v := g.CompareNetworks(review.Roster{member("a", card("", "192.0.2.1/24")), member("b", card("", "192.0.2.2/24"))}, e)
	says(t, v.Refusals.Err(), "(a.tfvars line 3).\nB: the address")
	if len(v.Refusals) != 1 || !strings.HasSuffix(v.Refusals[0].Error(), "\nMake the two agree.") || len(g.Doubted(e)) != 2 {
		t.Errorf("got %v, and doubted %v", v.Refusals, g.Doubted(e))
	}
}
