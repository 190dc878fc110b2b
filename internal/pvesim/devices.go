package pvesim

import (
	"strings"
)

// The properties that each option's value can have, other than a drive's or the CPU's.

var cardModels = strings.Fields("e1000 e1000-82540em e1000-82544gc e1000-82545em e1000e i82551 i82557b i82559er " +
	"ne2k_isa ne2k_pci pcnet rtl8139 virtio vmxnet3")

func modelAliases() map[string]string {
	aliases := map[string]string{}
	for _, model := range cardModels {
		aliases[model] = "macaddr"
	}
	return aliases
}

var (
	cardSchema = schema{
		main: "model", required: []string{"model"}, aliases: modelAliases(),
		flags: []string{"firewall", "link_down", "host-tunnel"},
		fields: rules{
			"model": oneOf(strings.Join(cardModels, " ")), "macaddr": macAddress, "bridge": bridgeID,
			"queues": integer(0, 64), "rate": decimal(0, unbounded), "mtu": integer(1, 65520),
			"tag": integer(1, 4094), "trunks": matching(rangesShape),
		},
	}
	ipConfigSchema = schema{
		fields: rules{"ip": ipv4Config, "gw": ipv4, "ip6": ipv6Config, "gw6": ipv6},
		needs:  map[string]string{"gw": "ip", "gw6": "ip6"},
	}
	snippetsSchema = schema{fields: each("meta network user vendor", volumeID)}

	memorySchema = schema{
		main: "current", required: []string{"current"}, fields: rules{"current": integer(16, unbounded)},
	}
	numaNodeSchema = schema{
		required: []string{"cpus"},
		fields: rules{
			"cpus": matching(rangesShape), "hostnodes": matching(rangesShape),
			"memory": decimal(-unbounded, unbounded), "policy": oneOf("preferred bind interleave"),
		},
	}
	sharedMemorySchema = schema{
		required: []string{"size"}, fields: rules{"size": integer(1, unbounded), "name": matching(`[a-zA-Z0-9-]+`)},
	}

	agentSchema = schema{
		main: "enabled", required: []string{"enabled"}, fields: rules{"type": oneOf("virtio isa")},
		flags:   []string{"enabled", "fstrim_cloned_disks", "freeze-fs"},
		aliases: map[string]string{"freeze-fs-on-backup": "freeze-fs", "guest-fsfreeze": "freeze-fs"},
	}
	bootSchema = schema{
		main: "legacy",
		fields: rules{
			"legacy": matching(`[acdn]{1,4}`), "order": listOf(format(isBootDevice, "invalid boot device 'VALUE'")),
		},
	}
	machineSchema = schema{
		main: "type", flags: []string{"enable-s3", "enable-s4"},
		fields: rules{
			"type":   matching(`pc|q35|pc(-i440fx|-q35)?-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?|virt(-\d+(\.\d+)+)?(\+pve\d+)?`),
			"viommu": oneOf("intel virtio"), "aw-bits": decimal(32, 64),
		},
	}
	smbiosSchema = schema{
		flags: []string{"base64"},
		fields: merge(rules{"uuid": matching(uuidShape)},
			each("version serial manufacturer product sku family", matching(`[A-Za-z0-9+/]+={0,2}`))),
	}
	displaySchema = schema{
		main: "type",
		fields: rules{
			"type":   oneOf("cirrus qxl qxl2 qxl3 qxl4 none serial0 serial1 serial2 serial3 std virtio virtio-gl vmware"),
			"memory": integer(4, 512), "clipboard": oneOf("vnc"),
		},
	}
	spiceSchema = schema{flags: []string{"foldersharing"}, fields: rules{"videostreaming": oneOf("off all filter")}}
	audioSchema = schema{
		required: []string{"device"},
		fields:   rules{"device": oneOf("ich9-intel-hda intel-hda AC97"), "driver": oneOf("spice none")},
	}
	watchdogSchema = schema{
		main:   "model",
		fields: rules{"model": oneOf("i6300esb ib700"), "action": oneOf("reset shutdown poweroff pause debug none")},
	}
	randomSchema = schema{
		main: "source", required: []string{"source"},
		fields: merge(rules{"source": oneOf("/dev/urandom /dev/random /dev/hwrng")},
			each("max_bytes period", integer(-unbounded, unbounded))),
	}

	usbSchema = schema{
		main: "host", flags: []string{"usb3"},
		fields: rules{
			"host": matching(`(?i)(0x)?[0-9a-f]{4}:(0x)?[0-9a-f]{4}|\d+-\d+(\.\d+)*|spice`), "mapping": configID,
		},
	}
	pciSchema = schema{
		main: "host", flags: []string{"rombar", "pcie", "x-vga", "legacy-igd"},
		fields: merge(each("vendor-id device-id sub-vendor-id sub-device-id", matching(`0x[0-9a-fA-F]{4}`)), rules{
			"host": matching(pciShape + `(;` + pciShape + `)*`), "mapping": configID,
			"romfile": matching(`[^,;]+`), "mdev": matching(`[^/.:]+`), "driver": oneOf("vfio keep"),
		}),
	}
	directorySchema = schema{
		main: "dirid", required: []string{"dirid"}, flags: []string{"direct-io", "expose-xattr", "expose-acl"},
		fields: rules{"dirid": configID, "cache": oneOf("auto always metadata never")},
	}
)

const pciShape = `([a-f0-9]{4,}:)?[a-f0-9]{2}:[a-f0-9]{2}(\.[a-f0-9])?`

var (
	isBusSlot     = like(`ide[0-3]|sata[0-5]|scsi([12]?\d|30)|virtio(\d|1[0-5])`)
	isOtherBooter = like(`net([12]?\d|3[01])|usb(\d|1[0-3])|hostpci(\d|1[0-5])`)
)

func isBootDevice(key string) bool { return isBusSlot(key) || isOtherBooter(key) }
