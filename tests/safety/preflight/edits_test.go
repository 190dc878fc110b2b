package preflight

import (
	"fmt"

	"fleet.vms/internal/pvesim"
)

// edit is one VM of a configuration with flat blocks, and a change to it.
type edit struct {
	name          string
	before, after string                             // its arguments, with ; for a line end. With no before it is a create
	byHand        func(sim *pvesim.Server, vmid int) // done between the two
	summary       string                             // of its refusal; "" for an edit that must go through
	words         string                             // the cause, in that refusal
}

// The guests that are made by hand, to be cloned.
const (
	localTemplate  = "vm_id = 9000;node_name = \"pve1\""
	sharedTemplate = "vm_id = 9001;node_name = \"pve1\""
	oddTemplate    = "vm_id = 9002;node_name = \"pve1\"" // with a local ISO, 4 cores and a card on vmbr1
	noTemplate     = "vm_id = 9003"
)

func addTemplates(sim *pvesim.Server) {
	for vmid, config := range map[int]map[string]string{
		9000: {"template": "1", "scsi0": "local-zfs:4", "net0": "virtio,bridge=vmbr0"},
		9001: {"template": "1", "scsi0": "nfs:4"},
		9002: {"template": "1", "scsi0": "nfs:4", "ide2": pvesim.InstallerISO + ",media=cdrom", "cores": "4", "net0": "virtio,bridge=vmbr1"},
		9003: {"scsi0": "local-zfs:4"},
		9009: {"template": "1", "hugepages": "2"},
	} {
		sim.AddGuest(pvesim.Guest{VMID: vmid, Config: config})
	}
}

const (
	onSecond = `node_name = "pve2";`
	stopped  = `started = false;`
	plain    = `description = "x";`

	publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBal27tsvqtpt9PyzIzullEYsk44gblVUMEh6t81q9iv"
)

func card(arguments string) string  { return "network_device {;" + arguments + ";};" }
func cores(arguments string) string { return "cpu {;" + arguments + ";};" }
func clone(arguments string) string { return "clone {;" + arguments + ";};" }

func disk(store, arguments string) string {
	return `disk {;interface = "scsi0";datastore_id = "` + store + `";` + arguments + ";};"
}

func cloud(arguments string) string {
	return `initialization {;datastore_id = "local-zfs";` + arguments + ";};"
}

func snapshot(sim *pvesim.Server, vmid int) { sim.TakeSnapshot(vmid, "keep") }

func pluggable(mb int) string {
	return fmt.Sprintf(`hotplug = "memory";memory {;dedicated = %d;};`, mb) + cores("numa = true")
}

var (
	zfs = disk("local-zfs", "size = 1")
	lvm = disk("local-lvm", "size = 1")
)

