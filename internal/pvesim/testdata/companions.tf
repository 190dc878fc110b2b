# What people keep beside their guests: pools, HA and the firewall at every level.

resource "proxmox_virtual_environment_pool" "lab" {
  pool_id = "lab"
  comment = var.changed ? "The new lab" : "The lab"
}

resource "proxmox_virtual_environment_pool" "nested" {
  pool_id = "${proxmox_virtual_environment_pool.lab.pool_id}/inner"
}

resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 100
  pool_id   = var.changed ? proxmox_virtual_environment_pool.nested.id : proxmox_virtual_environment_pool.lab.id
  network_device { firewall = true }
}

resource "proxmox_virtual_environment_container" "cache" {
  node_name    = "pve2"
  vm_id        = 101
  unprivileged = true
  initialization { hostname = "cache" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
  disk { datastore_id = "local-zfs" }
}

resource "proxmox_pool_membership" "cache" {
  pool_id = proxmox_virtual_environment_pool.lab.id
  vm_id   = proxmox_virtual_environment_container.cache.vm_id
}

resource "proxmox_virtual_environment_pool_membership" "store" {
  pool_id    = proxmox_virtual_environment_pool.lab.id
  storage_id = var.changed ? "ceph" : "nfs"
}

resource "proxmox_haresource" "web" {
  resource_id  = "vm:${proxmox_virtual_environment_vm.web.vm_id}"
  state        = "started"
  comment      = var.changed ? null : "Keep it up"
  max_restart  = var.changed ? 0 : 3
  max_relocate = 2
  failback     = var.changed
}

resource "proxmox_virtual_environment_haresource" "cache" {
  resource_id = "ct:${proxmox_virtual_environment_container.cache.vm_id}"
  state       = var.changed ? "ignored" : "started"
}

resource "proxmox_harule" "home" {
  rule      = "home"
  type      = "node-affinity"
  resources = [proxmox_haresource.web.id]
  nodes     = var.changed ? { pve1 = 2, pve3 = 2 } : { pve1 = null }
  strict    = var.changed
}

resource "proxmox_virtual_environment_harule" "apart" {
  rule      = "apart"
  type      = "resource-affinity"
  affinity  = "negative"
  resources = [proxmox_haresource.web.id, proxmox_virtual_environment_haresource.cache.id]
  comment   = var.changed ? null : "Not on one node, 100%"
  disable   = var.changed
}

resource "proxmox_virtual_environment_cluster_firewall" "this" {
  enabled      = true
  input_policy = var.changed ? "REJECT" : "DROP"
  log_ratelimit {
    burst = 10
    rate  = "5/second"
  }
}

resource "proxmox_node_firewall" "pve1" {
  node_name        = "pve1"
  enabled          = true
  log_level_in     = var.changed ? "info" : "alert"
  nf_conntrack_max = 65536
}

resource "proxmox_virtual_environment_node_firewall" "pve2" {
  node_name = "pve2"
  enabled   = var.changed
}

resource "proxmox_virtual_environment_firewall_alias" "office" {
  name    = "office"
  cidr    = var.changed ? "198.51.100.0/24" : "192.0.2.0/24"
  comment = "The office"
}

resource "proxmox_virtual_environment_firewall_ipset" "admins" {
  name    = "admins"
  comment = var.changed ? "Those who may log in" : "Admins"
  cidr {
    name    = "192.0.2.128/25"
    nomatch = true
    comment = "Visitors"
  }
  cidr { name = "dc/${proxmox_virtual_environment_firewall_alias.office.name}" }
}

resource "proxmox_virtual_environment_cluster_firewall_security_group" "web" {
  name    = "web"
  comment = var.changed ? "HTTP and HTTPS" : "HTTP"
  dynamic "rule" {
    for_each = var.changed ? ["443", "80"] : ["80"]
    content {
      type   = "in"
      action = "ACCEPT"
      proto  = "tcp"
      dport  = rule.value
    }
  }
}

resource "proxmox_virtual_environment_firewall_rules" "cluster" {
  rule {
    type   = "in"
    action = "ACCEPT"
    macro  = "SSH"
    source = "+${proxmox_virtual_environment_firewall_ipset.admins.name}"
  }
}

resource "proxmox_virtual_environment_firewall_rules" "node" {
  node_name = "pve1"
  rule {
    type    = "in"
    action  = "DROP"
    iface   = "vmbr0"
    enabled = var.changed
  }
}

resource "proxmox_virtual_environment_firewall_ipset" "filter" {
  node_name = proxmox_virtual_environment_vm.web.node_name
  vm_id     = proxmox_virtual_environment_vm.web.vm_id
  name      = "ipfilter-net0"
  cidr { name = var.changed ? "2001:db8::/64" : "192.0.2.11" }
}

resource "proxmox_virtual_environment_firewall_options" "web" {
  node_name    = proxmox_virtual_environment_vm.web.node_name
  vm_id        = proxmox_virtual_environment_vm.web.vm_id
  enabled      = true
  ipfilter     = var.changed
  input_policy = "DROP"
}

locals {
  ports = var.changed ? { a = "9100", b = "22", c = "8000:8080,ssh" } : { a = "22", b = "25", c = "53", d = "9100" }
}

resource "proxmox_virtual_environment_firewall_rules" "web" {
  node_name = proxmox_virtual_environment_vm.web.node_name
  vm_id     = proxmox_virtual_environment_vm.web.vm_id
  rule {
    security_group = proxmox_virtual_environment_cluster_firewall_security_group.web.name
    iface          = "net0"
  }
  dynamic "rule" {
    for_each = local.ports
    content {
      type    = "in"
      action  = "ACCEPT"
      proto   = "tcp"
      dport   = rule.value
      source  = proxmox_virtual_environment_firewall_alias.office.name
      log     = "info"
      comment = var.changed ? null : "Port ${rule.value} # für alle"
    }
  }
}

resource "proxmox_virtual_environment_firewall_alias" "gateway" {
  node_name    = proxmox_virtual_environment_container.cache.node_name
  container_id = proxmox_virtual_environment_container.cache.vm_id
  name         = "gateway"
  cidr         = "192.0.2.1"
}

resource "proxmox_virtual_environment_firewall_options" "cache" {
  node_name    = proxmox_virtual_environment_container.cache.node_name
  container_id = proxmox_virtual_environment_container.cache.vm_id
  enabled      = var.changed
}

resource "proxmox_virtual_environment_firewall_rules" "cache" {
  node_name    = proxmox_virtual_environment_container.cache.node_name
  container_id = proxmox_virtual_environment_container.cache.vm_id
  rule {
    type   = "out"
    action = var.changed ? "REJECT" : "DROP"
    dest   = "guest/${proxmox_virtual_environment_firewall_alias.gateway.name}"
  }
}

data "proxmox_virtual_environment_pool" "lab" {
  pool_id    = "lab"
  depends_on = [proxmox_pool_membership.cache, proxmox_virtual_environment_pool_membership.store, proxmox_virtual_environment_vm.web]
}

data "proxmox_virtual_environment_pools" "all" { depends_on = [proxmox_virtual_environment_pool.nested] }

data "proxmox_haresource" "web" { resource_id = proxmox_haresource.web.id }

data "proxmox_haresources" "containers" {
  type       = "ct"
  depends_on = [proxmox_virtual_environment_harule.apart]
}

output "read" {
  value = join(" ", concat(
    data.proxmox_virtual_environment_pool.lab.members[*].id, data.proxmox_virtual_environment_pools.all.pool_ids,
    sort(data.proxmox_haresources.containers.resource_ids), [data.proxmox_haresource.web.max_restart],
  ))
}
