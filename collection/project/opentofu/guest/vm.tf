locals {
  template = var.place.template
  dhcp     = var.guest.ipv4 == "dhcp"
  uefi     = var.guest.uefi == true

  # A clone's disks are listed even if its entry does not name them, or the provider would detach them.
  more_disks = merge(
    { for key, size in local.origin.disks : key => { size_gb = size, datastore = null } if key != local.boot_disk },
    var.guest.disks,
  )
  # scsi10 must come after scsi9, as the provider expects a new disk at the end.
  disk_order = values({
    for key in keys(local.more_disks) : format("%s%02s", regex("^\\D*", key), regex("\\d*$", key)) => key
  })
  disks = concat(
    [{ interface = local.boot_disk, size_gb = local.disk_gb, datastore = null }],
    [for key in local.disk_order : merge(local.more_disks[key], { interface = key })],
  )
}

resource "proxmox_virtual_environment_vm" "this" {
  count = local.is_vm ? 1 : 0

  name      = var.name
  vm_id     = var.guest.vm_id
  node_name = var.place.node
  migrate   = true
  pool_id   = var.guest.pool
  tags      = var.guest.tags
  started   = var.guest.started
  on_boot   = var.guest.on_boot

  bios          = local.uefi ? "ovmf" : "seabios"
  boot_order    = var.guest.iso == null ? [local.boot_disk] : [local.boot_disk, "ide0"]
  scsi_hardware = "virtio-scsi-single"

  # The provider cuts the power of a VM with no agent. Where a stop may take a minute
  # longer than a shutdown, fleet-vms presses the power button first. Plain tofu does not.
  timeout_shutdown_vm = 300
  timeout_stop_vm     = 420

  dynamic "clone" {
    for_each = local.template[*]
    content {
      vm_id     = clone.value.vm_id
      node_name = clone.value.node_name
      # Proxmox can't clone from a shared store into another node's own. The disks then move afterwards.
      datastore_id = clone.value.shared && clone.value.node_name != var.place.node ? null : local.datastore
    }
  }

  operating_system {
    type = coalesce(var.guest.os, "l26")
  }

  cpu {
    cores = var.guest.cores
    type  = coalesce(var.guest.cpu_type, "x86-64-v2-AES")
  }

  memory {
    dedicated = var.guest.memory_mb
  }

  agent {
    enabled = coalesce(var.guest.agent, local.dhcp)
    timeout = "5m"

    wait_for_ip {
      disabled = !local.dhcp
    }
  }

  dynamic "disk" {
    for_each = local.disks
    content {
      interface    = disk.value.interface
      size         = disk.value.size_gb
      datastore_id = coalesce(disk.value.datastore, local.datastore)
      import_from  = disk.key == 0 ? var.image : null
      discard      = "on"
      iothread     = can(regex("^(scsi|virtio)", disk.value.interface))
    }
  }

  dynamic "efi_disk" {
    for_each = local.uefi ? [true] : []
    content {
      datastore_id = local.datastore
      type         = "4m"
    }
  }

  # The drive stays when the ISO goes: the provider can't take it away.
  dynamic "cdrom" {
    for_each = local.origin.cloned ? var.guest.iso[*] : [coalesce(var.guest.iso, "none")]
    content {
      interface = "ide0"
      file_id   = cdrom.value
    }
  }

  dynamic "network_device" {
    for_each = local.cards
    content {
      bridge  = network_device.value.bridge
      vlan_id = network_device.value.vlan
    }
  }

  initialization {
    # Under UEFI, cloud images do not find a drive on IDE in time. A clone keeps its template's.
    interface           = var.guest.template == null ? "scsi30" : null
    datastore_id        = local.datastore
    vendor_data_file_id = try(coalesce(var.entry.vendor_data, var.defaults.vendor_data), null)

    dynamic "ip_config" {
      for_each = local.addressed
      content {
        dynamic "ipv4" {
          for_each = ip_config.value.ipv4[*]
          content {
            address = ipv4.value
            gateway = ip_config.value.gateway
          }
        }
      }
    }

    dynamic "dns" {
      for_each = length(var.guest.dns) > 0 ? [var.guest.dns] : []
      content {
        servers = dns.value
      }
    }

    user_account {
      username = var.guest.user
      keys     = var.guest.ssh_keys
    }
  }

  # With no serial port, Debian's and Ubuntu's images panic when they boot from a disk that was grown.
  serial_device {
    device = "socket"
  }

  lifecycle {
    prevent_destroy = true

    # These count only when the VM is made. An edit of some would replace it.
    ignore_changes = [
      clone,
      boot_order,
      disk[0].import_from,
      efi_disk[0].pre_enrolled_keys, # a clone has its template's, and a change blanks that disk
      initialization[0].dns[0].domain,
      initialization[0].interface,
      initialization[0].vendor_data_file_id,
    ]
  }
}
