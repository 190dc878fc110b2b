package guest

import (
	"slices"
	"strings"
)

// What the provider knows of Proxmox's options, by their names without a number.

// wholeOptions are those that it reads as one value, or that only Proxmox itself writes.
var wholeOptions = map[bool]string{
	false: `acpi affinity amd-sev arch args audio balloon bios boot cicustom citype ciupgrade ciuser cores cpulimit
		cpuunits description hookscript hotplug hugepages ipconfig keephugepages keyboard machine memory name
		nameserver numa onboot ostype protection rng scsihw searchdomain serial smbios sockets sshkeys startup tablet
		tags template vcpus vga virtiofs watchdog ivshmem efidisk tpmstate usb
		digest meta vmgenid`,
	true: `arch cmode console cores cpulimit cpuunits description dev entrypoint env hookscript hostname memory
		nameserver onboot ostype protection searchdomain startup swap tags template tty unprivileged
		digest`,
}

const driveParts = `file volume size format media aio backup cache discard iothread queues replicate serial ssd
	iops_rd iops_rd_max iops_wr iops_wr_max mbps_rd mbps_rd_max mbps_wr mbps_wr_max import-from`

// knownParts are, of the other options, the parts that it keeps. It drops the rest when it writes the option.
var knownParts = map[bool]map[string]string{
	false: {
		"ide": driveParts, "sata": driveParts, "scsi": driveParts, "virtio": driveParts,
		"agent": "enabled fstrim_cloned_disks type", "cpu": "cputype flags",
		"hostpci": "host mapping mdev pcie rombar romfile x-vga",
		"net":     "model macaddr bridge firewall link_down mtu queues rate tag trunks",
	},
	true: {
		"rootfs":   "volume size acl mountoptions quota replicate",
		"mp":       "volume mp size acl backup mountoptions quota replicate ro shared",
		"net":      "name type bridge firewall gw gw6 host-managed hwaddr ip ip6 mtu rate tag",
		"features": "fuse keyctl mknod mount nesting",
	},
}

// Family returns an option's name without its number, as scsi for scsi2.
func Family(key string) string { return strings.TrimRight(key, "0123456789") }

// IsKnownOption reports whether the provider reads an option, or a part of it.
func IsKnownOption(container bool, key string) bool {
	family := Family(key)
	return slices.Contains(strings.Fields(wholeOptions[container]), family) || knownParts[container][family] != ""
}

// UnknownParts returns the parts of an option's value, such as hidden=1, that the provider has no argument for.
func UnknownParts(container bool, key, value string) []string {
	known := strings.Fields(knownParts[container][Family(key)])
	if len(known) == 0 {
		return nil
	}
	return slices.DeleteFunc(strings.Split(value, ","), func(part string) bool {
		name, text, named := strings.Cut(part, "=")
		isModel := IsCard(key) && macPattern.MatchString(text) // as in virtio=BC:24:11:00:00:01
		return !named || isModel || slices.Contains(known, name)
	})
}

// LostLimits names the limits in a drive's value that the provider has no argument for, if an update changes its speed.
// Those can't stay: Proxmox refuses mbps beside mbps_rd, and a burst's length without the burst.
func LostLimits(before, after Guest, key, value string) (names []string) {
	if after.speed(key).Cty().RawEquals(before.speed(key).Cty()) {
		return nil
	}
	for _, part := range UnknownParts(after.Container, key, value) {
		name, _, _ := strings.Cut(part, "=")
		if kind, _, _ := strings.Cut(name, "_"); kind == "bps" || kind == "mbps" || kind == "iops" {
			names = append(names, name)
		}
	}
	return names
}

// speed returns the speed block of a VM's disk, or the zero Value.
func (g Guest) speed(iface string) Value {
	for _, disk := range g.Value.Get("disk").List() {
		if blocks := disk.Get("speed").List(); disk.Get("interface").Text() == iface && len(blocks) > 0 {
			return blocks[0]
		}
	}
	return Value{}
}

// StartOptions returns the options of a VM's drive that can't be changed while it is plugged in, as in ssd=1.
func (g Guest) StartOptions(key string) (options []string) {
	for _, d := range SystemDrives {
		if d.Key == key {
			return []string{d.ToBeMadeAs(g.Value.Get(d.Block))}
		}
	}
	for _, disk := range g.Value.Get("disk").List() {
		if disk.Get("interface").Text() != key {
			continue
		}
		for _, name := range []string{"aio", "cache", "discard"} {
			if value := disk.Get(name).Text(); value != "" {
				options = append(options, name+"="+value)
			}
		}
		for _, name := range []string{"iothread", "ssd"} {
			if disk.Get(name).Bool() {
				options = append(options, name+"=1")
			}
		}
	}
	return options
}
