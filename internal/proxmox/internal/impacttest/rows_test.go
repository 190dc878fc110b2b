package impacttest

// row is one guest and one change to it. before is laid over the base guest,
// and after over that: objects merge, lists replace and null removes.
type row struct {
	name, before, after string
	// want is the impact, then "pending" if Proxmox is left holding a change,
	// and "hard" if the power is cut.
	want string
}

const baseVM = `node_name = "pve1", migrate = true, agent = {enabled = true}, cpu = {cores = 2, numa = true}, memory = {dedicated = 2048}
	scsi_hardware = "virtio-scsi-single", boot_order = ["scsi0"], disk = [os], network_device = {bridge = "vmbr0"}`

// parts can be named in any row.
const parts = `
	os    = {interface = "scsi0", size = 20, datastore_id = "local-zfs"}
	scsi2 = {interface = "scsi2", size = 5, datastore_id = "local-zfs"}
	scsi3 = {interface = "scsi3", size = 7, datastore_id = "local-zfs"}
	sata0 = {interface = "sata0", size = 5, datastore_id = "local-zfs"}
	tray  = {interface = "ide2", file_id = "none"}
	cloud = {interface = "ide0", datastore_id = "local-zfs", dns = {servers = ["192.0.2.53"]}, ip_config = {ipv4 = {address = "dhcp"}}}`

