# Files of every kind, downloaded and uploaded, and what configurations read about their cluster.

variable "folder" { type = string }

resource "proxmox_download_file" "cloud" {
  node_name          = "pve1"
  datastore_id       = "local"
  content_type       = "import"
  url                = "https://images.invalid/cloud.qcow2?signed=1"
  checksum           = sha512("cloud")
  checksum_algorithm = "sha512"
}

resource "proxmox_virtual_environment_download_file" "talos" {
  node_name               = "pve1"
  datastore_id            = "local"
  content_type            = "iso"
  url                     = "https://images.invalid/${var.changed ? 2 : 1}/talos.raw.gz"
  file_name               = "talos-${var.changed ? 2 : 1}.img"
  decompression_algorithm = "gz"
  overwrite               = false
}

resource "proxmox_download_file" "alpine" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "vztmpl"
  url          = "https://images.invalid/alpine.tar.xz"
  overwrite    = false
  lifecycle { ignore_changes = [url] } # an import cannot know it
}

resource "proxmox_oci_image" "nginx" {
  node_name    = "pve1"
  datastore_id = "local"
  reference    = "registry.invalid/library/nginx:1.29"
}

resource "proxmox_virtual_environment_file" "upload" {
  for_each     = merge({ iso = "seed.iso", import = "small.qcow2" }, var.changed ? { vztmpl = "own.tar.gz" } : {})
  node_name    = each.key == "vztmpl" ? "pve2" : "pve1"
  datastore_id = "local"
  content_type = each.key
  source_file {
    path     = "${var.folder}/${each.value}"
    checksum = sha256("abc")
  }
}

resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 100
  cdrom { file_id = proxmox_virtual_environment_file.upload["iso"].id }
  disk {
    interface    = "scsi0"
    datastore_id = "local-lvm"
    import_from  = proxmox_download_file.cloud.id
    size         = 8
  }
}

resource "proxmox_virtual_environment_container" "small" {
  node_name    = "pve1"
  vm_id        = 101
  unprivileged = true
  initialization { hostname = "small" }
  operating_system { template_file_id = proxmox_download_file.alpine.id }
  disk { datastore_id = "local-lvm" }
}

data "proxmox_files" "images" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "import"
  depends_on   = [proxmox_virtual_environment_vm.web]
}

data "proxmox_file" "talos" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "iso"
  file_name    = trimprefix(proxmox_virtual_environment_download_file.talos.id, "local:iso/")
}

data "proxmox_version" "this" {}
data "proxmox_virtual_environment_nodes" "all" {}
data "proxmox_virtual_environment_node" "first" { node_name = "pve1" }
data "proxmox_datastores" "first" { node_name = "pve1" }
data "proxmox_virtual_environment_dns" "first" { node_name = "pve1" }
data "proxmox_virtual_environment_time" "first" { node_name = "pve1" }

data "proxmox_vm" "web" {
  node_name = "pve1"
  id        = proxmox_virtual_environment_vm.web.id
}

output "read" {
  value = join(" ", flatten([
    data.proxmox_files.images.files[*].id, data.proxmox_file.talos.id, data.proxmox_version.this.release,
    data.proxmox_virtual_environment_nodes.all.names, data.proxmox_datastores.first.datastores[*].id,
    data.proxmox_vm.web.name, data.proxmox_virtual_environment_dns.first.servers,
    data.proxmox_virtual_environment_time.first.time_zone, data.proxmox_virtual_environment_node.first.cpu_model,
  ]))
}
