# Release 8 ties guests to nodes by groups.

resource "proxmox_hagroup" "near" {
  group      = "near"
  nodes      = var.changed ? { pve1 = 2, pve3 = 1 } : { pve1 = null, pve2 = null }
  restricted = var.changed
  comment    = var.changed ? null : "The first rack"
}

resource "proxmox_virtual_environment_hagroup" "far" {
  group       = "far"
  nodes       = { pve1 = 1 }
  no_failback = true
}

resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 100
}

resource "proxmox_haresource" "web" {
  resource_id = "vm:${proxmox_virtual_environment_vm.web.vm_id}"
  group       = var.changed ? proxmox_virtual_environment_hagroup.far.id : proxmox_hagroup.near.id
}

data "proxmox_hagroups" "all" { depends_on = [proxmox_hagroup.near, proxmox_virtual_environment_hagroup.far] }

data "proxmox_virtual_environment_hagroup" "near" { group = proxmox_hagroup.near.id }

output "read" {
  value = join(" ", concat(sort(data.proxmox_hagroups.all.group_ids), keys(data.proxmox_virtual_environment_hagroup.near.nodes)))
}
