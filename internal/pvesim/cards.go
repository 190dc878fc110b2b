package pvesim

import (
	"fmt"
	"slices"
)

// CardFault is how a running card differs from its line in the configuration, after a change that failed.
type CardFault struct {
	NoBridge bool `json:"no_bridge,omitempty"` // it was taken off its bridge, and put on no other
	LinkDown bool `json:"link_down,omitempty"` // the guest was told that the cable is out
}

// Link returns the bridge that a running card, such as net0, really reaches, or "" if none.
func (g Guest) Link(card string) string {
	if !g.Running || g.CardFaults[card] != (CardFault{}) {
		return ""
	}
	return parseCard(g.Config[card])["bridge"]
}

func (g *Guest) cards() []string {
	return slices.DeleteFunc(sortedKeys(g.Config), func(key string) bool { return family(key) != "net" })
}

func (g *Guest) setCardFault(key string, fault CardFault) {
	g.CardFaults = editable(g.CardFaults)
	g.CardFaults[key] = fault
	if fault == (CardFault{}) {
		delete(g.CardFaults, key)
	}
}

// applyCard puts a card's pending line in force on the running guest. Only a change of its wiring keeps the device.
func (s *Server) applyCard(g *Guest, key string) error {
	was, now := parseCard(g.Config[key]), parseCard(g.Pending[key])
	if was["bridge"] != "" && now["bridge"] != "" && !was.differ(now, "model", "macaddr", "mtu", "queues") {
		return s.rewire(g, key)
	}
	if !g.hotplugs("network") {
		return errWaits
	}
	if err := s.unplug(g, key); err != nil {
		return err
	}
	if g.Pending[key] == "" {
		g.setCardFault(key, CardFault{})
		return nil
	}
	g.setCardFault(key, CardFault{NoBridge: true})
	return s.plugCard(g, key)
}

// rewire moves a running card to another bridge or VLAN. Proxmox unplugs first, and compares only with
// the configuration, so after a failure the old value plugs nothing.
func (s *Server) rewire(g *Guest, key string) error {
	was, now := parseCard(g.Config[key]), parseCard(g.Pending[key])
	fault := g.CardFaults[key]
	var err error
	if was.differ(now, "bridge", "tag", "trunks", "firewall") {
		err = s.nodes[g.Node].checkPlug(now)
		fault.NoBridge = err != nil
	}
	if err != nil {
		fault.LinkDown = fault.LinkDown || was.differ(now, "bridge", "tag")
	} else if was.differ(now, "bridge", "tag", "link_down") {
		fault.LinkDown = false
	}
	g.setCardFault(key, fault)
	return err
}

// plugCard adds the pending card to a running guest.
func (s *Server) plugCard(g *Guest, key string) error {
	n, card := s.nodes[g.Node], parseCard(g.Pending[key])
	if n.checkPlug(card) != nil {
		status := 6400 // the script's exit code is its last errno
		if n.bridge(card["bridge"]) == nil {
			status = 512
		}
		return fmt.Errorf("VM %d qmp command 'netdev_add' failed - network script "+
			"/usr/libexec/qemu-server/pve-bridge-hotplug failed with status %d", g.VMID, status)
	}
	if err := s.checkMTU(n, key, card); err != nil {
		return err
	}
	g.setCardFault(key, CardFault{})
	s.effect(g, "plug", key)
	return nil
}

const bridgeMTU = 1500

// checkMTU is what Proxmox itself asks of a virtio card's bridge. Other faults are left to QEMU's script.
func (s *Server) checkMTU(n *node, key string, card properties) error {
	mtu := number(card["mtu"])
	switch {
	case card["model"] != "virtio" || card["bridge"] == "" || mtu == 0 && s.options.Major == 8:
		return nil
	case n.bridge(card["bridge"]) == nil:
		return fmt.Errorf("bridge '%s' does not exist", card["bridge"])
	case mtu > 1 && mtu < 576:
		return fmt.Errorf("netdev %s: MTU '%d' is smaller than the IP minimum MTU '576'", key, mtu)
	case mtu > bridgeMTU && n.layout != nil:
		//nolint:staticcheck // Proxmox's words
		return fmt.Errorf("netdev %s: MTU '%d' is bigger than the bridge MTU '%d' - adjust the MTU for the network "+
			"device in the VM configuration, while ensuring that the bridge is configured as desired.",
			key, mtu, bridgeMTU)
	}
	return nil
}