var vmRows = []row{
	{"timeouts", ``, `timeout_clone = 9, timeout_create = 900, timeout_migrate = 900, timeout_move_disk = 900, timeout_reboot = 900
		timeout_shutdown_vm = 900, timeout_start_vm = 900, timeout_stop_vm = 900`, "none"},
	{"switches", ``, `migrate = false, reboot = true, reboot_after_update = false, stop_on_destroy = true, purge_on_destroy = false
		delete_unreferenced_disks_on_destroy = false`, "none"},
	{"agent-timeout", ``, `agent = {timeout = "9m"}`, "none"},
	{"agent-wait", ``, `agent = {wait_for_ip = {ipv4 = true}}`, "none"},
	{"agent-timeout-and-tags", ``, `agent = {timeout = "9m"}, tags = ["a"]`, "live"},
	{"agent-trim", ``, `agent = {trim = true}`, "restart"},
	{"agent-off", `agent = {enabled = false}`, `cpu = {cores = 4}`, "restart hard"},
	{"agent-turned-off", ``, `agent = {enabled = false}`, "restart hard"},
	{"agent-added", `agent = null`, `agent = {enabled = true}`, "restart"},

	{"labels", ``, `name = "renamed", description = "text", tags = ["a"], on_boot = false, protection = true, pool_id = "fleet"`, "live"},
	{"hook", ``, `hook_script_file_id = "local:snippets/hook.sh"`, "live"},
	{"startup", ``, `startup = {order = 2}`, "live"},
	{"smbios", `smbios = {serial = "a"}`, `smbios = {serial = "b"}`, "live pending"},
	{"hotplug", ``, `hotplug = "disk,network"`, "live"},
	{"hotplug-cpu", ``, `hotplug = "disk,network,cpu"`, "live pending"},

	{"stop", ``, `started = false`, "stop"},
	{"start", `started = false`, `started = true`, "start"},
	{"stop-and-cores", ``, `started = false, cpu = {cores = 4}`, "stop"},
	{"start-and-cores", `started = false`, `started = true, cpu = {cores = 4}`, "start"},
	{"stopped", `started = false`, `cpu = {cores = 4}`, "live"},
	{"restart-forbidden", `reboot_after_update = false`, `cpu = {cores = 4}`, "live pending"},
	{"template", ``, `template = true`, "stop"},

	{"migrate", ``, `node_name = "pve2"`, "migrate"},
	{"migrate-and-cores", ``, `node_name = "pve2", cpu = {cores = 4}`, "restart"},
	{"migrate-without-usb", `usb = {host = "1-2"}`, `node_name = "pve2", usb = null`, "restart"},
	{"node-without-migrate", `migrate = false`, `node_name = "pve2"`, "replace"},
	{"vmid", ``, `vm_id = 9000`, "replace"},
	{"clone", ``, `clone = {vm_id = 8000}`, "replace"},

	{"acpi", ``, `acpi = false`, "restart"},
	{"bios", ``, `bios = "ovmf"`, "restart"},
	{"boot-order", ``, `boot_order = ["scsi0", "net0"]`, "restart"},
	{"keyboard", ``, `keyboard_layout = "de"`, "restart"},
	{"kvm-arguments", ``, `kvm_arguments = "-no-hpet"`, "restart"},
	{"machine", ``, `machine = "q35"`, "restart"},
	{"scsi-hardware", ``, `scsi_hardware = "virtio-scsi-pci"`, "restart"},
	{"tablet", ``, `tablet_device = false`, "restart"},
	{"os-type", `operating_system = {type = "l26"}`, `operating_system = {type = "win11"}`, "restart"},
	{"audio", ``, `audio_device = {device = "AC97"}`, "restart"},
	{"rng", ``, `rng = {source = "/dev/urandom"}`, "restart"},
	{"serial", ``, `serial_device = {device = "socket"}`, "restart"},
	{"vga", ``, `vga = {type = "qxl"}`, "restart"},
	{"virtiofs", ``, `virtiofs = {mapping = "share"}`, "restart"},
	{"watchdog", ``, `watchdog = {enabled = true}`, "restart"},
	{"hostpci", ``, `hostpci = {device = "hostpci0", id = "0000:01:00"}`, "restart"},
	{"usb", ``, `usb = {host = "1-2"}`, "restart"},
	{"numa-node", ``, `numa = {device = "numa0", cpus = "0-1", memory = 2048, hostnodes = "0"}`, "restart"},
	{"sev-added", ``, `amd_sev = {type = "std"}`, "replace"},
	{"sev-changed", `amd_sev = {type = "std"}`, `amd_sev = {no_debug = true}`, "restart"},

	{"cores", `hotplug = "cpu"`, `cpu = {cores = 4}`, "restart"},
	{"cpu-limit", ``, `cpu = {limit = 1}`, "restart"},
	{"vcpus", `cpu = {hotplugged = 1}`, `cpu = {hotplugged = 2}`, "restart"},
	{"vcpus-hotplug", `hotplug = "cpu", cpu = {hotplugged = 1}`, `cpu = {hotplugged = 2}`, "live"},
	{"memory", ``, `memory = {dedicated = 4096}`, "restart"},
	{"memory-hotplug", `hotplug = "memory"`, `memory = {dedicated = 4096}`, "live"},
	{"memory-hotplug-down", `hotplug = "memory"`, `memory = {dedicated = 1024}`, "restart"},
	{"memory-hotplug-new", ``, `hotplug = "memory", memory = {dedicated = 4096}`, "live pending"},
	{"memory-hotplug-one", `hotplug = "1"`, `memory = {dedicated = 4096}`, "live pending"},
	{"balloon-on-hotplug", `hotplug = "memory"`, `memory = {floating = 1024}`, "live pending"},
	{"hugepages", `hotplug = "memory"`, `memory = {hugepages = "2"}`, "restart"},

	{"disk-grown", ``, `disk = [merge(os, {size = 30})]`, "live"},
	{"disk-grown-no-hotplug", `hotplug = "network"`, `disk = [merge(os, {size = 30})]`, "restart"},
	{"disk-grown-and-cores", ``, `disk = [merge(os, {size = 30})], cpu = {cores = 4}`, "restart"},
	{"disk-added", ``, `disk = [os, scsi2]`, "live"},
	{"disk-added-first", `disk = [os, scsi3]`, `disk = [os, scsi2, scsi3]`, "live"},
	{"disk-added-sata", ``, `disk = [os, sata0]`, "live pending"},
	{"disk-added-no-hotplug", `hotplug = "network"`, `disk = [os, scsi2]`, "live pending"},
	{"disk-removed", `disk = [os, scsi2]`, `disk = [os]`, "detach"},
	{"disk-removed-middle", `disk = [os, scsi2, scsi3]`, `disk = [os, scsi3]`, "detach"},
	{"disk-removed-sata", `disk = [os, sata0]`, `disk = [os]`, "detach pending"},
	{"disk-interface", `disk = [os, scsi2]`, `disk = [os, merge(scsi2, {interface = "scsi4"})]`, "detach"},
	{"disk-backup", ``, `disk = [merge(os, {backup = false, replicate = false, speed = {read = 50}})]`, "live"},
	{"disk-cache", ``, `disk = [merge(os, {cache = "writeback", discard = "on", iothread = true, ssd = true})]`, "live pending"},
	{"disk-serial", ``, `disk = [merge(os, {serial = "abc"})]`, "live"},
	{"disk-aio", ``, `disk = [merge(os, {aio = "threads"})]`, "restart"},
	{"disk-queues", ``, `disk = [merge(os, {queues = 2})]`, "restart"},
	{"disk-moved", ``, `disk = [merge(os, {datastore_id = "local-lvm"})]`, "restart"},
	{"disk-import", ``, `disk = [merge(os, {import_from = "local:import/a.qcow2"})]`, "none"},
	{"iso", `cdrom = tray, boot_order = ["scsi0", "ide2"]`, `cdrom = {file_id = "nfs:iso/fleet-nixos-installer.iso"}`, "live"},
	{"iso-not-booted", `cdrom = tray`, `cdrom = {file_id = "nfs:iso/fleet-nixos-installer.iso"}, boot_order = null`, "live pending"},
	{"cd-drive", ``, `cdrom = tray, boot_order = null`, "live pending"},
	{"efi-added", ``, `efi_disk = {datastore_id = "local-zfs"}`, "restart"},
	{"efi-moved", `efi_disk = {datastore_id = "local-zfs"}`, `efi_disk = {datastore_id = "local-lvm"}`, "restart"},
	{"efi-type", `efi_disk = {datastore_id = "local-zfs"}`, `efi_disk = {type = "4m"}`, "replace"},
	{"tpm-added", ``, `tpm_state = {datastore_id = "local-zfs"}`, "restart"},
	{"tpm-removed", `tpm_state = {datastore_id = "local-zfs"}`, `tpm_state = null`, "detach"},
	{"tpm-version", `tpm_state = {datastore_id = "local-zfs"}`, `tpm_state = {version = "v1.2"}`, "replace"},

	{"bridge", ``, `network_device = {bridge = "vmbr1", vlan_id = 7, firewall = true, rate_limit = 10}`, "live"},
	{"nic-added", ``, `network_device = [{bridge = "vmbr0"}, {bridge = "vmbr1"}]`, "live"},
	{"mtu", ``, `network_device = {mtu = 1400}`, "live"},
	{"mtu-no-hotplug", `hotplug = "disk"`, `network_device = {mtu = 1400}`, "live pending"},

	{"address", `initialization = cloud`, `initialization = {ip_config = {ipv4 = {address = "192.0.2.9/24", gateway = "192.0.2.1"}}}`, "restart"},
	{"address6", `initialization = cloud`, `initialization = {ip_config = {ipv6 = {address = "2001:db8::9/64"}}}`, "restart"},
	{"dns", `initialization = cloud`, `initialization = {dns = {servers = ["192.0.2.54"]}}`, "restart"},
	{"dns-emptied", `initialization = cloud`, `initialization = {dns = null}`, "restart"},
	{"account", `initialization = cloud`, `initialization = {user_account = {username = "ops", password = "hunter2"}}`, "restart"},
	{"upgrade", `initialization = merge(cloud, {upgrade = true})`, `initialization = {upgrade = false}`, "restart"},
	{"cloud-init-added", ``, `initialization = cloud`, "restart"},
	{"cloud-init-moved", `initialization = cloud`, `initialization = {datastore_id = "local-lvm"}`, "restart"},
	{"cloud-init-file", `initialization = cloud`, `initialization = {user_data_file_id = "local:snippets/user.yaml"}`, "replace"},
}

