data "proxmox_virtual_environment_nodes" "all" {}
data "proxmox_virtual_environment_vms" "all" {}
data "proxmox_virtual_environment_containers" "all" {}

locals {
  cluster = data.proxmox_virtual_environment_nodes.all
  online  = [for i, node in local.cluster.names : node if local.cluster.online[i]]
  listed = {
    vm        = data.proxmox_virtual_environment_vms.all.vms
    container = data.proxmox_virtual_environment_containers.all.containers
  }
  named = { for type, all in local.listed : type => { for it in all : it.name => it... if !it.template } }
  templates = {
    for type, all in local.listed : type => merge(
      { for it in all : it.name => it... if it.template },
      { for it in all : it.vm_id => it... if it.template },
    )
  }
  nodes = {
    for name, guest in local.guests : name => coalesce(
      guest.node, try(local.named[guest.type][name][0].node_name, null), var.defaults.node, sort(local.online)[0],
    )
  }
}
