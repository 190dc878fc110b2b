package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// heldAttributes are those of a stored guest that say what it has taken. A large state is read much faster for it.
var heldAttributes = map[string]bool{
	"vm_id": true, "id": true, "node_name": true, "started": true, "template": true, "clone": true,
	"initialization": true, "network_device": true, "network_interface": true, "network": true,
	"ipv4": true, "ipv6": true, "ipv4_addresses": true, "ipv6_addresses": true, "network_interface_names": true,
}

// census is a Roster that is being made.
type census struct {
	*Session
	members   review.Roster
	byAddress map[string]*review.Member
	providers map[*review.Member]addr.ProviderConfig
	origins   map[*review.Claims]int // the VMID of the guest that has the cards which a clone does not declare
}

// Roster returns the guests of a review. With everyone, it adds those that the plan does not reach:
// as the configuration has them, as the state has them, and those of unsettled creates.
// It reads Proxmox only where two guests have one address, and the network of either is a clone's inheritance.
func (s *Session) Roster(ctx context.Context, r *review.Review, everyone bool) review.Roster {
	c := census{
		Session: s, byAddress: map[string]*review.Member{}, providers: map[*review.Member]addr.ProviderConfig{},
		origins: map[*review.Claims]int{},
	}
	for _, it := range r.Items {
		if guest.IsAny(it.Addr.Resource) && it.Deposed == "" {
			c.addPlanned(it)
		}
	}
	if everyone {
		for _, i := range s.configuration.Listed(guest.IsAny) {
			c.addConfigured(i)
		}
		c.addStored(ctx, r.Orphans)
		c.addUnsettled(r.Unsettled)
		c.readInherited(ctx)
	}
	endpoints := map[addr.ProviderConfig]string{}
	for m, provider := range c.providers {
		if _, known := endpoints[provider]; !known {
			endpoints[provider] = cmp.Or(s.servers.Endpoints(ctx).Endpoint(provider), provider.String())
		}
		m.Server = endpoints[provider]
	}
	slices.SortStableFunc(c.members, func(a, b *review.Member) int { return a.Addr.Compare(b.Addr) })
	return c.members
}

func (c *census) add(at addr.Instance, provider addr.ProviderConfig) *review.Member {
	m := &review.Member{Addr: at, VM: c.options.Names.VM(at)}
	c.members = append(c.members, m)
	c.byAddress[at.String()] = m
	c.providers[m] = provider
	return m
}

func (c *census) claims(g guest.Guest, origin int) *review.Claims {
	if !g.Exists {
		return nil
	}
	claims := claimsOf(g)
	c.origins[claims] = cmp.Or(origin, g.Value.Get("clone", "vm_id").Int())
	return claims
}

func (c *census) addPlanned(it *review.Item) {
	typ := it.Addr.Resource.Type
	m := c.add(it.Addr, it.Provider)
	m.Item, m.Place, m.Sensitive = it, it.Place, hidesClaims(it.Sensitive)
	before := guest.Read(typ, it.Before)
	if it.Action == plan.Forget && !before.Exists {
		before = guest.Read(typ, it.Stored)
	}
	m.Has = c.claims(before, before.VMID)
	m.Runs = before.Started && !it.Destroys()
	m.Left = it.Action == plan.Forget
	if it.Config.IsNull() || it.After.IsNull() {
		return
	}
	configured, origin := guest.Read(typ, it.Config), before.VMID
	if it.Destroys() {
		origin = 0
	}
	if c.options.Mode == engine.Adopt { // It is taken as it is, and gets its settings in a later run.
		m.Wants = c.claims(guest.Sketched(typ, it.Config), origin)
		return
	}
	m.Wants = c.claims(guest.Read(typ, it.After), origin)
	if configured.VMID == 0 {
		m.Wants.VMID = 0
	}
}

func (c *census) addConfigured(i *eval.Instance) {
	if c.byAddress[i.Addr.String()] != nil {
		return
	}
	provider, err := i.Provider()
	if err != nil { // Its own run will say so.
		return
	}
	m := c.add(i.Addr, provider.Addr)
	sketch := i.Sketch(claimsShape(i.Addr.Resource.Type))
	m.Place, m.Sensitive = fault.At(i.Block.Range), sketch.ContainsMarked()
	m.Wants = c.claims(guest.Sketched(i.Addr.Resource.Type, sketch), 0)
}