const baseContainer = `node_name = "pve1", unprivileged = true, operating_system = {template_file_id = "local:vztmpl/debian.tar.zst", type = "debian"}
	disk = {datastore_id = "local-zfs", size = 4}, network_interface = {name = "eth0"}, cpu = {cores = 1}, memory = {dedicated = 512}
	initialization = {ip_config = {ipv4 = {address = "192.0.2.8/24"}}}`

var containerRows = []row{
	{"ct-timeouts", ``, `timeout_create = 900, wait_for_ip = {ipv4 = true}`, "none"},
	{"ct-labels", ``, `description = "text", tags = ["a"], protection = true, start_on_boot = false, startup = {order = 2}`, "live"},
	{"ct-cores", ``, `cpu = {cores = 2}`, "live"},
	{"ct-grown", ``, `disk = {size = 8}`, "live pending"},
	{"ct-features", ``, `features = {nesting = true}`, "live pending"},
	{"ct-memory", ``, `memory = {dedicated = 1024}`, "restart"},
	{"ct-console", ``, `console = {tty_count = 4}`, "restart"},
	{"ct-hostname", ``, `initialization = {hostname = "other"}`, "restart"},
	{"ct-bridge", ``, `network_interface = {bridge = "vmbr1"}`, "restart"},
	{"ct-stopped", `started = false`, `memory = {dedicated = 1024}`, "live"},
	{"ct-stop", ``, `started = false`, "stop"},
	{"ct-start", `started = false`, `started = true`, "start"},
	{"ct-mount-added", ``, `mount_point = {path = "/a", volume = "local-zfs", size = "2G"}`, "replace"},
	{"ct-mount-path", `mount_point = {path = "/a", volume = "local-zfs", size = "2G"}`, `mount_point = {path = "/b"}`, "restart"},
	{"ct-mount-grown", `mount_point = {path = "/a", volume = "local-zfs", size = "2G"}`, `mount_point = {size = "3G"}`, "replace"},
	{"ct-node", ``, `node_name = "pve2"`, "replace"},
}