// refusedEdits fail in Proxmox, or in the provider after it has begun.
var refusedEdits = []edit{
	{"new-bridge", "", card(`bridge = "vmbr9"`), nil, "No such bridge", "vmbr0, vmbr1"},
	{"second-card", card(""), card("") + card(`bridge = "lan"`), nil, "No such bridge", `net1 on "lan"`},
	{"bridge-and-stop", card(""), card(`bridge = "vmbr9"`) + stopped, nil, "No such bridge", `net0 on "vmbr9"`},
	{"bridge-down", card(""), card(`bridge = "vmbr2"`), nil, "Bridge can't take the card", "not active"},
	{"tag-without-port", card(""), card(`bridge = "vmbr3";vlan_id = 7`), nil, "Bridge can't take the card", "has no port"},
	{"trunks", card(""), card(`trunks = "10\u003b11"`), nil, "Bridge can't take the card", "trunks"},
	{"start-tag-without-port", card(`bridge = "vmbr3";vlan_id = 7`) + stopped, card(`bridge = "vmbr3";vlan_id = 7`), nil, "Bridge can't take the card", "has no port"},
	{"large-mtu", card(""), card("mtu = 9000"), nil, "Bridge can't take the card", "MTU 1500, below the card's 9000"},
	{"small-mtu", "", card("mtu = 500"), nil, "Proxmox refuses this value", "576 or more"},
	{"vlan-too-high", card(""), card("vlan_id = 5000"), nil, "Proxmox refuses this value", "VLAN 5000"},
	{"sockets", plain, cores("cores = 3;sockets = 2"), nil, "Too many cores", "3 cores on each of 2 sockets"},
	{"hotplugged", plain, cores("cores = 8;hotplugged = 1"), nil, "Too many cores", "8 cores"},
	{"new-cores", "", onSecond + cores("cores = 3"), nil, "Too many cores", "pve2 has 2 CPUs"},

	{"new-store", "", disk("tank", "size = 1"), nil, "No such store", "local-lvm, local-zfs, nfs"},
	{"no-images", zfs, disk("local", "size = 1"), nil, "Store can't be used", "holds no disks"},
	{"new-format", "", disk("local-zfs", `file_format = "qcow2"`), nil, "Store lacks the format", "scsi0 as qcow2"},
	{"cloud-format", cloud(""), cloud(`file_format = "qcow2"`), nil, "Store lacks the format", "cloud-init drive as qcow2"},
	{"efi-store", "", `efi_disk {;datastore_id = "local";};`, nil, "Store can't be used", `"local"`},
	{"no-image", "", disk("local-zfs", `import_from = "local:import/cloud.qcow"`), nil, "Image is missing", `mean "local:import/cloud.qcow2"`},
	{"large-image", "", disk("local-zfs", `size = 2;import_from = "local:import/cloud.qcow2"`), nil, "Disk would be shrunk", "3 or more"},
	{"no-volume", "", disk("local-zfs", `path_in_datastore = "vm-555-disk-0"`), nil, "Volume is missing", "local-zfs:vm-555-disk-0 at scsi0"},
	{"no-archive", "", disk("local-zfs", `import_from = "local:import/app.ova/disk1.vmdk"`), nil, "Image is missing", "needs local:import/app.ova to"},
	{"no-pool", "", `pool_id = "prod";`, nil, "No such pool", `"prod"`},

	{"move-snapshot", zfs, lvm, snapshot, "Snapshot is in the way", "snapshot keep"},
	{"template-snapshot", zfs + stopped, zfs + "template = true;", snapshot, "Snapshot is in the way", "become a template"},

	{"migrate-bridge", card(`bridge = "vmbr1"`), onSecond + card(`bridge = "vmbr1"`), nil, "No such bridge", "pve2 are: vmbr0."},
	{"migrate-then-card", card(`bridge = "vmbr1"`), onSecond + card(""), nil, "No such bridge", "a run of its own"},
	{"migrate-cores", cores("cores = 4"), onSecond + cores("cores = 4"), nil, "Too many cores", "pve2 has 2"},
	{"migrate-then-cores", cores("cores = 4"), onSecond + cores("cores = 2"), nil, "Too many cores", "a run of its own"},
	{"migrate-snapshot", zfs, onSecond + zfs, snapshot, "Snapshot is in the way", "snapshot keep"},
	{"migrate-lvm-snapshot", lvm + stopped, onSecond + lvm + stopped, snapshot, "Snapshot is in the way", "snapshot keep"},
	{"migrate-linked", clone(localTemplate + ";full = false"), onSecond + clone(localTemplate+";full = false"), nil, "VM can't migrate", "linked clone"},

	{"no-template", "", clone("vm_id = 9999"), nil, "Template is missing", "no such guest"},
	{"template-elsewhere", "", onSecond + clone("vm_id = 9000"), nil, "Template is missing", "on node pve1"},
	{"linked-to-vm", "", clone(noTemplate + ";full = false"), nil, "Clone can't be made", "no template"},
	{"linked-with-store", "", clone(localTemplate + `;full = false;datastore_id = "nfs"`), nil, "Clone can't be made", "stays in"},
	{"linked-across", "", onSecond + clone(localTemplate+";full = false"), nil, "Clone can't be made", "can't leave the store"},
	{"shared-to-local", "", onSecond + clone(sharedTemplate+`;datastore_id = "local-zfs"`), nil, "Clone can't be made", "only a shared store"},
	{"clone-store", "", clone(localTemplate + `;datastore_id = "tank"`), nil, "No such store", `"tank"`},
	{"clone-shrinks", "", clone(localTemplate) + zfs, nil, "Disk would be shrunk", "4 or more"},
	{"clone-iso", "", onSecond + clone(oddTemplate) + cores("") + card(""), nil, "Clone can't be made", "in its drive"},

	{"queues", "", `disk {;interface = "virtio0";datastore_id = "local-zfs";queues = 4;};`, nil, "Proxmox refuses this value", "only SCSI"},
	{"slot", "", `disk {;interface = "sata6";datastore_id = "local-zfs";};`, nil, "Proxmox refuses this value", `"sata6"`},
	{"tag", plain, `tags = ["b/c"];`, nil, "Proxmox refuses this value", `"b/c"`},
	{"balloon", plain, "memory {;dedicated = 256;floating = 512;};", nil, "Proxmox refuses this value", "balloon"},
	{"plugs-little", plain, pluggable(512), nil, "VM would not start again", "1024 MB or more"},
	{"plugs-unevenly", "", pluggable(1800), nil, "VM would not start again", "1536 or 2048 MB"},
	{"plugs-large-modules", "", pluggable(17920), nil, "VM would not start again", "17408 or 18432 MB"},
	{"plugs-without-numa", "", `hotplug = "memory";memory {;dedicated = 1024;};`, nil, "VM would not start again", "without NUMA"},
	{"hugepages", "", clone("vm_id = 9009"), nil, "VM would not start again", "hugepages without NUMA"},
	{"usb-unnamed", plain, "usb {;usb3 = true;};", nil, "Proxmox refuses this value", "usb0 that names no device"},
	{"address", "", cloud(`ip_config {;ipv4 {;address = "192.0.2.5";};}`), nil, "Proxmox refuses this value", "prefix length"},
	{"ssh-key", "", cloud(`user_account {;keys = ["~/.ssh/id_ed25519.pub"];}`), nil, "Proxmox refuses this value", "no public key"},
	{"short-key", "", cloud(`user_account {;keys = ["` + publicKey[:60] + `"];}`), nil, "Proxmox refuses this value", "cut short"},
}

