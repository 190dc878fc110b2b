terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "name" {
  type = string
  validation {
    condition     = length(regexall("[^a-z0-9-]|^-|-$", var.name)) == 0 && length(var.name) <= 63
    error_message = "A name is a lower-case DNS label."
  }
}

variable "node" { type = string }
variable "iso" { type = string }
variable "spec" { type = any }

locals {
  fixed_disks = [
    for index, size in [var.spec.os_disk_gb, var.spec.docker_disk_gb] :
    { interface = "scsi${index}", size_gb = size, datastore_id = var.spec.datastore_id }
  ]
  more_disks = [
    for key in sort(keys(var.spec.extra_disks)) : merge(var.spec.extra_disks[key], {
      datastore_id = element(compact([var.spec.extra_disks[key].datastore_id, var.spec.datastore_id]), 0)
    })
  ]
  tags = <<-EOT
    %{~for tag in setunion(var.spec.tags, ["tofu", "nixos"])~}
    ${tag}
    %{~endfor~}
  EOT
}

resource "proxmox_virtual_environment_vm" "this" {
  name          = lower(var.name)
  node_name     = var.node
  vm_id         = var.spec.vm_id
  started       = var.spec.started
  on_boot       = var.spec.on_boot
  tags          = regexall("\\S+", local.tags)
  boot_order    = split(";", "scsi0;ide2")
  scsi_hardware = "virtio-scsi-pci"
  migrate       = false

  agent {
    enabled = true
    timeout = var.spec.agent_timeout
  }

  dynamic "cpu" {
    for_each = var.spec[*]
    iterator = wanted
    content {
      type  = wanted.value.cpu_type
      cores = max(1, wanted.value.cores)
      numa  = wanted.value.numa
    }
  }

  memory {
    dedicated = "${var.spec.memory_mb}"
    floating  = var.spec.balloon_mb > 0 ? var.spec.balloon_mb : 0
  }

  dynamic "disk" {
    for_each = flatten([local.fixed_disks, local.more_disks])
    iterator = d
    content {
      datastore_id = d.value.datastore_id
      interface    = d.value.interface
      size         = d.value.size_gb
      discard      = "on"
      file_format  = "raw"
      iothread     = true
      ssd          = "true"
    }
  }

  dynamic "network_device" {
    for_each = { (var.spec.bridge) = var.spec.vlan_id }
    content {
      bridge  = network_device.key
      vlan_id = network_device.value
    }
  }

  dynamic "initialization" {
    for_each = ["ide0"]
    content {
      interface    = initialization.value
      datastore_id = var.spec.datastore_id

      dynamic "dns" {
        for_each = [for servers in [var.spec.dns_servers] : servers if length(servers) != 0]
        content { servers = dns.value }
      }

      ip_config {
        ipv4 {
          address = var.spec.ipv4_address
          gateway = cidrhost("${var.spec.ipv4_gateway}/32", 0)
        }
      }
    }
  }

  cdrom {
    file_id   = var.iso
    interface = "ide2"
  }

  operating_system { type = "l26" }
  serial_device {}
  vga { type = "std" }
}

output "place" {
  value = {
    node = proxmox_virtual_environment_vm.this.node_name
    id   = one(proxmox_virtual_environment_vm.this[*].vm_id)
  }
}
