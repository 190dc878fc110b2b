package impact

import (
	"cmp"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/addr"
)

// Checked are the releases of bpg/proxmox that the tables were checked against.
var Checked = []string{"0.111.1"}

// Unchecked returns a warning if this is a release of bpg/proxmox that the tables were not checked against, else nil.
func Unchecked(p addr.Provider, version string) *fault.Fault {
	if p.Namespace != "bpg" || p.Type != "proxmox" || slices.Contains(Checked, version) {
		return nil
	}
	return fault.New(fault.Environment, "Impacts may be inexact",
		"The rules that predict restarts were checked against bpg/proxmox %s, and this run uses %s.",
		strings.Join(Checked, ", "), cmp.Or(version, "a build from dev_overrides")).
		Then("Read its release notes. A restart that the plan lacks is blocked, unless vms_enforce is false.")
}

// way is how the provider brings one difference about on a running guest, mildest first.
type way int

const (
	computed way = iota // not a setting: the provider reports it
	local               // kept in the state alone; Proxmox never hears of it
	power               // the guest is started or shut down
	live                // written, and in force at once
	pending             // written with no power call, but Proxmox holds it until the next start
	migrate             // the guest moves to another node, running
	reboot              // done while it runs, then a reboot follows
	cycle               // written, then the guest is shut down and started
	offline             // the guest is shut down first, as this can't be done while it runs
	unruled             // no row covers it
	detach              // the guest loses a disk
	replace             // the provider destroys the guest and makes another
)

// row says what a change to some attributes does.
type row struct {
	block      string // the nested block that holds them, with dots; "" for the top
	attributes string // with spaces between; "." is the block itself, when one is added or removed
	way        way
	unless     condition // nil if it always goes that way
}

// A condition returns the way that a difference really goes, given the row's usual one.
type condition func(u *update, d *difference, usual way) way

var vmRows = []row{
	{"", "id ipv4_addresses ipv6_addresses mac_addresses network_interface_names", computed, nil},
	{"", "migrate reboot reboot_after_update purge_on_destroy stop_on_destroy delete_unreferenced_disks_on_destroy",
		local, nil},
	{"", "timeout_clone timeout_create timeout_migrate timeout_move_disk timeout_reboot timeout_shutdown_vm " +
		"timeout_start_vm timeout_stop_vm", local, nil},
	{"", "started", power, notYetKnown},
	{"", "template", offline, nil},
	{"", "name description tags on_boot protection pool_id hook_script_file_id", live, nil},
	{"", "hotplug", live, cpuOrMemorySwitched},
	{"", "node_name", migrate, nil}, // without migrate = true, the provider replaces
	{"", "acpi bios boot_order keyboard_layout kvm_arguments machine scsi_hardware tablet_device", cycle, nil},
	{"", "vm_id", replace, nil},

	// Left alone, the provider cycles for these too. We keep the difference from it.
	{"agent", "timeout", local, withItsBlock(cycle)},
	{"agent.wait_for_ip", ". disabled ipv4 ipv6", local, nil},
	{"agent", ". enabled trim type", cycle, nil},

	{"cpu", ". affinity architecture cores flags limit numa sockets type units", cycle, nil},
	{"cpu", "hotplugged", cycle, cpuHotplug},
	{"memory", "dedicated floating shared", cycle, memoryHotplug},
	{"memory", ". hugepages keep_hugepages", cycle, nil},

	{"disk", ".", live, diskPlugged},
	{"disk", "size", live, noDiskHotplug},
	{"disk", "backup replicate serial", live, nil},
	{"disk.speed",
		". read read_burstable write write_burstable iops_read iops_read_burstable iops_write iops_write_burstable",
		live, nil},
	{"disk", "cache discard iothread ssd", pending, nil},
	{"disk", "aio queues", cycle, nil},
	{"disk", "datastore_id", offline, nil},
	{"disk", "file_format import_from", local, nil},        // never applied to a disk that exists
	{"disk", "interface path_in_datastore", computed, nil}, // disks are paired by interface, and keep their volume
	{"disk", "file_id", replace, nil},
	{"cdrom", "enabled file_id", live, nil},
	{"cdrom", ". interface", pending, nil},
	{"efi_disk", ". file_format pre_enrolled_keys", cycle, nil},
	{"efi_disk", "datastore_id", offline, withItsBlock(cycle)},
	{"efi_disk", "type", replace, withItsBlock(cycle)},
	{"tpm_state", ". datastore_id", offline, nil},
	{"tpm_state", "version", replace, withItsBlock(offline)},

	{"network_device", "bridge vlan_id trunks firewall rate_limit disconnected", live, nil},
	{"network_device", ". enabled mac_address model mtu queues", live, noNetworkHotplug},

	{"initialization", ". datastore_id file_format interface", offline, nil},
	{"initialization", "upgrade", cycle, nil},
	{"initialization.dns", ". domain servers", cycle, nil},
	{"initialization.ip_config", ".", cycle, nil},
	{"initialization.ip_config.ipv4", ". address gateway", cycle, nil},
	{"initialization.ip_config.ipv6", ". address gateway", cycle, nil},
	{"initialization.user_account", ". keys password username", cycle, nil},
	{"initialization",
		"type meta_data_file_id network_data_file_id user_data_file_id vendor_data_file_id", replace, nil},

	{"hostpci", ". device id mapping mdev pcie rom_file rombar xvga", cycle, besideMigration},
	{"usb", ". host mapping usb3", cycle, besideMigration},
	{"numa", ". cpus device hostnodes memory policy", cycle, besideMigration},
	{"amd_sev", "allow_smt kernel_hashes no_debug no_key_sharing type", cycle, nil},
	{"amd_sev", ".", replace, nil},
	{"audio_device", ". device driver enabled", cycle, nil},
	{"operating_system", ". type", cycle, nil},
	{"rng", ". max_bytes period source", cycle, nil},
	{"serial_device", ". device", cycle, nil},
	{"vga", ". clipboard memory type", cycle, nil},
	{"virtiofs", ". cache direct_io expose_acl expose_xattr mapping", cycle, nil},
	{"watchdog", ". action enabled model", cycle, nil},
	{"smbios", ". family manufacturer product serial sku uuid version", pending, nil},
	{"startup", ". down_delay order up_delay", live, nil},
	{"clone", ". datastore_id full node_name retries vm_id", replace, nil},
}

