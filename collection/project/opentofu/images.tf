locals {
  download_of = {
    for name, guest in local.guests : name => "${local.nodes[name]}/${sha256(guest.image)}"
    if can(regex("^https?://", guest.image))
  }
}

resource "proxmox_download_file" "image" {
  for_each = { for name, key in local.download_of : key => name... }

  node_name    = local.nodes[each.value[0]]
  datastore_id = var.defaults.image_datastore
  content_type = "import"
  url          = local.guests[each.value[0]].image
  file_name    = "${substr(sha256(local.guests[each.value[0]].image), 0, 8)}.qcow2"
  overwrite    = false
}
