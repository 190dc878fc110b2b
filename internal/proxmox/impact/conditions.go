package impact

import (
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/guest"
)

// hotplugs reports whether a VM's hotplug setting has a feature. The provider
// goes by the planned setting, and Proxmox by the one in force.
func hotplugs(g guest.Guest, feature string) bool {
	switch setting := g.Value.Get("hotplug").Text(); setting {
	case "":
		return feature == "network" || feature == "disk" || feature == "usb"
	case "1":
		return true
	default:
		return slices.Contains(strings.Split(strings.ReplaceAll(setting, " ", ""), ","), feature)
	}
}

func notYetKnown(_ *update, d *difference, usual way) way {
	if d.after.Unknown() {
		return unruled
	}
	return usual
}

// withItsBlock is for an attribute that goes another way when its whole block comes or goes.
func withItsBlock(other way) condition {
	return func(u *update, d *difference, usual way) way {
		if block := d.names[0]; len(u.before.Value.Get(block).List()) != len(u.after.Value.Get(block).List()) {
			return other
		}
		return usual
	}
}

func cpuOrMemorySwitched(u *update, _ *difference, usual way) way {
	if hotplugs(u.before, "cpu") != hotplugs(u.after, "cpu") || hotplugs(u.before, "memory") != hotplugs(u.after, "memory") {
		return pending
	}
	return usual
}

func cpuHotplug(u *update, _ *difference, usual way) way {
	switch {
	case !hotplugs(u.after, "cpu"):
		return usual
	case !hotplugs(u.before, "cpu"):
		return pending
	}
	return live
}

func memoryHotplug(u *update, d *difference, usual way) way {
	switch {
	case !hotplugs(u.after, "memory") || d.after.Int() <= d.before.Int():
		return usual
	case d.key() == "memory.dedicated" && hotplugs(u.before, "memory"), d.key() == "memory.floating" && d.before.Int() > 0:
		return live
	}
	return pending
}

func diskPlugged(u *update, d *difference, usual way) way {
	switch {
	case d.after.Unknown():
		return unruled
	case d.removed():
		return detach
	case !u.plugs(d.slot):
		return pending
	}
	return usual
}

// plugs reports whether Proxmox adds or removes a disk at this interface while the VM runs.
func (u *update) plugs(iface string) bool {
	return hotplugs(u.before, "disk") && (strings.HasPrefix(iface, "scsi") || strings.HasPrefix(iface, "virtio"))
}

func noDiskHotplug(u *update, _ *difference, usual way) way {
	if !hotplugs(u.after, "disk") {
		return reboot
	}
	return usual
}

func noNetworkHotplug(u *update, _ *difference, usual way) way {
	if !hotplugs(u.before, "network") {
		return pending
	}
	return usual
}

// besideMigration is for devices of the node, which the provider takes off before the VM leaves it.
func besideMigration(u *update, d *difference, usual way) way {
	if u.before.Node != u.after.Node && !d.added() {
		return offline
	}
	return usual
}
