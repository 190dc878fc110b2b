variable "name" {
  description = "The VM's name, which is also its host name."
  type        = string

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", var.name))
    error_message = "The name \"${var.name}\" is not a lower-case DNS label: use a to z, 0 to 9 and inner hyphens, 63 at most."
  }
}

variable "vm_id" {
  description = "The VMID, or null for a free one."
  type        = number
}

variable "node_name" {
  description = "The node to run on. A change migrates the VM."
  type        = string
}

variable "tags" {
  description = "Tags besides nixos and tofu."
  type        = list(string)
}

variable "on_boot" {
  description = "Whether the VM starts with its node."
  type        = bool
}

variable "started" {
  description = "Whether the VM runs."
  type        = bool
}

variable "cores" {
  description = "CPU cores."
  type        = number
}

variable "cpu_type" {
  description = "The emulated CPU."
  type        = string
}

variable "numa" {
  description = "Whether the guest sees NUMA nodes."
  type        = bool
}

variable "memory_mb" {
  description = "Memory in MiB."
  type        = number
}

variable "balloon_mb" {
  description = "The least memory that ballooning leaves, in MiB. 0 turns it off."
  type        = number
}

variable "agent_timeout" {
  description = "How long to wait for the guest agent, such as 5m."
  type        = string
}

variable "datastore_id" {
  description = "The store for the disks and the cloud-init drive."
  type        = string
}

variable "installer_iso" {
  description = "The ISO that boots while the OS disk is blank."
  type        = string
}

variable "os_disk_gb" {
  description = "The size of scsi0 in GiB."
  type        = number
}

variable "docker_disk_gb" {
  description = "The size of scsi1 in GiB."
  type        = number
}

variable "extra_disks" {
  description = "More disks, by a name of your choice."
  type = map(object({
    interface    = string
    size_gb      = number
    datastore_id = optional(string)
  }))

  validation {
    condition     = alltrue([for disk in var.extra_disks : !contains(["scsi0", "scsi1"], disk.interface)])
    error_message = "An extra disk cannot use scsi0 or scsi1: they hold the OS and Docker."
  }
}

variable "bridge" {
  description = "The bridge of the network card."
  type        = string
}

variable "vlan_id" {
  description = "The VLAN of the network card, or null for none."
  type        = number
}

variable "ipv4_address" {
  description = "The address with its prefix length."
  type        = string
}

variable "ipv4_gateway" {
  description = "The default gateway."
  type        = string
}

variable "dns_servers" {
  description = "Nameservers. With none, the node's are used."
  type        = list(string)
}
