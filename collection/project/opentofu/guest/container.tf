locals {
  # Proxmox sets up a container's network only if it knows the distribution.
  file_name = try(lower(basename(var.guest.image)), "")
  distribution = try(
    coalesce(var.guest.os),
    regex("alpine|archlinux|centos|debian|devuan|fedora|gentoo|nixos|opensuse|ubuntu", local.file_name),
    can(regex("almalinux|rockylinux", local.file_name)) ? "centos" : null,
  )

  # Plain tofu takes a container that was moved for deleted. With its VMID it finds it again, and makes no second one.
  own_vm_id = var.place.by_tofu ? try(one(var.place.found).vm_id, null) : null
}

resource "proxmox_virtual_environment_container" "this" {
  count = local.is_vm ? 0 : 1

  vm_id         = var.guest.vm_id != null ? var.guest.vm_id : local.own_vm_id
  node_name     = var.place.node
  pool_id       = var.guest.pool
  tags          = var.guest.tags
  started       = var.guest.started
  start_on_boot = var.guest.on_boot
  unprivileged  = true

  dynamic "operating_system" {
    for_each = var.guest.image[*]
    content {
      template_file_id = var.image
      type             = local.distribution
    }
  }

  # Today's systemd does not start without it.
  features {
    nesting = true
  }

  cpu {
    cores = var.guest.cores
  }

  memory {
    dedicated = var.guest.memory_mb
  }

  disk {
    datastore_id = local.datastore
    size         = local.disk_gb
  }

  dynamic "mount_point" {
    for_each = [for i in range(length(var.guest.disks)) : var.guest.disks["mp${i}"]]
    content {
      path   = mount_point.value.path
      volume = coalesce(mount_point.value.datastore, local.datastore)
      size   = "${mount_point.value.size_gb}G"
      backup = true
    }
  }

  dynamic "network_interface" {
    for_each = local.cards
    content {
      name    = "eth${network_interface.key}"
      bridge  = network_interface.value.bridge
      vlan_id = network_interface.value.vlan
    }
  }

  initialization {
    hostname = var.name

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
      keys = var.guest.ssh_keys
    }
  }

  lifecycle {
    prevent_destroy = true

    # These count only when the container is made. An edit would replace it.
    ignore_changes = [operating_system, features, initialization[0].user_account]
  }
}
