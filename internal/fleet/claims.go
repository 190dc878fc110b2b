package fleet

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// The kinds of claim, as a sentence names them.
const (
	addressClaim = "address"
	macClaim     = "MAC"
	vmidClaim    = "VMID"
)

// token is something that only one guest of a network may have. For a VMID the network is the whole server.
type token struct{ kind, value string }

// claim is a token on a network.
type claim struct {
	token
	review.Segment
}

func claimsIn(c *review.Claims) []claim {
	if c == nil {
		return nil
	}
	var all []claim
	add := func(kind, value string, on review.Segment) {
		if one := (claim{token{kind, value}, on}); !slices.Contains(all, one) {
			all = append(all, one)
		}
	}
	for _, card := range c.Cards {
		if card.Unplugged {
			continue
		}
		for _, written := range []string{card.IPv4.Address, card.IPv6.Address} {
			if ip, static := staticAddress(written); static {
				add(addressClaim, ip.String(), card.Segment)
			}
		}
		if card.MAC != "" {
			add(macClaim, card.MAC, card.Segment)
		}
	}
	if c.VMID > 0 {
		add(vmidClaim, strconv.Itoa(c.VMID), review.Segment{})
	}
	return all
}

func staticAddress(written string) (netip.Addr, bool) {
	bare, _, _ := strings.Cut(written, "/")
	ip, ok := parseAddress(bare)
	return ip, ok && !ip.IsUnspecified()
}

// sure reports whether two cards that have this segment are known to be on one network.
func (c claim) sure() bool { return !c.Unsure || c.Source != "" }

// isNew reports whether the plan gives a guest a claim that it did not have.
func isNew(m *review.Member, c claim) bool {
	switch {
	case m.Item == nil:
		return false
	case m.Item.Action == plan.Create || m.Item.Action == plan.Replace:
		return true
	}
	return m.Item.Action == plan.Update && !slices.Contains(claimsIn(m.Has), c)
}

// holding is one guest's claim.
type holding struct {
	claim
	member *review.Member
	wanted bool // else the guest only has it still
}

// CheckClaims finds guests with one static address or one MAC on the same server, bridge and VLAN, or with one VMID
// on a server. It refuses what the plan brings about, and warns of the rest. entries gives faults their place.
func CheckClaims(roster review.Roster, entries Entries) (v Verdict) {
	var order []holding
	byToken := map[token][]holding{}
	for _, m := range roster {
		wanted := claimsIn(m.Wants)
		for _, c := range wanted {
			order = append(order, holding{c, m, true})
			byToken[c.token] = append(byToken[c.token], holding{c, m, true})
		}
		if !m.Runs || m.Item != nil && !m.Left { // What a planned guest gives up is free when the run has ended.
			continue
		}
		for _, c := range claimsIn(m.Has) {
			// Proxmox itself is asked about a VMID that is in use.
			if c.kind != vmidClaim && !slices.Contains(wanted, c) {
				byToken[c.token] = append(byToken[c.token], holding{c, m, false})
			}
		}
	}
	leases := leasesIn(roster)
	told := map[holding]bool{}
	for _, own := range order {
		rivals := byToken[own.token]
		if len(rivals) > 1 && !told[own] {
			v.Add(entries.duplicates(own, rivals, told))
		}
		if isNew(own.member, own.claim) {
			v.Add(entries.contested(own, rivals))
			v.Add(entries.leased(own, leases[own.value]))
		}
	}
	return v
}

// duplicates tells of all guests that want the very claim that own is.
func (e Entries) duplicates(own holding, rivals []holding, told map[holding]bool) (v Verdict) {
	var members []*review.Member
	for _, h := range rivals {
		if h.wanted && h.claim == own.claim && h.member.Server == own.member.Server && own.sure() {
			told[h] = true
			members = append(members, h.member)
		}
	}
	if len(members) < 2 {
		return v
	}
	slices.SortStableFunc(members, func(a, b *review.Member) int { return cmp.Compare(a.Name(), b.Name()) })
	culprit := slices.IndexFunc(members, func(m *review.Member) bool { return isNew(m, own.claim) })
	where, what, field := "server, bridge and VLAN", "guests", own.kind
	if own.kind == vmidClaim {
		where = "server"
	}
	if name := e.fieldOf(own.token, members...); name != "" {
		what, field = "entries", name
	}
	f := fault.New(fault.Guard, "Two "+what+" have one "+own.kind,
		"%s have the %s %s on the same %s.", and(quotedNames(members)), own.kind, own.shown(members...), where).
		Then("Give each its own %s.", field)
	v.file(e.about(members[max(culprit, 0)], f), culprit >= 0)
	return v
}

