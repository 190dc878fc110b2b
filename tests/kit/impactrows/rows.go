package impactrows

// BaseVM is small enough for a node with two CPUs. Its card has no link and is not in its boot order,
// so nothing reaches the bridge.
const BaseVM = `name = hostname, description = note, vm_id = vmid, node_name = node, migrate = true, on_boot = false
	agent = {enabled = true}, cpu = {cores = 1, numa = true}, memory = {dedicated = 128}
	scsi_hardware = "virtio-scsi-single", boot_order = ["scsi0"], disk = [os], network_device = nic`

// parts can be named in any row, and so can the variables that Guest.Object sets.
const parts = `
	os    = {interface = "scsi0", size = 1, datastore_id = store}
	scsi2 = {interface = "scsi2", size = 1, datastore_id = store}
	scsi3 = {interface = "scsi3", size = 2, datastore_id = store}
	sata0 = {interface = "sata0", size = 1, datastore_id = store}
	tray  = {interface = "ide2", file_id = "none"}
	nic   = {bridge = bridge, disconnected = true}
	cloud = {
		interface = "ide0", datastore_id = store, dns = {servers = ["192.0.2.53"]}
		ip_config = {ipv4 = {address = "dhcp"}}
	}`

// VMs change every setting of a VM.
var VMs = []Row{
	{"timeouts", ``,
		`timeout_clone = 9, timeout_create = 900, timeout_migrate = 900, timeout_move_disk = 900
		timeout_reboot = 900, timeout_shutdown_vm = 900, timeout_start_vm = 900, timeout_stop_vm = 900`,
		"none", Nothing},
	{"switches", ``, `migrate = false, reboot = true, reboot_after_update = false, stop_on_destroy = true
		purge_on_destroy = false, delete_unreferenced_disks_on_destroy = false`, "none", Nothing},
	{"agent-timeout", ``, `agent = {timeout = "9m"}`, "none", Nothing},
	{"agent-wait", ``, `agent = {wait_for_ip = {ipv4 = true}}`, "none", Nothing},
	{"agent-timeout-and-tags", ``, `agent = {timeout = "9m"}, tags = ["fleet-check"]`, "live", Nothing},
	{"agent-trim", ``, `agent = {trim = true}`, "restart", Nothing},
	{"agent-off", `agent = {enabled = false}`, `cpu = {cores = 2}`, "restart hard", Nothing},
	{"agent-turned-off", ``, `agent = {enabled = false}`, "restart hard", Agent},
	{"agent-added", `agent = null`, `agent = {enabled = true}`, "restart", Agent},

	{"labels", ``, `name = "${hostname}-renamed", description = "${note} It has changed.", tags = ["fleet-check"]
		on_boot = true, protection = true`, "live", Nothing},
	{"pool", ``, `pool_id = "fleet"`, "live", Pool},
	{"hook", ``, `hook_script_file_id = "local:snippets/hook.sh"`, "live", Privilege},
	{"startup", ``, `startup = {order = 2}`, "live", Privilege},
	{"smbios", `smbios = {serial = "a"}`, `smbios = {serial = "b"}`, "live pending", Nothing},
	{"hotplug", ``, `hotplug = "disk,network"`, "live", Nothing},
	{"hotplug-cpu", ``, `hotplug = "disk,network,cpu"`, "live pending", Nothing},

	{"stop", ``, `started = false`, "stop", Nothing},
	{"start", `started = false`, `started = true`, "start", Nothing},
	{"stop-and-cores", ``, `started = false, cpu = {cores = 2}`, "stop", Nothing},
	{"start-and-cores", `started = false`, `started = true, cpu = {cores = 2}`, "start", Nothing},
	{"stopped", `started = false`, `cpu = {cores = 2}`, "live", Nothing},
	{"restart-forbidden", `reboot_after_update = false`, `cpu = {cores = 2}`, "live pending", Nothing},
	{"template", ``, `template = true`, "stop", Nothing},

	{"migrate", ``, `node_name = "pve2"`, "migrate", OtherNode},
	{"migrate-and-cores", ``, `node_name = "pve2", cpu = {cores = 2}`, "restart", OtherNode},
	{"migrate-without-usb", `usb = {host = "1-2"}`, `node_name = "pve2", usb = null`, "restart", OtherNode},
	{"node-without-migrate", `migrate = false`, `node_name = "pve2"`, "replace", OtherNode},
	{"vmid", ``, `vm_id = spare_vmid`, "replace", Nothing},
	{"clone", ``, `clone = {vm_id = 8000}`, "replace", Template},

	{"acpi", ``, `acpi = false`, "restart", Nothing},
	{"bios", ``, `bios = "ovmf"`, "restart", Nothing},
	{"boot-order", `cdrom = tray`, `boot_order = ["scsi0", "ide2"]`, "restart", Nothing},
	{"keyboard", ``, `keyboard_layout = "de"`, "restart", Nothing},
	{"kvm-arguments", ``, `kvm_arguments = "-no-hpet"`, "restart", Privilege},
	{"machine", ``, `machine = "q35"`, "restart", Nothing},
	{"scsi-hardware", ``, `scsi_hardware = "virtio-scsi-pci"`, "restart", Nothing},
	{"tablet", ``, `tablet_device = false`, "restart", Nothing},
	{"os-type", `operating_system = {type = "l26"}`, `operating_system = {type = "l24"}`, "restart", Nothing},
	{"audio", `vga = {type = "qxl"}`, `audio_device = {device = "AC97"}`, "restart", Nothing},
	{"rng", ``, `rng = {source = "/dev/urandom"}`, "restart", Nothing},
	{"serial", ``, `serial_device = {device = "socket"}`, "restart", Nothing},
	{"vga", ``, `vga = {type = "qxl"}`, "restart", Nothing},
	{"virtiofs", ``, `virtiofs = {mapping = "share"}`, "restart", HostDevice},
	{"watchdog", ``, `watchdog = {enabled = true}`, "restart", Nothing},
	{"hostpci", ``, `hostpci = {device = "hostpci0", id = "0000:01:00"}`, "restart", HostDevice},
	{"usb", ``, `usb = {host = "1-2"}`, "restart", HostDevice},
	{"numa-node", ``, `numa = {device = "numa0", cpus = "0", memory = 128, hostnodes = "0"}`, "restart", Nothing},
	{"sev-added", ``, `amd_sev = {type = "std"}`, "replace", Privilege},
	{"sev-changed", `amd_sev = {type = "std"}`, `amd_sev = {no_debug = true}`, "restart", Privilege},

	{"cores", `hotplug = "cpu"`, `cpu = {cores = 2}`, "restart", Nothing},
	{"cpu-limit", ``, `cpu = {limit = 1}`, "restart", Nothing},
	{"vcpus", `cpu = {cores = 2, hotplugged = 1}`, `cpu = {hotplugged = 2}`, "restart", Nothing},
	{"vcpus-hotplug", `hotplug = "cpu", cpu = {cores = 2, hotplugged = 1}`, `cpu = {hotplugged = 2}`, "live", Nothing},
	{"memory", ``, `memory = {dedicated = 192}`, "restart", Nothing},
	{"memory-hotplug", `hotplug = "memory", memory = {dedicated = 2048}`,
		`memory = {dedicated = 4096}`, "live", Gigabyte},
	{"memory-hotplug-down", `hotplug = "memory", memory = {dedicated = 2048}`,
		`memory = {dedicated = 1024}`, "restart", Gigabyte},
	{"memory-hotplug-new", ``, `hotplug = "memory", memory = {dedicated = 4096}`, "live pending", Gigabyte},
	{"memory-hotplug-one", `hotplug = "1", memory = {dedicated = 2048}`,
		`memory = {dedicated = 4096}`, "live pending", Gigabyte},
	{"balloon-on-hotplug", `hotplug = "memory", memory = {dedicated = 2048}`,
		`memory = {floating = 1024}`, "live pending", Gigabyte},
	{"hugepages", `hotplug = "memory", memory = {dedicated = 2048}`,
		`memory = {hugepages = "2"}`, "restart", Privilege},

	{"disk-grown", ``, `disk = [merge(os, {size = 2})]`, "live", Nothing},
	{"disk-grown-no-hotplug", `hotplug = "network"`, `disk = [merge(os, {size = 2})]`, "restart", Nothing},
	{"disk-grown-and-cores", ``, `disk = [merge(os, {size = 2})], cpu = {cores = 2}`, "restart", Nothing},
	{"disk-added", ``, `disk = [os, scsi2]`, "live", Nothing},
	{"disk-added-first", `disk = [os, scsi3]`, `disk = [os, scsi2, scsi3]`, "live", Nothing},
	{"disk-added-sata", ``, `disk = [os, sata0]`, "live pending", Nothing},
	{"disk-added-no-hotplug", `hotplug = "network"`, `disk = [os, scsi2]`, "live pending", Nothing},
	{"disk-removed", `disk = [os, scsi2]`, `disk = [os]`, "detach", GuestOS},
	{"disk-removed-middle", `disk = [os, scsi2, scsi3]`, `disk = [os, scsi3]`, "detach", GuestOS},
	{"disk-removed-sata", `disk = [os, sata0]`, `disk = [os]`, "detach pending", Nothing},
	{"disk-interface", `disk = [os, scsi2]`, `disk = [os, merge(scsi2, {interface = "scsi4"})]`, "detach", GuestOS},
	{"disk-backup", ``,
		`disk = [merge(os, {backup = false, replicate = false, speed = {read = 50}})]`, "live", Nothing},
	{"disk-cache", ``,
		`disk = [merge(os, {cache = "writeback", discard = "on", iothread = true, ssd = true})]`,
		"live pending", Nothing},
	{"disk-serial", ``, `disk = [merge(os, {serial = "abc"})]`, "live", Nothing},
	{"disk-aio", ``, `disk = [merge(os, {aio = "threads"})]`, "restart", Nothing},
	{"disk-queues", ``, `disk = [merge(os, {queues = 2})]`, "restart", Nothing},
	{"disk-moved", ``, `disk = [merge(os, {datastore_id = "local-lvm"})]`, "restart", OtherStore},
	{"disk-import", ``, `disk = [merge(os, {import_from = "local:import/a.qcow2"})]`, "none", File},
	{"iso", `cdrom = tray, boot_order = ["scsi0", "ide2"]`,
		`cdrom = {file_id = "nfs:iso/fleet-nixos-installer.iso"}`, "live", File},
	{"iso-not-booted", `cdrom = tray`,
		`cdrom = {file_id = "nfs:iso/fleet-nixos-installer.iso"}, boot_order = null`, "live pending", File},
	{"cd-drive", ``, `cdrom = tray, boot_order = null`, "live pending", Nothing},
	{"efi-added", ``, `efi_disk = {datastore_id = store}`, "restart", Nothing},
	{"efi-moved", `efi_disk = {datastore_id = store}`,
		`efi_disk = {datastore_id = "local-lvm"}`, "restart", OtherStore},
	{"efi-type", `efi_disk = {datastore_id = store}`, `efi_disk = {type = "4m"}`, "replace", Nothing},
	{"tpm-added", ``, `tpm_state = {datastore_id = store}`, "restart", Nothing},
	{"tpm-removed", `tpm_state = {datastore_id = store}`, `tpm_state = null`, "detach", Nothing},
	{"tpm-version", `tpm_state = {datastore_id = store}`, `tpm_state = {version = "v1.2"}`, "replace", Nothing},

	{"bridge", ``,
		`network_device = {bridge = "vmbr1", vlan_id = 7, firewall = true, rate_limit = 10}`, "live", OtherBridge},
	{"nic-added", ``, `network_device = [nic, nic]`, "live", Nothing},
	{"nic-limited", ``, `network_device = {firewall = true, rate_limit = 10}`, "live", Nothing},
	{"mtu", ``, `network_device = {mtu = 1400}`, "live", GuestOS},
	{"mtu-no-hotplug", `hotplug = "disk"`, `network_device = {mtu = 1400}`, "live pending", Nothing},

	{"address", `initialization = cloud`,
		`initialization = {ip_config = {ipv4 = {address = "192.0.2.9/24", gateway = "192.0.2.1"}}}`,
		"restart", Nothing},
	{"address6", `initialization = cloud`,
		`initialization = {ip_config = {ipv6 = {address = "2001:db8::9/64"}}}`, "restart", Nothing},
	{"dns", `initialization = cloud`, `initialization = {dns = {servers = ["192.0.2.54"]}}`, "restart", Nothing},
	{"dns-emptied", `initialization = cloud`, `initialization = {dns = null}`, "restart", Nothing},
	{"account", `initialization = cloud`,
		`initialization = {user_account = {username = "ops", password = "hunter2"}}`, "restart", Nothing},
	{"upgrade", `initialization = merge(cloud, {upgrade = true})`,
		`initialization = {upgrade = false}`, "restart", Nothing},
	{"cloud-init-added", ``, `initialization = cloud`, "restart", Nothing},
	{"cloud-init-moved", `initialization = cloud`,
		`initialization = {datastore_id = "local-lvm"}`, "restart", OtherStore},
	{"cloud-init-file", `initialization = cloud`,
		`initialization = {user_data_file_id = "local:snippets/user.yaml"}`, "replace", File},
}

