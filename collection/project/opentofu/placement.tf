# Where each guest is, or is to be made. fleet-vms chooses a node by local.vms_needs, and answers in
# var.vms_placement. Plain tofu takes the template's node, or else the online one with the most free memory.

locals {
  vms_needs = {
    for name, guest in local.guests : name => {
      container = guest.type == "container"
      node      = guest.node != null ? guest.node : var.defaults.node
      cores     = guest.cores
      memory_mb = guest.memory_mb
      template  = guest.type == "vm" ? guest.template : null
      cards     = [for card in guest.cards : { bridge = card.bridge, vlan = card.vlan }]
      # The first is the guest's own.
      stores = compact(concat([coalesce(guest.datastore, var.defaults.datastore)], values(guest.disks)[*].datastore))
      # The files that the node must have, and the one that it must be able to download.
      files = compact([
        can(local.urls[name]) ? null : guest.image,
        guest.iso,
        guest.type == "vm" ? try(coalesce(guest.vendor_data, var.defaults.vendor_data), null) : null,
      ])
      download = can(local.urls[name]) ? local.images[name] : null
    }
  }

  by_tofu = var.vms_placement == null
}

data "proxmox_virtual_environment_nodes" "all" {
  count = local.by_tofu ? 1 : 0
}

data "proxmox_virtual_environment_vms" "all" {}

data "proxmox_virtual_environment_containers" "all" {
  count = contains(values(var.guests)[*].type, "container") ? 1 : 0
}

locals {
  free_memory = merge([
    for all in data.proxmox_virtual_environment_nodes.all : {
      for i, node in all.names : node => all.memory_available[i] - all.memory_used[i] if all.online[i]
    }
  ]...)
  roomiest = [for node, free in local.free_memory : node if free == max(0, values(local.free_memory)...)]

  # What Proxmox has, under keys such as vm/web1, vm/100 and template/vm/9000.
  listed = merge([
    for type, all in {
      vm        = data.proxmox_virtual_environment_vms.all.vms
      container = flatten(data.proxmox_virtual_environment_containers.all[*].containers)
      } : merge(
      { for it in all : "${it.template ? "template/" : ""}${type}/${it.name}" => it... },
      { for it in all : "${it.template ? "template/" : ""}${type}/${it.vm_id}" => it... },
    )
  ]...)

  told = { for name in keys(var.guests) : name => try(var.vms_placement.guests[name], null) }

  # Each guest as Proxmox lists it, by its VMID if that is known. There may be none, or several of its name.
  found = {
    for name, guest in local.guests : name => try(
      local.listed["${guest.type}/${coalesce(try(local.told[name].vm_id, null), guest.vm_id, name)}"], []
    )
  }

  templates = {
    for name, guest in local.guests : name => try(
      local.told[name].template,
      merge(one(local.listed["template/vm/${guest.template}"]), { shared = false, boot_disk = null, disks = {} }),
      null,
    )
  }

  places = {
    for name, guest in local.guests : name => {
      node = coalesce(
        guest.node,
        try(local.told[name].new && local.told[name].vm_id == null, false) ? local.told[name].node : null,
        try(local.found[name][0].node_name, null),
        try(local.told[name].node, null),
        var.defaults.node,
        try(local.templates[name].node_name, null),
        try(local.roomiest[0], null),
        "unplaced",
      )
      new      = try(local.told[name].new, length(local.found[name]) == 0)
      unfit    = try(local.told[name].unfit, false)
      template = local.templates[name]
      found    = local.found[name]
      by_tofu  = local.by_tofu
    }
  }
}
