variable "servers" {
  description = "The Proxmox servers or clusters, by a name of your choice."
  type = map(object({
    endpoint      = string
    insecure      = bool
    default_node  = string
    installer_iso = optional(string, "local:iso/fleet-nixos-installer.iso")
    datastore_id  = optional(string, "local-zfs")
  }))
}

variable "server_api_tokens" {
  description = "Each server's API token, as user@realm!id=secret. A server with none uses the PROXMOX_VE_* variables."
  type        = map(string)
  default     = {}
  sensitive   = true
}

variable "vms" {
  description = "The VMs, by name."
  type = map(object({
    server       = string
    ipv4_address = string
    ipv4_gateway = string

    vm_id          = optional(number)
    node_name      = optional(string)
    datastore_id   = optional(string)
    vlan_id        = optional(number)
    cores          = optional(number, 2)
    memory_mb      = optional(number, 2048)
    balloon_mb     = optional(number, 0)
    cpu_type       = optional(string, "x86-64-v2-AES")
    numa           = optional(bool, true)
    bridge         = optional(string, "vmbr0")
    on_boot        = optional(bool, true)
    started        = optional(bool, true)
    dns_servers    = optional(list(string), [])
    tags           = optional(list(string), [])
    agent_timeout  = optional(string, "5m")
    os_disk_gb     = optional(number, 20)
    docker_disk_gb = optional(number, 40)
    extra_disks = optional(map(object({
      interface    = string
      size_gb      = number
      datastore_id = optional(string)
    })), {})
  }))
  default = {}

  validation {
    condition     = alltrue([for vm in var.vms : can(var.servers[vm.server])])
    error_message = "The server of these VMs is not a key of servers: ${join(", ", [for name, vm in var.vms : name if !can(var.servers[vm.server])])}."
  }

  validation {
    condition     = alltrue([for vm in var.vms : vm.ipv4_address == "dhcp" || can(cidrnetmask(vm.ipv4_address))])
    error_message = "Write ipv4_address with its prefix length, as in 192.0.2.10/24, for these VMs: ${join(", ", [for name, vm in var.vms : name if vm.ipv4_address != "dhcp" && !can(cidrnetmask(vm.ipv4_address))])}."
  }
}
