# A full clone of a template that is made here, and a linked one of a template that was made by hand.

resource "proxmox_virtual_environment_container" "template" {
  node_name    = "pve1"
  vm_id        = 100
  template     = true
  unprivileged = true
  initialization { hostname = "template" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
  disk { datastore_id = "local-zfs" }
  mount_point {
    volume = "local-lvm"
    size   = "2G"
    path   = "/srv"
  }
}

resource "proxmox_virtual_environment_container" "full" {
  node_name = "pve2"
  vm_id     = 102
  tags      = ["clone"]
  clone {
    node_name    = "pve1"
    vm_id        = proxmox_virtual_environment_container.template.vm_id
    datastore_id = "ceph"
  }
  network_interface { name = "eth0" }
  initialization {
    hostname = "full"
    ip_config {
      ipv4 { address = "192.0.2.12/24" }
    }
  }
}

resource "proxmox_virtual_environment_container" "linked" {
  node_name   = "pve1"
  vm_id       = 101
  tags        = ["clone"]
  description = "A linked clone"
  clone {
    vm_id = 900
    full  = false
  }
  memory { dedicated = var.changed ? 1024 : 512 }
  initialization { hostname = "linked" }
}

data "proxmox_virtual_environment_containers" "clones" {
  tags       = ["clone"]
  depends_on = [proxmox_virtual_environment_container.full, proxmox_virtual_environment_container.linked]
}

data "proxmox_virtual_environment_container" "linked" {
  node_name = "pve1"
  vm_id     = proxmox_virtual_environment_container.linked.id
}

output "read" {
  value = join(" ", concat(
    sort(data.proxmox_virtual_environment_containers.clones.containers[*].name),
    [data.proxmox_virtual_environment_container.linked.name],
  ))
}