// hopelessVMRows are refused, each with the summary in want. OpenTofu shows why:
// it fails on them, or has the same change to make again afterwards.
var hopelessVMRows = []row{
	{"shrunk", ``, `disk = [merge(os, {size = 10})]`, "Disk would be shrunk"},
	{"boot-disk", `disk = [os, scsi2]`, `disk = [scsi2]`, "Boot disk would be detached"},
	{"format", ``, `disk = [merge(os, {file_format = "qcow2"})]`, "Change would never converge"},
	{"account", `initialization = merge(cloud, {user_account = {username = "ops"}})`, `initialization = {user_account = null}`, "Change would never converge"},
	{"password", `initialization = merge(cloud, {user_account = {password = "hunter2"}})`,
		`initialization = {user_account = null}`, "Change would never converge"},
	{"keys", `initialization = merge(cloud, {user_account = {username = "ops", keys = ["ssh-ed25519 AAAA"]}})`,
		`initialization = {user_account = {keys = null}}`, "Change would never converge"},
	{"ip-config", `initialization = cloud`, `initialization = {ip_config = null}`, "Change would never converge"},
	{"cloud-init", `initialization = cloud`, `initialization = null`, "Change would never converge"},
	{"shared-memory", `memory = {shared = 64}`, `memory = {shared = null}`, "Change would never converge"},
	{"efi", `efi_disk = {datastore_id = "local-zfs"}`, `efi_disk = null`, "Change would never converge"},
	{"rng", `rng = {source = "/dev/urandom"}`, `rng = null`, "Change would never converge"},
	{"no-numa", `hotplug = "memory"`, `cpu = {numa = false}`, "VM would not start again"},
	{"numa-node", ``, `numa = {device = "numa0", cpus = "0-1", memory = 2048}`, "Change would never converge"},
	{"template-back", `template = true`, `template = false`, "Template can't become a VM"},
	{"moved-while-on", `reboot_after_update = false`, `disk = [merge(os, {datastore_id = "local-lvm"})]`, "Change needs the VM switched off"},
}

var hopelessContainerRows = []row{{"ct-shrunk", ``, `disk = {size = 2}`, "Disk would be shrunk"}}
