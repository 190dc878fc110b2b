terraform {
  encryption {
    state { enforced = true }
    plan { enforced = true }
  }
}

variable "vms" {
  default = {}
  type = map(object({
    server         = string
    ipv4_address   = string
    ipv4_gateway   = string
    vm_id          = optional(number)
    node_name      = optional(string)
    datastore_id   = optional(string)
    vlan_id        = optional(number)
    cores          = optional(number)
    memory_mb      = optional(number)
    balloon_mb     = optional(number)
    cpu_type       = optional(string)
    numa           = optional(bool)
    bridge         = optional(string)
    on_boot        = optional(bool)
    started        = optional(bool)
    dns_servers    = optional(list(string))
    tags           = optional(set(string))
    agent_timeout  = optional(string)
    os_disk_gb     = optional(number)
    docker_disk_gb = optional(number)
    extra_disks    = optional(map(object({ interface = string, size_gb = number, datastore_id = optional(string) })))
  }))
}

provider "proxmox" {
  for_each  = var.servers
  alias     = "server"
  endpoint  = "${trimsuffix(each.value["endpoint"], "/")}/"
  insecure  = var.servers[each.key].insecure
  api_token = try(var.server_api_tokens[each.key], null)
}

locals {
  servers = {
    for name, server in var.servers :
    name => merge(local.server_defaults, { for field, value in server : field => value if value != null })
  }
  vm_defaults = yamldecode(file("${path.module}/defaults.yaml"))
  vms = {
    for name, vm in var.vms : name => merge(
      vm,
      local.vm_defaults,
      { datastore_id = local.servers[vm.server].datastore_id },
      { for field, value in vm : field => value if value != null },
    )
  }

  placements = flatten([
    for server, found in data.proxmox_virtual_environment_vms.managed : [
      for vm in found.vms : { key = "${server}/${vm.name}", node = vm.node_name }
    ]
  ])
  running_on = zipmap(local.placements[*].key, local.placements[*].node)
}

data "proxmox_virtual_environment_vms" "managed" {
  for_each = local.servers
  provider = proxmox.server[each.key]
  tags     = tolist(setintersection(["tofu", "nixos"], ["tofu"]))
}

module "vm" {
  for_each  = local.vms
  source    = "./../../modules/guest"
  providers = { proxmox = proxmox.server[var.vms[each.key].server] }

  name = each.key
  spec = each.value
  iso  = local.servers[each.value.server].installer_iso
  node = coalesce(
    each.value.node_name,
    lookup(local.running_on, format("%s/%s", each.value.server, each.key), null),
    local.servers[each.value.server].default_node,
  )
}

output "vms" {
  value = {
    for name, vm in local.vms : name => merge(
      { for field in ["server", "ipv4_gateway"] : field => vm[field] },
      {
        ipv4_address       = replace(vm.ipv4_address, "/\\/.*$/", "")
        ipv4_prefix_length = parseint(regex("/(?P<bits>\\d+)$", vm.ipv4_address).bits, 10)
        node_name          = try(module.vm[name].place.node, null)
        vm_id              = try(module.vm[name].place.id, null)
      },
    )
  }
}