func (c *census) addStored(ctx context.Context, orphans []plan.Orphan) {
	orphaned := map[string]plan.Orphan{}
	for _, o := range orphans {
		orphaned[o.Addr.String()] = o
	}
	for _, o := range c.options.State.Objects() {
		if !guest.IsAny(o.Addr.Resource) || o.Deposed != "" {
			continue
		}
		at := c.configuration.Destination(o.Addr)
		m := c.byAddress[at.String()]
		if m == nil {
			orphan, isOrphan := orphaned[at.String()]
			m = c.add(at, c.guests.ServerOf(ctx, o))
			m.Left, m.AnyServer = isOrphan && !orphan.Configured, orphan.ProviderGone
		}
		if m.Item == nil {
			c.addHeld(m, o)
		}
	}
}

func (c *census) addHeld(m *review.Member, o *state.Object) {
	g := guest.Read(o.Addr.Resource.Type, engine.Decode(o, heldAttributes))
	m.Has = c.claims(g, g.VMID)
	m.Runs = g.Started
	m.Sensitive = m.Sensitive || hidesClaims(o.Sensitive)
	if m.Wants == nil || m.Has == nil {
		return
	}
	c.origins[m.Wants] = g.VMID
	if block := c.options.Engine.Program.Config.Resource(m.Addr); block != nil && ignoresSetting(block, "ip_config") {
		m.Wants.Cards = slices.Clone(m.Has.Cards)
	}
}

func (c *census) addUnsettled(unsettled []*review.Unsettled) {
	for _, u := range unsettled {
		if u.Fate != review.Abandoned {
			continue
		}
		o := u.Occupant
		card := review.Card{
			Segment: review.Segment{Bridge: o.Bridge, VLAN: o.VLAN, Unsure: o.Bridge == ""},
			IPv4:    review.Addressing{Address: o.Address},
		}
		c.members = append(c.members, &review.Member{
			Addr: u.Addr, VM: u.VM, Server: o.Server, AnyServer: o.AnyServer,
			Has: &review.Claims{Cards: []review.Card{card}}, Runs: true, Left: true, Unsettled: true,
		})
	}
}

// hidesClaims reports whether any of a guest's sensitive paths leads to its VMID or its network.
func hidesClaims(sensitive []cty.Path) bool {
	login := cty.PathStep(cty.GetAttrStep{Name: "user_account"})
	return slices.ContainsFunc(sensitive, func(p cty.Path) bool {
		if len(p) == 0 {
			return true
		}
		name, _ := plain.StepName(p[0])
		return heldAttributes[name] && !slices.Contains(p, login)
	})
}

// SketchedMember returns a VM's guest as its block alone describes it, for a check before any plan.
// It wants nothing if only a plan can tell its addresses.
func SketchedMember(vm string, i *eval.Instance) *review.Member {
	m := &review.Member{Addr: i.Addr, VM: vm, Place: fault.At(i.Block.Range)}
	if !ignoresSetting(i.Block, "ip_config") {
		sketch := i.Sketch(claimsShape(i.Addr.Resource.Type))
		m.Wants, m.Sensitive = claimsOf(guest.Sketched(i.Addr.Resource.Type, sketch)), sketch.ContainsMarked()
	}
	return m
}

func claimsOf(g guest.Guest) *review.Claims {
	claims := &review.Claims{Name: g.Name, VMID: g.VMID}
	if g.Template {
		return claims
	}
	claims.DNS, claims.Reported = g.Nameservers, g.Reported()
	cards, configs := g.Value.Get(g.CardBlock()), g.Value.Get("initialization", "ip_config")
	devices, settings := cards.List(), configs.List()
	clone := g.Value.Get("clone")
	for i, nic := range g.NICs {
		card := review.Card{
			Segment: review.Segment{Bridge: nic.Bridge, VLAN: nic.VLAN}, MAC: nic.MAC,
			IPv4: review.Addressing{Address: nic.IPv4, Gateway: nic.Gateway4, Unknown: configs.Unknown()},
			IPv6: review.Addressing{Address: nic.IPv6, Gateway: nic.Gateway6, Unknown: configs.Unknown()},
		}
		if i < len(settings) {
			card.IPv4.Unknown = settings[i].Get("ipv4", "address").Unknown()
			card.IPv6.Unknown = settings[i].Get("ipv6", "address").Unknown()
		}
		switch {
		case i < len(devices):
			device := devices[i]
			card.Unsure = device.Get("bridge").Unknown() || device.Get("vlan_id").Unknown()
			card.Unplugged = !device.Get("enabled").BoolOr(true) || device.Get("disconnected").Bool()
		case len(clone.List()) > 0:
			card.Unsure = true
			card.Source = "net" + strconv.Itoa(i) + " of " + strconv.Itoa(clone.Get("vm_id").Int())
		default:
			card.Unsure = cards.Unknown()
		}
		claims.Cards = append(claims.Cards, card)
	}
	return claims
}