// unseenEdits are refused although the simulator takes them: it has no wire, no QEMU, and reads no snippet.
var unseenEdits = []edit{
	{"vlan-not-carried", card(""), card(`bridge = "vmbr1";vlan_id = 20`), nil, "Bridge can't take the card", "10-19 30, and not 20"},
	{"native-aio", "", disk("local-zfs", `aio = "native";cache = "writeback"`), nil, "Proxmox refuses this value", "aio = native"},
	{"plugged", "", cores("cores = 2;hotplugged = 3"), nil, "Proxmox refuses this value", "3 vCPUs plugged in"},
	{"no-snippet", "", cloud(`user_data_file_id = "local:snippets/users.yaml"`), nil, "Snippet is missing", "user.yaml"},
	{"moved-format", disk("nfs", `file_format = "qcow2"`), disk("local-zfs", `file_format = "qcow2"`), nil, "Store lacks the format", "raw"},
}

// goodEdits each lie next to one that is refused.
var goodEdits = []edit{
	{name: "vlans", after: card(`vlan_id = 7`) + card(`bridge = "vmbr1";vlan_id = 30`) + card(`bridge = "vmbr3"`)},
	{name: "mtus", after: card("mtu = 1500") + card("mtu = 1") + card(`model = "e1000";mtu = 9000`)},
	{name: "any-vlan-without-port", after: card(`bridge = "vmbr4";vlan_id = 20`)},
	{name: "attached", after: disk("local-zfs", `size = 4;path_in_datastore = "vm-9003-disk-0"`)},
	{name: "all-cores", before: plain, after: cores("cores = 2;sockets = 2")},
	{name: "ssd-on-virtio", after: `disk {;interface = "virtio15";datastore_id = "nfs";ssd = true;file_format = "qcow2";};`},
	{name: "image", after: disk("local-zfs", `size = 3;import_from = "local:import/cloud.qcow2"`)},
	{name: "key", after: cloud(`user_account {;keys = ["` + publicKey + ` me@my laptop"];}`)},
	{name: "snippet", after: cloud(`user_data_file_id = "local:snippets/user.yaml"`)},
	{name: "migrate-and-card", before: card("") + zfs, after: onSecond + card("vlan_id = 7") + zfs},
	{name: "migrate-zfs-snapshot", before: zfs + stopped, after: onSecond + zfs + stopped, byHand: snapshot},
	{
		name: "migrate-shared-snapshot", before: disk("nfs", `file_format = "qcow2"`),
		after: onSecond + disk("nfs", `file_format = "qcow2"`), byHand: snapshot,
	},
	{name: "plugs-evenly", before: plain, after: pluggable(1536)},
	{name: "linked", after: clone(localTemplate + ";full = false")},
	{name: "full-across", after: onSecond + clone(localTemplate+`;datastore_id = "local-lvm"`)},
	{name: "linked-shared", after: onSecond + clone(sharedTemplate+";full = false")},
	{name: "copy-of-vm", after: clone(noTemplate) + disk("local-lvm", "size = 4")},
}
