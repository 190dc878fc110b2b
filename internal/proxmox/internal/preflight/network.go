package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

var vnetName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9]{1,7}$`)

// card is what a network card asks of its node.
type card struct {
	slot   string // as in net0
	bridge string
	vlan   int
	trunks bool
	mtu    int
	virtio bool
}

func (c card) String() string { return fmt.Sprintf("%s on %q", c.slot, c.bridge) }

func cardsIn(config api.Config) (cards []card) {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if guest.IsCard(key) {
			vlan, _ := strconv.Atoi(config.Part(key, "tag"))
			mtu, _ := strconv.Atoi(config.Part(key, "mtu"))
			model := cmp.Or(config.Part(key, "model"), config.Part(key, ""))
			cards = append(cards, card{
				slot: key, bridge: config.Part(key, "bridge"), vlan: vlan, trunks: config.Part(key, "trunks") != "",
				mtu: mtu, virtio: model == "virtio" || config.Part(key, "virtio") != "",
			})
		}
	}
	return cards
}

func cardsOf(g guest.Guest) (cards []card) {
	for i, d := range g.Value.Get(g.CardBlock()).List() {
		if d.Get("enabled").BoolOr(true) {
			cards = append(cards, card{
				slot: "net" + strconv.Itoa(i), bridge: d.Get("bridge").Text(), vlan: d.Get("vlan_id").Int(),
				trunks: d.Get("trunks").Text() != "", mtu: d.Get("mtu").Int(), virtio: d.Get("model").Text() == "virtio",
			})
		}
	}
	return cards
}

// network checks the cards that the change plugs in: those that it alters or, at a start, all.
func (s *subject) network(ctx context.Context) {
	present, planned := cardsIn(s.config), cardsOf(s.after)
	if !s.sets(s.after.CardBlock()) {
		planned = present
	}
	for _, c := range planned {
		isNew := s.creates() || s.migrates() || !slices.Contains(present, c)
		if !isNew && !s.needsToStart() {
			continue
		}
		// The provider migrates and writes before it stops a guest, so even one that is to stop has these plugged.
		pluggedLive := s.Running && !s.creates() && (s.migratesLive() || !slices.Contains(present, c))
		if f := s.plug(ctx, c, isNew); pluggedLive {
			s.refuse(f)
		} else {
			s.blockStart(f)
		}
	}
	if !s.migratesLive() {
		return
	}
	for _, c := range slices.DeleteFunc(present, func(c card) bool { return slices.Contains(planned, c) }) {
		if f := s.plug(ctx, c, false); f != nil {
			s.refuse(f.Then("The provider migrates before it changes the card. " + separateRuns))
		}
	}
}

// plug returns why a card would be on no network on the guest's node, or nil.
func (s *subject) plug(ctx context.Context, c card, isNew bool) *fault.Fault {
	node := s.after.Node
	if c.bridge == "" || s.awaits(supply{kind: bridge, place: node, name: c.bridge}) {
		return nil
	}
	bridges, err := s.server.bridges(ctx, node)
	if !s.answered("the bridges", err) {
		return nil
	}
	i := slices.IndexFunc(bridges, func(b api.Interface) bool { return b.Name == c.bridge })
	if i < 0 {
		return s.missingBridge(ctx, c, bridges)
	}
	b := bridges[i]
	unfit := func(why string, args ...any) *fault.Fault {
		return fault.New(fault.Guard, "Bridge can't take the card", "%s is to have %s, but on node %s that %s.",
			s.name(), c, node, fmt.Sprintf(why, args...))
	}
	plain := b.Type == "bridge" && b.VLANAware == 0
	portless := b.Ports != nil && *b.Ports == ""
	// A card that runs as it is has shown that it can, whatever the node's files leave out.
	unproven := isNew || !s.Running
	mtu := int(b.MTU)
	if unproven && c.mtu > defaultMTU {
		mtu = s.bridgeMTU(ctx, b)
	}
	switch {
	case b.Active == 0:
		return unfit("bridge is not active").Then("Apply the node's network configuration, or name another bridge.")
	case (c.vlan != 0 || c.trunks) && b.VNetVLANs != nil && *b.VNetVLANs == 0:
		return unfit("VNet takes no VLAN tags").Then("Drop the card's vlan_id and trunks, or make the VNet VLAN-aware.")
	case c.trunks && plain:
		return unfit("bridge is not VLAN-aware, which trunks need").Then("Make it VLAN-aware, or drop the trunks.")
	case mtu != 0 && c.mtu > mtu && (c.virtio || s.after.Container):
		return unfit("bridge has the MTU %d, below the card's %d", mtu, c.mtu).
			Then("Lower the card's mtu, or set that of the bridge in Proxmox.")
	case unproven && c.vlan != 0 && plain && portless:
		return unfit("bridge has no port and is not VLAN-aware, and so can't carry VLAN %d", c.vlan).
			Then("Make it VLAN-aware, or drop the vlan_id.")
	case b.VLANAware != 0 && !portless && !carries(string(b.VLANs), c.vlan):
		// Proxmox takes this in silence, and the guest's packets then never leave the node.
		f := unfit("bridge carries the VLANs %s, and not %d", b.VLANs, c.vlan).
			Then("Correct its vlan_id, or add that VLAN to the bridge.")
		if isNew {
			return f
		}
		s.warn(f)
	}
	return nil
}

// carries reports whether a bridge's list of VLANs has one. Untagged traffic is VLAN 1, and always passes.
func carries(list string, vlan int) bool {
	ranges := strings.FieldsFunc(list, isSeparator)
	return vlan <= 1 || len(ranges) == 0 || slices.ContainsFunc(ranges, func(r string) bool {
		from, to, _ := strings.Cut(r, "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(cmp.Or(to, from))
		return first <= vlan && vlan <= last
	})
}

func (s *subject) missingBridge(ctx context.Context, c card, bridges []api.Interface) *fault.Fault {
	node := s.after.Node
	if s.server.standsForAny(ctx, node) {
		return nil
	}
	// A VNet is hidden by its zone, which the plan does not name. Only a right on every zone shows them all.
	zones := []string{"localnetwork"}
	if vnetName.MatchString(c.bridge) && !strings.HasPrefix(c.bridge, "vmbr") {
		if s.awaits(supply{kind: vnet, name: c.bridge}) {
			return nil
		}
		zones = append(zones, "anyzone")
	}
	check := fmt.Sprintf("the bridge %q", c.bridge)
	for _, zone := range zones {
		if !s.maySee(ctx, check, "/sdn/zones/"+zone+"/"+c.bridge, "SDN.Use", "SDN.Audit") {
			return nil
		}
	}
	var names []string
	for _, b := range bridges {
		names = append(names, b.Name)
	}
	slices.Sort(names)
	return fault.New(fault.Guard, "No such bridge", "%s is to have %s, but the bridges of node %s are: %s.%s",
		s.name(), c, node, cmp.Or(strings.Join(names, ", "), "none"), fault.Hint(c.bridge, names)).
		Then("Correct its bridge, or add that bridge to the node's network in Proxmox.")
}

func (v *server) bridges(ctx context.Context, node string) ([]api.Interface, error) {
	return once(v, "bridges "+node, func() ([]api.Interface, error) { return v.Bridges(ctx, node) })
}

// standsForAny reports whether a node has no network interface at all. No real one is like that.
// The simulator is when it has no layout, and it then takes any bridge and any snippet.
func (v *server) standsForAny(ctx context.Context, node string) bool {
	if bridges, err := v.bridges(ctx, node); err != nil || len(bridges) > 0 {
		return false
	}
	all, err := v.interfaces(ctx, node)
	return err == nil && len(all) == 0
}
