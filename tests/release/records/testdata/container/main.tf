terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
variable "servers" {}
variable "vms" {}
variable "server_api_tokens" { type = map(string) }

provider "proxmox" {
  endpoint  = var.servers.pve.endpoint
  insecure  = true
  api_token = var.server_api_tokens.pve
}

resource "proxmox_virtual_environment_container" "a" {
  node_name    = "pve1"
  unprivileged = true
  initialization { hostname = "a" }
  disk { datastore_id = "local-zfs" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
}
