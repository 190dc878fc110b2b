locals {
  disks = concat(
    [
      { interface = "scsi0", size_gb = var.os_disk_gb, datastore_id = null },
      { interface = "scsi1", size_gb = var.docker_disk_gb, datastore_id = null },
    ],
    values(var.extra_disks),
  )
}

# A blank VM. It boots the installer until its OS disk holds a system.
resource "proxmox_virtual_environment_vm" "this" {
  name      = var.name
  vm_id     = var.vm_id
  node_name = var.node_name
  migrate   = true
  tags      = sort(distinct(concat(["nixos", "tofu"], var.tags)))
  on_boot   = var.on_boot
  started   = var.started

  boot_order    = ["scsi0", "ide2"]
  scsi_hardware = "virtio-scsi-single"

  operating_system {
    type = "l26"
  }

  cpu {
    cores = var.cores
    type  = var.cpu_type
    numa  = var.numa
  }

  memory {
    dedicated = var.memory_mb
    floating  = var.balloon_mb
  }

  agent {
    enabled = true
    timeout = var.agent_timeout
  }

  dynamic "disk" {
    for_each = local.disks
    content {
      interface    = disk.value.interface
      size         = disk.value.size_gb
      datastore_id = coalesce(disk.value.datastore_id, var.datastore_id)
      file_format  = "raw"
      discard      = "on"
      iothread     = true
      ssd          = true
    }
  }

  cdrom {
    interface = "ide2"
    file_id   = var.installer_iso
  }

  network_device {
    bridge  = var.bridge
    vlan_id = var.vlan_id
  }

  initialization {
    interface    = "ide0"
    datastore_id = var.datastore_id

    ip_config {
      ipv4 {
        address = var.ipv4_address
        gateway = var.ipv4_address == "dhcp" ? null : var.ipv4_gateway
      }
    }

    dynamic "dns" {
      for_each = length(var.dns_servers) > 0 ? [var.dns_servers] : []
      content {
        servers = dns.value
      }
    }
  }

  serial_device {
    device = "socket"
  }

  vga {
    type = "serial0"
  }

  lifecycle {
    prevent_destroy = true
  }
}