// BaseContainer is BaseVM for a container.
const BaseContainer = `vm_id = vmid, node_name = node, unprivileged = true
	operating_system = {template_file_id = "local:vztmpl/debian.tar.zst", type = "debian"}
	disk = {datastore_id = store, size = 4}, network_interface = {name = "eth0"}
	cpu = {cores = 1}, memory = {dedicated = 512}
	initialization = {hostname = hostname, ip_config = {ipv4 = {address = "192.0.2.${10 + vmid % 200}/24"}}}`

// Containers change a container.
var Containers = []Row{
	{"ct-timeouts", ``, `timeout_create = 900, wait_for_ip = {ipv4 = true}`, "none", Template},
	{"ct-labels", ``,
		`description = "text", tags = ["a"], protection = true, start_on_boot = false, startup = {order = 2}`,
		"live", Template},
	{"ct-cores", ``, `cpu = {cores = 2}`, "live", Template},
	{"ct-grown", ``, `disk = {size = 8}`, "live pending", Template},
	{"ct-features", ``, `features = {nesting = true}`, "live pending", Template},
	{"ct-memory", ``, `memory = {dedicated = 1024}`, "restart", Template},
	{"ct-console", ``, `console = {tty_count = 4}`, "restart", Template},
	{"ct-hostname", ``, `initialization = {hostname = "other"}`, "restart", Template},
	{"ct-bridge", ``, `network_interface = {bridge = "vmbr1"}`, "restart", Template},
	{"ct-stopped", `started = false`, `memory = {dedicated = 1024}`, "live", Template},
	{"ct-stop", ``, `started = false`, "stop", Template},
	{"ct-start", `started = false`, `started = true`, "start", Template},
	{"ct-mount-added", ``, `mount_point = {path = "/a", volume = store, size = "2G"}`, "replace", Template},
	{"ct-mount-path", `mount_point = {path = "/a", volume = store, size = "2G"}`,
		`mount_point = {path = "/b"}`, "restart", Template},
	{"ct-mount-grown", `mount_point = {path = "/a", volume = store, size = "2G"}`,
		`mount_point = {size = "3G"}`, "replace", Template},
	{"ct-node", ``, `node_name = "pve2"`, "replace", Template},
}