// No switch holds a container's reboot back, so each counts as offline.
var containerRows = []row{
	{"", "id ipv4 ipv6", computed, nil},
	{"", "timeout_clone timeout_create timeout_delete timeout_start timeout_update", local, nil},
	{"wait_for_ip", ". ipv4 ipv6", local, nil},
	{"", "started", power, notYetKnown},
	{"", "description tags protection start_on_boot hook_script_file_id", live, nil},
	{"", "environment_variables", offline, nil},
	{"", "node_name pool_id template unprivileged vm_id", replace, nil},

	{"cpu", ". architecture cores limit units", live, nil},
	{"memory", ". dedicated swap", offline, nil},
	{"features", ". fuse keyctl mknod mount nesting", pending, nil},
	{"startup", ". down_delay order up_delay", live, nil},
	{"console", ". enabled tty_count type", offline, nil},
	{"device_passthrough", ". deny_write gid mode path uid", offline, nil},
	{"idmap", ". container_id host_id size type", offline, nil},

	{"disk", ". size", live, nil},
	{"disk", "acl quota replicate", pending, nil},
	{"disk", "mount_options", offline, nil},
	{"disk", "path_in_datastore", computed, nil},
	{"disk", "datastore_id", replace, nil},
	{"mount_point", "acl backup mount_options path quota read_only replicate shared", offline, nil},
	{"mount_point", "path_in_datastore", computed, nil},
	{"mount_point", ". size volume", replace, nil},

	{"network_interface",
		". bridge enabled firewall host_managed mac_address mtu name rate_limit vlan_id", offline, nil},
	{"initialization", ". entrypoint hostname", offline, nil},
	{"initialization.dns", ". domain server servers", offline, nil},
	{"initialization.ip_config", ".", offline, nil},
	{"initialization.ip_config.ipv4", ". address gateway", offline, nil},
	{"initialization.ip_config.ipv6", ". address gateway", offline, nil},
	{"initialization.user_account", ". keys password", replace, nil},
	{"operating_system", "type", offline, nil},
	{"operating_system", ". template_file_id", replace, nil},
	{"clone", ". datastore_id full node_name vm_id", replace, nil},
}

// tables holds each resource type's rows by attribute, as in cpu.cores, or by block.
var tables = map[string]map[string]row{guest.VMType: index(vmRows), guest.ContainerType: index(containerRows)}

func index(rows []row) map[string]row {
	table := map[string]row{}
	for _, r := range rows {
		for name := range strings.FieldsSeq(r.attributes) {
			table[strings.Trim(r.block+"."+name, ".")] = r
		}
	}
	return table
}

// Attributes returns the attributes and blocks of a resource type that have a rule, as in cpu.cores, sorted.
func Attributes(typ string) []string {
	var names []string
	for name := range tables[typ] {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// labels gives the attributes that a fleet's entry sets the names that they have there.
var labels = map[string]string{
	"cpu.cores": "cores", "cpu.type": "cpu_type", "cpu.numa": "numa",
	"memory.dedicated": "memory_mb", "memory.floating": "balloon_mb", "agent.timeout": "agent_timeout",
	"cdrom.file_id": "iso", "initialization.datastore_id": "cloud-init.datastore_id",
	"initialization.dns.servers":            "dns_servers",
	"initialization.ip_config.ipv4.address": "ipv4_address", "initialization.ip_config.ipv4.gateway": "ipv4_gateway",
}

// slots are the blocks that Proxmox numbers, with its name for them.
var slots = map[string]string{
	"network_device": "net", "network_interface": "net", "mount_point": "mp", "device_passthrough": "dev",
	"hostpci": "hostpci", "usb": "usb", "numa": "numa", "serial_device": "serial", "virtiofs": "virtiofs",
}

// foreignGuests are the guests of another provider, Telmate's, for which there are no rules.
var foreignGuests = []string{"proxmox_vm_qemu", "proxmox_lxc"}
