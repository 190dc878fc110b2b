package pvesim

import (
	"slices"
	"strconv"
	"strings"
)

// option is what the API's schema says of one key of a guest's configuration.
type option struct {
	privileges []string // any one will do; none means root only
	numeric    bool     // the API sends it as a number
	count      int      // for an indexed family such as scsi, how many there are
	rule       rule
}

func needs(privileges ...string) option { return option{privileges: privileges} }

func (o option) times(count int) option {
	o.count = count
	return o
}

func (o option) with(r rule) option {
	o.rule = r
	return o
}

func (o option) flag() option {
	o.numeric = true
	return o.with(boolean)
}

func (o option) between(least, most int) option {
	o.numeric = true
	return o.with(integer(least, most))
}

func (o option) atLeast(least int) option { return o.between(least, unbounded) }

func (o option) oneOf(words string) option { return o.with(oneOf(words)) }

func (o option) made(sc schema) option { return o.with(sc.check) }

var (
	rootOnly  = option{}
	cpu       = needs("VM.Config.CPU")
	memory    = needs("VM.Config.Memory")
	hardware  = needs("VM.Config.HWType")
	general   = needs("VM.Config.Options")
	disk      = needs("VM.Config.Disk")
	network   = needs("VM.Config.Network")
	cloudInit = needs("VM.Config.Cloudinit", "VM.Config.Network")
)

var vmOptions = map[string]option{
	"cores": cpu.atLeast(1), "sockets": cpu.atLeast(1), "smp": cpu.atLeast(1), "vcpus": cpu.atLeast(1),
	"cpu": cpu.made(cpuSchema), "cpulimit": cpu.with(decimal(0, 128)), "cpuunits": cpu.between(1, 262144),
	"numa": cpu.flag(), "numa#": cpu.times(8).made(numaNodeSchema),

	"memory": memory.made(memorySchema), "balloon": memory.atLeast(0), "shares": memory.between(0, 50000),
	"allow-ksm": memory.flag(),

	"acpi": hardware.flag(), "kvm": hardware.flag(), "tablet": hardware.flag(),
	"hotplug": hardware.with(hotplugFeatures), "machine": hardware.made(machineSchema),
	"smbios1": hardware.with(rule(smbiosSchema.check).and(atMost(512))),
	"scsihw":  hardware.oneOf("lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi"),
	"vga":     hardware.made(displaySchema), "watchdog": hardware.made(watchdogSchema),
	"audio0": hardware.made(audioSchema), "rng0": hardware.made(randomSchema),
	"serial#": hardware.times(4).with(matching(`/dev/.+|socket`)), "usb#": hardware.times(14).made(usbSchema),
	"hostpci#": hardware.times(16).made(pciSchema),

	"name": general.with(dnsName), "description": general.with(atMost(8192)), "tags": general.with(tagList),
	"agent": general.made(agentSchema), "bios": general.oneOf("seabios ovmf"), "startup": general.with(startupOrder),
	"ostype": general.oneOf("other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris"),
	"keyboard": general.oneOf(
		"de de-ch da en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk nl no pl pt pt-br sv sl tr"),
	"onboot": general.flag(), "protection": general.flag(), "template": general.flag(), "localtime": general.flag(),
	"reboot": general.flag(), "autostart": general.flag(), "tdf": general.flag(),
	"migrate_speed": general.atLeast(0), "migrate_downtime": general.with(decimal(0, unbounded)),
	"startdate": general.with(matching(`now|\d{4}-\d\d?-\d\d?(T\d\d?:\d\d?:\d\d?)?`)),
	"freeze":    needs("VM.PowerMgmt").flag(),

	"boot": disk.made(bootSchema), "bootdisk": disk.with(format(isBusSlot, "invalid boot disk 'VALUE'")),
	"vmstatestorage": disk.with(storeID), "virtiofs#": disk.times(10).made(directorySchema),
	"ide#": slots("ide", 4), "sata#": slots("sata", 6), "scsi#": slots("scsi", 31), "virtio#": slots("virtio", 16),
	"efidisk#": slots("efidisk", 1), "tpmstate#": slots("tpmstate", 1), "unused#": slots("unused", 256),
	"cdrom": disk.made(driveSchemas["ide"]),

	"net#": network.times(32).made(cardSchema),

	"ipconfig#": cloudInit.times(32).made(ipConfigSchema), "nameserver": cloudInit.with(addressList),
	"searchdomain": cloudInit, "ciuser": cloudInit, "cipassword": cloudInit, "sshkeys": cloudInit.with(urlEncoded),
	"citype": cloudInit.oneOf("configdrive2 nocloud opennebula"), "cicustom": cloudInit.made(snippetsSchema),
	"ciupgrade": cloudInit.flag(),

	"args": rootOnly, "amd-sev": rootOnly, "intel-tdx": rootOnly, "arch": rootOnly.oneOf("x86_64 aarch64"),
	"affinity":  rootOnly.with(format(like(`\d+(-\d+)?(,\d+(-\d+)?)*`), "unable to parse cpuset option")),
	"hugepages": rootOnly.oneOf("any 2 1024"), "keephugepages": rootOnly.flag(),
	"hookscript": rootOnly.with(volumeID), "ivshmem": rootOnly.made(sharedMemorySchema),
	"vmgenid": rootOnly.with(matching(uuidShape + `|[01]`)), "spice_enhancements": rootOnly.made(spiceSchema),
	"parallel#": rootOnly.times(3).with(matching(`/dev/parport\d+|/dev/usb/lp\d+`)),
	"lock":      rootOnly.oneOf("backup clone create migrate rollback snapshot snapshot-delete suspending suspended"),
}

func slots(bus string, count int) option { return disk.times(count).made(driveSchemas[bus]) }

// keptOptions are written by Proxmox alone. A request can only delete them.
var keptOptions = map[string]option{
	"meta": rootOnly, "parent": rootOnly, "snaptime": rootOnly.atLeast(0), "vmstate": disk,
	"runningcpu": cpu, "runningmachine": hardware, "running-nets-host-mtu": network,
}

var containerOptions = map[string]option{
	"cores": cpu.atLeast(1), "cpulimit": cpu, "cpuunits": cpu.atLeast(0),
	"memory": memory.atLeast(16), "swap": memory.atLeast(0),
	"rootfs": disk, "mp#": disk.times(256), "unused#": disk.times(256),
	"net#": network.times(32), "hostname": network.with(dnsName),
	"nameserver": network.with(addressList), "searchdomain": network,
	"arch": general, "cmode": general.oneOf("shell console tty"), "console": general.flag(), "tty": general.atLeast(0),
	"description": general, "onboot": general.flag(), "ostype": general,
	"protection": general.flag(), "startup": general,
	"tags": general.with(tagList), "template": general.flag(), "unprivileged": general.flag(), "features": general,
	"timezone": general, "env": general, "entrypoint": general, "lock": general, "debug": general.flag(),
	"hookscript": rootOnly, "dev#": rootOnly.times(256),
}

func lookupOption(kind Type, key string) (option, bool) {
	table := vmOptions
	if kind == Container {
		table = containerOptions
	} else if o, kept := keptOptions[key]; kept {
		return o, true
	}
	if o, ok := table[key]; ok {
		return o, !strings.HasSuffix(key, "#")
	}
	name := family(key)
	index := number(key[len(name):])
	o, ok := table[name+"#"]
	return o, ok && key == name+strconv.Itoa(index) && index < o.count
}

func isCloudInitOption(key string) bool {
	o, _ := lookupOption(VM, key)
	return slices.Equal(o.privileges, cloudInit.privileges)
}
