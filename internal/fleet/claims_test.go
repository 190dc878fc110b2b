package fleet

import (
	"testing"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

func card(bridge, ipv4 string) review.Card {
	return review.Card{Segment: review.Segment{Bridge: bridge}, IPv4: review.Addressing{Address: ipv4}}
}

// member returns a guest that is configured, and outside the plan.
func member(vm string, cards ...review.Card) *review.Member {
	return &review.Member{Addr: guest(vm, plan.Change{}).Addr, VM: vm, Server: "s", Wants: &review.Claims{Cards: cards}}
}

func TestClaims(t *testing.T) {
	type pair = func(a, b *review.Member)
	const address = "192.0.2.5/24"
	has := func(m *review.Member, c review.Card) { m.Has, m.Runs = &review.Claims{Cards: []review.Card{c}}, true }
	updated := func(from review.Card) pair {
		return func(_, b *review.Member) {
			b.Item.Action = plan.Update
			has(b, from)
		}
	}
	each := func(edit func(*review.Claims)) pair {
		return func(a, b *review.Member) {
			for _, m := range []*review.Member{a, b} {
				m.Wants.Cards[0].IPv4.Address = "dhcp"
				edit(m.Wants)
			}
		}
	}
	movesOn := func(a, _ *review.Member) {
		has(a, card("vmbr0", address))
		a.Wants.Cards[0].IPv4.Address = "192.0.2.6/24"
	}
	both := func(first, second pair) pair {
		return func(a, b *review.Member) {
			first(a, b)
			second(a, b)
		}
	}
	inherited := review.Segment{Unsure: true, Source: "net0 of 9000"}
	for name, tc := range map[string]struct {
		edit             pair
		refusal, warning string
	}{
		"created":           {func(_, _ *review.Member) {}, `"a" and "b" have the address 192.0.2.5 on the same server, bridge`, ""},
		"readdressed":       {updated(card("vmbr0", "192.0.2.6/24")), "Two guests have one address", ""},
		"put on the bridge": {updated(card("vmbr1", address)), "one address", ""},
		"changed otherwise": {updated(card("vmbr0", address)), "", "one address"},
		"outside the run":   {func(_, b *review.Member) { b.Item = nil }, "", "one address"},
		"a secret":          {func(a, _ *review.Member) { a.Sensitive = true }, "address (sensitive) on", ""},
		"a second card": {func(_, b *review.Member) {
			b.Wants.Cards = []review.Card{card("vmbr1", "dhcp"), card("vmbr0", address)}
		}, "one address", ""},
		"IPv6":           {each(func(c *review.Claims) { c.Cards[0].IPv6.Address = "2001:DB8:0::5/64" }), "address 2001:db8::5", ""},
		"one MAC":        {each(func(c *review.Claims) { c.Cards[0].MAC = "BC:24:11:00:00:01" }), "one MAC", ""},
		"one VMID":       {each(func(c *review.Claims) { c.VMID = 100 }), "have the VMID 100 on the same server.", ""},
		"two with dhcp":  {each(func(*review.Claims) {}), "", ""},
		"another VLAN":   {func(_, b *review.Member) { b.Wants.Cards[0].VLAN = 7 }, "", ""},
		"another bridge": {func(_, b *review.Member) { b.Wants.Cards[0].Bridge = "vmbr1" }, "", ""},
		"another server": {func(_, b *review.Member) { b.Server = "t" }, "", ""},
		"unplugged":      {func(a, _ *review.Member) { a.Wants.Cards[0].Unplugged = true }, "", ""},
		"one source": {func(a, b *review.Member) {
			a.Wants.Cards[0].Segment, b.Wants.Cards[0].Segment = inherited, inherited
		}, "one address", ""},
		"an unknown network": {func(a, _ *review.Member) { a.Wants.Cards[0].Segment = inherited }, "", "may have one address"},
		"still held":         {movesOn, "Run for a first", ""},
		"held, but stopped":  {both(movesOn, func(a, _ *review.Member) { a.Runs = false }), "", ""},
		"given up in this run": {both(movesOn, func(a, _ *review.Member) {
			a.Item = guest("a", plan.Change{Action: plan.Update})
		}), "", ""},
		"renamed": {
			both(movesOn, func(a, _ *review.Member) { a.Wants, a.Left = nil, true }),
			`state mv 'module.vm["a"]' 'module.vm["b"]'`, "",
		},
		"leased": {func(a, _ *review.Member) {
			a.Wants.Cards[0].IPv4.Address = "dhcp"
			has(a, a.Wants.Cards[0])
			a.Has.Reported = []string{"192.0.2.5"}
		}, "", "perhaps by DHCP"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := member("a", card("vmbr0", address)), member("b", card("vmbr0", "192.0.2.5/25"))
			b.Item = guest("b", plan.Change{Action: plan.Create})
			tc.edit(a, b)
			v := CheckClaims(review.Roster{a, b}, nil)
			says(t, v.Refusals.Err(), tc.refusal)
			says(t, v.Warnings.Err(), tc.warning)
			if len(v.Refusals)+len(v.Warnings) > 1 {
				t.Errorf("it is told more than once: %+v", v)
			}
		})
	}
}

func TestAClashOfEntriesIsToldInTheirWords(t *testing.T) {
	e := entriesOf(`{a = {ipv4_address = "192.0.2.5/24"}, b = {ipv4_address = "192.0.2.5/25"}}`)
	a, b := member("a", card("vmbr0", "192.0.2.5/24")), member("b", card("vmbr0", "192.0.2.5/25"))
	b.Item = guest("b", plan.Change{Action: plan.Create})
	says(t, CheckClaims(review.Roster{a, b}, e).Refusals.Err(), "Two entries have one address (b.tfvars line 3)\n"+
		`"a" and "b" have the address 192.0.2.5 on the same server, bridge and VLAN.`+"\nGive each its own ipv4_address.")
	if !e.MayClash() || entriesOf(`{a = {ipv4_address = "dhcp"}, b = {ipv4_address = "dhcp", vm_id = 100}}`).MayClash() {
		t.Error("MayClash must see one address in two entries, and not take dhcp for one")
	}
}
