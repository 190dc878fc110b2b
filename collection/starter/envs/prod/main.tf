provider "proxmox" {
  alias    = "server"
  for_each = var.servers

  endpoint  = each.value.endpoint
  insecure  = each.value.insecure
  api_token = lookup(var.server_api_tokens, each.key, null)
}

data "proxmox_virtual_environment_vms" "managed" {
  for_each = toset(keys(var.servers))
  provider = proxmox.server[each.key]

  tags = ["tofu"]
}

locals {
  # Where each VM runs now, so that one which HA moved is not moved back. One
  # map for each server: a server that is down says nothing of the others' VMs.
  current_nodes = {
    for server, found in data.proxmox_virtual_environment_vms.managed :
    server => { for vm in found.vms : vm.name => vm.node_name... }
  }
}

module "vm" {
  source   = "../../modules/vm"
  for_each = var.vms

  providers = {
    proxmox = proxmox.server[each.value.server]
  }

  name  = each.key
  vm_id = each.value.vm_id
  node_name = each.value.node_name != null ? each.value.node_name : try(
    local.current_nodes[each.value.server][each.key][0],
    var.servers[each.value.server].default_node,
  )
  tags    = each.value.tags
  on_boot = each.value.on_boot
  started = each.value.started

  cores         = each.value.cores
  cpu_type      = each.value.cpu_type
  numa          = each.value.numa
  memory_mb     = each.value.memory_mb
  balloon_mb    = each.value.balloon_mb
  agent_timeout = each.value.agent_timeout

  datastore_id   = coalesce(each.value.datastore_id, var.servers[each.value.server].datastore_id)
  installer_iso  = var.servers[each.value.server].installer_iso
  os_disk_gb     = each.value.os_disk_gb
  docker_disk_gb = each.value.docker_disk_gb
  extra_disks    = each.value.extra_disks

  bridge       = each.value.bridge
  vlan_id      = each.value.vlan_id
  ipv4_address = each.value.ipv4_address
  ipv4_gateway = each.value.ipv4_gateway
  dns_servers  = each.value.dns_servers
}
