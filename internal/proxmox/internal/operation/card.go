package operation

import (
	"cmp"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// Proxmox changes a running card in one of two ways. For another model, MAC, MTU or count of queues it takes the
// device out of the guest and adds a new one. For another bridge or VLAN it only moves the host's end. So a device
// that it failed to add does not come back with a change of bridge.

func setsCard(w api.Waiting) bool { return guest.IsCard(w.Key) && w.Pending != nil }

func swapsDevice(w api.Waiting) bool { return device(string(w.Value)) != device(string(*w.Pending)) }

// plugsCards reports whether the hotplug setting in force lets Proxmox swap a card's device.
func plugsCards(pending []api.Waiting, config api.Config) bool {
	setting := config.Get("hotplug")
	if i := slices.IndexFunc(pending, func(w api.Waiting) bool { return w.Key == "hotplug" }); i >= 0 {
		setting = string(pending[i].Value)
	}
	return cmp.Or(setting, "1") == "1" || strings.Contains(setting, "network")
}

// unplugged returns the parts in force of a card whose change failed, of which one has to change to plug it.
func unplugged(w api.Waiting) string {
	if swapsDevice(w) {
		return device(string(w.Value))
	}
	return wiring(string(w.Value))
}

// stillUnplugged reports whether a card's option has all those parts as they were.
func stillUnplugged(was, card string) bool {
	return was != "" && (was == wiring(card) || was == device(card))
}

// wiring returns a card's option without the parts whose change does not connect it anew.
func wiring(card string) string {
	parts := slices.DeleteFunc(strings.Split(card, ","), func(part string) bool {
		name, _, _ := strings.Cut(part, "=")
		return slices.Contains([]string{"firewall", "link_down", "rate", "trunks"}, name)
	})
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

// device returns the parts of a card's option whose change swaps its device. Of the bridge, that is having one.
func device(card string) string {
	var parts []string
	for part := range strings.SplitSeq(wiring(card), ",") {
		switch name, _, _ := strings.Cut(part, "="); name {
		case "tag":
		case "bridge":
			parts = append(parts, name)
		default:
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ",")
}
