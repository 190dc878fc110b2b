# What is wrong with this guest's entry. It stops only a run that includes this guest.

locals {
  vm_only = [
    for field in ["template", "iso", "cpu_type", "uefi", "boot_disk", "user", "agent", "vendor_data"] :
    field if var.entry[field] != null
  ]
  elsewhere = [for it in var.place.found : it.node_name if it.node_name != var.place.node]

  # These show in the entry alone, so fleet-vms validate finds them.
  mistakes = compact([
    can(regex("^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", var.name)) ? "" :
    "Its name must be a host name, of a to z, 0 to 9, and inner hyphens and dots.",

    contains(["vm", "container"], var.guest.type) ? "" :
    "Its type must be \"vm\" or \"container\".",

    local.is_vm || length(local.vm_only) == 0 ? "" :
    "These fields are only for VMs: ${join(", ", local.vm_only)}.",

    # Its source

    length(compact([var.entry.image, var.entry.template, var.entry.iso])) <= 1 ? "" :
    "Give it only one of image, template and iso.",

    var.guest.iso == null || can(regex("^[^:/]+:iso/", var.guest.iso)) ? "" :
    "Its iso must be a volume, such as local:iso/installer.iso.",

    # Its disks and cards

    !local.is_vm || alltrue([for key in keys(var.guest.disks) : can(regex(local.interface_pattern, key))]) ? "" :
    "The keys of its disks must be interfaces: scsi1 to scsi29, virtio0 to virtio15, or sata0 to sata5.",

    local.is_vm || alltrue([for i in range(length(var.guest.disks)) : can(var.guest.disks["mp${i}"])]) ? "" :
    "The keys of a container's disks must be mp0, mp1 and so on, with no gap.",

    alltrue([for disk in var.guest.disks : (disk.path == null) == local.is_vm]) ? "" :
    "Each disk of a container needs a path, and no disk of a VM has one.",

    length(local.cards) == length(var.guest.cards) && !can(var.entry.cards["net0"]) ? "" :
    "The keys of its cards must be net1, net2 and so on, with no gap. The entry itself describes net0.",

    alltrue([for card in local.cards : card.ipv4 == null || card.ipv4 == "dhcp" || can(cidrnetmask(card.ipv4))]) ? "" :
    "Write ipv4 as \"dhcp\" or with its prefix length, as in 192.0.2.11/24.",

    alltrue([for card in local.cards : card.gateway == null || can(cidrnetmask(card.ipv4))]) ? "" :
    "A gateway needs a static ipv4 beside it.",
  ])

  # These depend on what Proxmox has.
  misfits = compact([
    !var.place.new || length(compact([var.guest.image, var.guest.template, var.guest.iso])) > 0 ? "" :
    local.is_vm
    ? "It has nothing to be made from. Give it an image, a template or an iso, or set image or template in defaults."
    : "It has nothing to be made from. Give it an image, or set container_image in defaults.",

    !local.is_vm || !var.place.new || var.place.unfit || var.guest.template == null || var.place.template != null ? "" :
    "Proxmox does not list exactly one template with the name or VMID that it is to be cloned from.",

    !var.place.new || var.guest.image == null || can(regex(local.image_pattern, var.guest.image)) ? "" :
    local.is_vm
    ? "Its image must be a URL that ends in .qcow2, .img, .raw or .vmdk, or a volume such as local:import/debian.qcow2."
    : "Its image must be a URL that ends in .tar.gz, .tar.xz or .tar.zst, or a volume such as local:vztmpl/a.tar.zst.",

    local.is_vm || !var.place.new || var.guest.image == null || local.distribution != null ? "" :
    "Its image's name does not tell the distribution. Give it an os, such as \"debian\".",

    !var.place.new || !can(var.guest.disks[coalesce(var.guest.boot_disk, local.origin_now.boot_disk)]) ? "" :
    "Its boot disk can't be among its disks. Give the size of that in disk_gb.",

    length(var.place.found) <= 1 || local.is_vm && var.guest.node != null || var.place.new ? "" :
    "Several guests have its name, so it is not clear where it runs. Give it its vm_id.",

    local.is_vm || var.place.new || length(var.place.found) != 1 || length(local.elsewhere) == 0 ? "" :
    "The provider can't move a container. Migrate it from ${join("", local.elsewhere)} in Proxmox, or drop its node.",
  ])

  interface_pattern = "^(scsi[12]?[0-9]|virtio([0-9]|1[0-5])|sata[0-5])$"
  image_pattern = (
    local.is_vm
    ? "^(https?://[^?#]+\\.(qcow2|img|raw|vmdk)([?#].*)?$|[^:/]+:(import/|[^/]+$|\\d+/))"
    : "^(https?://[^?#]+\\.tar\\.(gz|xz|zst)([?#].*)?$|[^:/]+:vztmpl/)"
  )
}
