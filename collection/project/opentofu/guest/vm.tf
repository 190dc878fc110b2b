resource "proxmox_virtual_environment_vm" "this" {
  count = var.guest.type == "vm" ? 1 : 0

  name      = var.name
  vm_id     = var.guest.vm_id
  node_name = var.node
  migrate   = true
  pool_id   = var.guest.pool
  tags      = sort(distinct([for tag in var.guest.tags : lower(tag)]))
  started   = var.guest.started
  on_boot   = var.guest.on_boot

  scsi_hardware = "virtio-scsi-single"

  dynamic "clone" {
    for_each = var.template[*]
    content {
      vm_id        = clone.value.vm_id
      node_name    = clone.value.node_name
      datastore_id = var.guest.datastore
    }
  }

  operating_system {
    type = "l26"
  }

  cpu {
    cores = var.guest.cores
    type  = var.guest.cpu_type
  }

  memory {
    dedicated = var.guest.memory_mb
  }

  agent {
    enabled = var.guest.agent
    timeout = "5m"
  }

  disk {
    interface    = "scsi0"
    datastore_id = var.guest.datastore
    size         = coalesce(var.guest.disk_gb, 20)
    import_from  = var.image
  }

  dynamic "network_device" {
    for_each = var.guest.cards
    content {
      bridge  = network_device.value.bridge
      vlan_id = network_device.value.vlan
    }
  }

  initialization {
    datastore_id = var.guest.datastore

    dynamic "ip_config" {
      for_each = var.guest.cards
      content {
        ipv4 {
          address = ip_config.value.ipv4
          gateway = ip_config.value.gateway
        }
      }
    }

    user_account {
      username = var.guest.user
      keys     = var.guest.ssh_keys
    }
  }

  serial_device {
    device = "socket"
  }

  lifecycle {
    prevent_destroy = true
    ignore_changes  = [clone, disk[0].import_from]
  }
}