// contested tells of the guests that keep a claim which is new to own, or may want it on the same network.
func (e Entries) contested(own holding, rivals []holding) (v Verdict) {
	for _, h := range rivals {
		if h.member == own.member || h.member.Server != own.member.Server && !h.member.AnyServer {
			continue
		}
		same := h.claim == own.claim && own.sure()
		switch {
		case same && !h.wanted:
			v.Refusals.Add(e.about(own.member, e.taken(own, h.member)))
		case !same && (h.Unsure || own.Unsure):
			f := fault.New(fault.Guard, "Two guests may have one "+own.kind,
				"%s would have the %s %s. Whether they are on one network is not known before the apply.",
				and(quotedNames([]*review.Member{own.member, h.member})), own.kind, own.shown(own.member, h.member)).
				Then("If they are, give each its own %s.", own.kind)
			v.Warnings.Add(e.about(own.member, f))
		}
	}
	return v
}

// taken refuses the claim of a guest that runs on with it. If that has left the configuration, it looks like a rename.
func (e Entries) taken(own holding, holder *review.Member) *fault.Fault {
	summary := strings.ToUpper(own.kind[:1]) + own.kind[1:] + " is taken"
	refuse := func(why string) *fault.Fault {
		return fault.New(fault.Guard, summary, "VM %q would get the %s %s of %q, %s.",
			own.member.Name(), own.kind, own.shown(own.member, holder), holder.Name(), why)
	}
	if !holder.Left {
		return refuse("which keeps it until a run changes that").
			Then("Run for %s first, or for both together.", holder.Name())
	}
	why, part, from, to := "whose entry has left the tfvars while its VM runs on", "entry", holder.VM, own.member.VM
	if _, entered := e[own.member.VM]; !entered || from == "" {
		why, part = "which has left the configuration and runs on", "resource"
		from, to = "'"+holder.Addr.String()+"'", "'"+own.member.Addr.String()+"'"
		if hasOwnModule(holder) && hasOwnModule(own.member) { // What lies beside it there must move too.
			from, to = "'"+holder.Addr.Module.String()+"'", "'"+own.member.Addr.Module.String()+"'"
		}
	}
	if holder.Unsettled {
		return refuse(why).Then("The create of %[1]s was never settled. Put its %[2]s back and run for it once. "+
			"If it was only renamed, then run `fleet-vms state mv %[3]s %[4]s`.", holder.Name(), part, from, to)
	}
	return refuse(why).Then("If the %[2]s was only renamed, first run `fleet-vms state mv %[3]s %[4]s`. "+
		"Otherwise give it another %[5]s, or remove %[1]s first.", holder.Name(), part, from, to, own.kind)
}

// hasOwnModule reports whether a guest lies in a module instance whose key is its name.
func hasOwnModule(m *review.Member) bool {
	if len(m.Addr.Module) == 0 || m.VM == "" {
		return false
	}
	key, _ := m.Addr.Module[len(m.Addr.Module)-1].Key.AsString()
	return key == m.VM
}

// leasesIn returns the running guests by each address that they report but are not configured with.
func leasesIn(roster review.Roster) map[string][]*review.Member {
	leases := map[string][]*review.Member{}
	for _, m := range roster {
		if !m.Runs || m.Has == nil {
			continue
		}
		for _, address := range m.Has.Reported {
			if !slices.ContainsFunc(claimsIn(m.Has), func(c claim) bool { return c.value == address }) {
				leases[address] = append(leases[address], m)
			}
		}
	}
	return leases
}

// leased only warns, since a lease may have ended since it was seen.
func (e Entries) leased(own holding, holders []*review.Member) (v Verdict) {
	for _, m := range holders {
		near := len(m.Has.Cards) == 0 || slices.ContainsFunc(m.Has.Cards, func(c review.Card) bool {
			return c.Segment == own.Segment || c.Unsure || own.Unsure
		})
		if m != own.member && m.Server == own.member.Server && near {
			f := fault.New(fault.Guard, "Address may be in use",
				"%q would get the address %s, which %q had when it was last read, perhaps by DHCP.",
				own.member.Name(), own.shown(own.member), m.Name()).
				Then("Take a static address from outside the DHCP server's range.")
			v.Warnings.Add(e.about(own.member, f))
		}
	}
	return v
}

func (t token) shown(holders ...*review.Member) string {
	if slices.ContainsFunc(holders, func(m *review.Member) bool { return m.Sensitive }) {
		return plain.Sensitive
	}
	return t.value
}

// quotedNames names each guest by its VM, or by its address where one VM has several of them.
func quotedNames(members []*review.Member) []string {
	count := map[string]int{}
	for _, m := range members {
		count[m.Name()]++
	}
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = strconv.Quote(m.Name())
		if m.VM == "" || count[m.VM] > 1 {
			names[i] = m.Addr.String()
		}
	}
	return names
}

// about ties f to a guest, at its entry in the tfvars if it has one.
func (e Entries) about(m *review.Member, f *fault.Fault) *fault.Fault {
	f.VM, f.Address = m.VM, m.Addr.String()
	return f.In(e.placeOf(m))
}