// HopelessVMs are refused, each with the summary in Want. OpenTofu shows why:
// it fails on them, or has the same change to make again afterwards.
var HopelessVMs = []Row{
	{"shrunk", `disk = [merge(os, {size = 2})]`, `disk = [os]`, "Disk would be shrunk", Nothing},
	{"boot-disk", `disk = [os, scsi2]`, `disk = [scsi2]`, "Boot disk would be detached", Nothing},
	{"format", ``, `disk = [merge(os, {file_format = "qcow2"})]`, "Change would never converge", Nothing},
	{"account", `initialization = merge(cloud, {user_account = {username = "ops"}})`,
		`initialization = {user_account = null}`, "Change would never converge", Nothing},
	{"password", `initialization = merge(cloud, {user_account = {password = "hunter2"}})`,
		`initialization = {user_account = null}`, "Change would never converge", Nothing},
	{"keys", `initialization = merge(cloud, {user_account = {username = "ops", keys = ["` + publicKey + `"]}})`,
		`initialization = {user_account = {keys = null}}`, "Change would never converge", Nothing},
	{"ip-config", `initialization = cloud`,
		`initialization = {ip_config = null}`, "Change would never converge", Nothing},
	{"cloud-init", `initialization = cloud`, `initialization = null`, "Change would never converge", Nothing},
	{"shared-memory", `memory = {shared = 64}`, `memory = {shared = null}`, "Change would never converge", Privilege},
	{"efi", `efi_disk = {datastore_id = store}`, `efi_disk = null`, "Change would never converge", Nothing},
	{"rng", `rng = {source = "/dev/urandom"}`, `rng = null`, "Change would never converge", Nothing},
	{"no-numa", `hotplug = "memory", memory = {dedicated = 2048}`,
		`cpu = {numa = false}`, "VM would not start again", Gigabyte},
	{"numa-node", ``, `numa = {device = "numa0", cpus = "0", memory = 128}`, "Change would never converge", Nothing},
	{"template-back", `template = true`, `template = false`, "Template can't become a VM", Nothing},
	{"moved-while-on", `reboot_after_update = false`,
		`disk = [merge(os, {datastore_id = "local-lvm"})]`, "Change needs the VM switched off", OtherStore},
}

// HopelessContainers are as HopelessVMs.
var HopelessContainers = []Row{
	{"ct-shrunk", ``, `disk = {size = 2}`, "Disk would be shrunk", Template},
}

// publicKey is whole, as Proxmox demands. Its private half was not kept.
const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBal27tsvqtpt9PyzIzullEYsk44gblVUMEh6t81q9iv"
