locals {
  # An entry that names a source of its own takes none from the defaults.
  sources = {
    for name, guest in var.guests : name => (
      length(compact([guest.image, guest.template, guest.iso])) > 0
      ? { image = guest.image, template = guest.template }
      : guest.type == "container"
      ? { image = var.defaults.container_image, template = null }
      : { image = var.defaults.image, template = var.defaults.template }
    )
  }

  # Each entry, with the defaults filled in and its first card among the cards.
  guests = {
    for name, guest in var.guests : name => merge(guest, local.sources[name], {
      dns      = guest.dns != null ? guest.dns : var.defaults.dns
      user     = coalesce(guest.user, var.defaults.user)
      ssh_keys = [for key in(guest.ssh_keys != null ? guest.ssh_keys : var.defaults.ssh_keys) : trimspace(key)]
      tags     = sort(distinct([for tag in guest.tags : lower(tag)])) # as Proxmox keeps them
      cards = merge(
        { for key, card in guest.cards : key => merge(card, { bridge = coalesce(card.bridge, var.defaults.bridge) }) },
        {
          net0 = {
            bridge = coalesce(guest.bridge, var.defaults.bridge)
            vlan   = guest.vlan
            ipv4   = guest.ipv4
            gateway = (
              guest.gateway == null && try(cidrcontains(guest.ipv4, var.defaults.gateway), false)
              ? var.defaults.gateway : guest.gateway
            )
          }
        },
      )
    })
  }
}

# fleet-vms gives the host NAME all of module.vm["NAME"], be it a VM or a container.
module "vm" {
  source   = "./guest"
  for_each = local.guests

  name     = each.key
  guest    = each.value
  entry    = var.guests[each.key]
  defaults = var.defaults
  place    = local.places[each.key]

  # The guest waits for its download. The id of that would not be known in a plan.
  image = try(
    format(
      "%s/%s",
      dirname(local.images[each.key]),
      proxmox_download_file.image[local.download_keys[each.key]].file_name,
    ),
    local.images[each.key],
  )
}

# Plain tofu can apply this configuration too. Unlike fleet-vms:
# - It restarts a VM with no agent by cutting its power.
# - It places a guest by free memory alone, and takes a template's disk to be scsi0.
# - It finds a guest by name, and refuses if that misleads it. To rename one, give it its vm_id.
# - It plans a moved container as new, but its apply finds the old one again.
# - It deletes a download that no entry names, and fetches anew one that the state lacks.
#   Both need Datastore.Allocate, which the usual token lacks.
# - It can't move and grow a disk in one run, or take a card's address from a VM.
