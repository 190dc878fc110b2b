# Proxmox downloads an image once for each store that a new guest needs it in. It is never fetched anew.
# Plain tofu deletes it once no entry names its URL. A guest has its own copy, and does not miss the image.

locals {
  urls     = { for name, guest in local.guests : name => guest.image if can(regex("^https?://", guest.image)) }
  contents = { for name in keys(local.urls) : name => var.guests[name].type == "vm" ? "import" : "vztmpl" }

  # The hash tells two URLs with one file name apart. Proxmox imports no .img, and Ubuntu's are qcow2.
  file_names = {
    for url in distinct(values(local.urls)) : url => format(
      "%s-%s",
      substr(sha256(url), 0, 8),
      replace(replace(basename(regex("^[^?#]*", url)), "/[^A-Za-z0-9._-]/", "_"), "/\\.img$/", ".qcow2"),
    )
  }

  # The volume that each guest is made from, or null.
  images = {
    for name, guest in local.guests : name => try(
      "${var.defaults.image_datastore}:${local.contents[name]}/${local.file_names[guest.image]}", guest.image
    )
  }
  url_of = { for name, url in local.urls : local.images[name] => url... }
}

# Plain tofu has to look for the downloads that there are. fleet-vms leaves alone those that it does not need.
data "proxmox_datastores" "images" {
  for_each = toset(length(local.urls) > 0 ? keys(local.free_memory) : [])

  node_name = each.key
  filters   = { id = var.defaults.image_datastore }
}

data "proxmox_files" "images" {
  for_each = merge([
    for node, found in data.proxmox_datastores.images : {
      for content in setintersection(values(local.contents), flatten(found.datastores[*].content_types)) :
      "${node}/${content}" => { node = node, content = content } if found.datastores[0].active
    }
  ]...)

  node_name    = each.value.node
  datastore_id = var.defaults.image_datastore
  content_type = each.value.content
}

locals {
  seen_shared = anytrue(flatten(values(data.proxmox_datastores.images)[*].datastores[*].shared))

  # A download's key is NODE/VOLUME or, in a store that the nodes share, VOLUME.
  download_keys = {
    for name in keys(local.urls) : name => (
      try(local.told[name].shared_download, local.seen_shared)
      ? local.images[name] : "${local.places[name].node}/${local.images[name]}"
    )
  }

  wanted_downloads = [
    for name, key in local.download_keys : { key = key, node = local.places[name].node, volume = local.images[name] }
    if(local.by_tofu || local.told[name] != null) && local.places[name].new && !local.places[name].unfit
  ]
  seen_downloads = flatten([
    for list in data.proxmox_files.images : [
      for file in list.files :
      { key = local.seen_shared ? file.id : "${list.node_name}/${file.id}", node = list.node_name, volume = file.id }
    ]
  ])
}

resource "proxmox_download_file" "image" {
  for_each = {
    for it in concat(local.wanted_downloads, local.seen_downloads) :
    it.key => it... if can(local.url_of[it.volume])
  }

  node_name    = each.value[0].node
  datastore_id = var.defaults.image_datastore
  content_type = regex(":(\\w+)/", each.value[0].volume)[0]
  url          = local.url_of[each.value[0].volume][0]
  file_name    = basename(each.value[0].volume)

  overwrite = false
  # A file of this name is from the same URL, and was left by a run that was cut short.
  overwrite_unmanaged = true
  upload_timeout      = 3600

  lifecycle {
    ignore_changes = [node_name] # any node will do for a shared store
  }
}
