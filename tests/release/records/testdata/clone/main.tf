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

resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  clone { vm_id = 900 }
  cpu { cores = 4 }
}
