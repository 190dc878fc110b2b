# A bridge, a VLAN and mapped devices, made in the same plan as the guest that uses them.

resource "proxmox_virtual_environment_network_linux_bridge" "dmz" {
  node_name  = "pve1"
  name       = "vmbr1"
  comment    = "The DMZ"
  vlan_aware = var.changed
  address    = var.changed ? null : "192.0.2.1/24"
  mtu        = 9000
  ports      = [proxmox_network_linux_vlan.dmz.name]
}

resource "proxmox_network_linux_vlan" "dmz" {
  node_name = "pve1"
  name      = "eno1.20"
  comment   = var.changed ? "The uplink" : null
}

resource "proxmox_hardware_mapping_pci" "gpu" {
  name    = "gpu"
  comment = var.changed ? null : "For transcoding"
  map = [for node in var.changed ? ["pve1", "pve2"] : ["pve1"] : {
    node = node, id = "8086:5916", path = "0000:00:02.0", iommu_group = 0
  }]
}

resource "proxmox_virtual_environment_hardware_mapping_usb" "radio" {
  name = "radio"
  map  = [{ node = "pve1", id = "10c4:ea60" }]
}

resource "proxmox_hardware_mapping_dir" "media" {
  name = "media"
  map  = [{ node = "pve1", path = "/srv/media" }]
}

resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 100
  network_device { bridge = "vmbr0" }
  network_device { bridge = proxmox_virtual_environment_network_linux_bridge.dmz.name }
  usb { mapping = proxmox_virtual_environment_hardware_mapping_usb.radio.name }
  hostpci {
    device  = "hostpci0"
    mapping = proxmox_hardware_mapping_pci.gpu.name
  }
}

data "proxmox_hardware_mapping_pci" "gpu" { name = proxmox_hardware_mapping_pci.gpu.id }

output "read" { value = join(" ", sort(data.proxmox_hardware_mapping_pci.gpu.map[*].node)) }
