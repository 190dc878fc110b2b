package impact

import (
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/guest"
)

// hotplugs reports whether Proxmox takes a VM's hotplug setting to have a feature.
func hotplugs(g guest.Guest, feature string) bool {
	setting := strings.ReplaceAll(g.Value.Get("hotplug").Text(), " ", "")
	if setting == "" || setting == "1" {
		setting = "network,disk,usb"
	}
	return slices.Contains(strings.Split(setting, ","), feature)
}

// trusts reports whether the provider leaves a change to hotplug. It goes by the
// planned setting, not by the one in force, and takes 1 to mean every feature. One that is not known yet may have none.
func (u *update) trusts(feature string) bool {
	setting := u.after.Value.Get("hotplug")
	return !setting.Unknown() && (hotplugs(u.after, feature) || setting.Text() == "1")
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
	switched := func(what string) bool { return hotplugs(u.before, what) != hotplugs(u.after, what) }
	if switched("cpu") || switched("memory") {
		return pending
	}
	return usual
}

func cpuHotplug(u *update, _ *difference, usual way) way {
	switch {
	case !u.trusts("cpu"):
		return usual
	case !hotplugs(u.before, "cpu"):
		return pending
	}
	return live
}

func memoryHotplug(u *update, d *difference, usual way) way {
	switch {
	case !u.trusts("memory") || d.after.Int() <= d.before.Int():
		return usual
	case d.key() == "memory.dedicated" && hotplugs(u.before, "memory"),
		d.key() == "memory.floating" && d.before.Int() > 0:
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
	if !u.trusts("disk") {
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
