locals {
  is_vm = var.guest.type == "vm"

  origin_now = {
    datastore = coalesce(var.entry.datastore, var.defaults.datastore)
    boot_disk = coalesce(try(var.place.template.boot_disk, null), "scsi0")
    disks     = try(var.place.template.disks, {})
    cloned    = var.guest.template != null
    # With this, the approval of a plan covers the source wherever the guest is placed.
    source = try(tostring(var.place.template.vm_id), var.guest.image)
    begun  = var.place.by_tofu ? plantimestamp() : null
  }

  origin    = terraform_data.origin.input
  datastore = coalesce(var.entry.datastore, local.origin.datastore)
  boot_disk = local.is_vm ? coalesce(var.guest.boot_disk, local.origin.boot_disk) : "rootfs"
  disk_gb   = coalesce(var.guest.disk_gb, max(20, try(local.origin.disks[local.boot_disk], 0)))

  cards = [for i in range(length(var.guest.cards)) : var.guest.cards["net${i}"] if can(var.guest.cards["net${i}"])]
  # Addresses go by position too, and end with the last card that has one.
  addressed = slice(local.cards, 0, 1 + max([for i, card in local.cards : i if card.ipv4 != null]...))
}

# Keeps what the defaults and the template said when the guest was made, so that no edit of those touches its disks.
resource "terraform_data" "origin" {
  input = local.origin_now

  lifecycle {
    ignore_changes = [input]

    precondition {
      condition     = length(local.mistakes) == 0
      error_message = "${var.name}: ${join("\n", local.mistakes)}"
    }

    precondition {
      condition     = length(local.misfits) == 0
      error_message = "${var.name}: ${join("\n", local.misfits)}"
    }

    # Plain tofu finds a guest by its name. If that misleads it, it would move the guest, or make a second one.
    postcondition {
      condition     = !var.place.by_tofu || !var.place.new || self.input.begun == plantimestamp()
      error_message = <<-TEXT
        Proxmox does not list ${var.name}, which an earlier run made or began.
        If it has another name there, give it its vm_id.
        If its node is down, wait for that. If it does not exist, run:
        tofu state rm 'module.vm["${var.name}"].terraform_data.origin'
      TEXT
    }

    postcondition {
      condition     = var.place.new || var.guest.vm_id != null || self.input.begun != plantimestamp()
      error_message = "Proxmox has a guest named ${var.name} already. Choose another name, or give this one its vm_id."
    }
  }
}
