package testkit

// Declarations begins a test's own configuration: the provider's source, and the variables that a Fleet sets.
const Declarations = `
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
variable "servers" {}
variable "vms" {}
variable "server_api_tokens" { type = map(string) }
`

// OneServer is Declarations with a provider block for the Fleet's simulator.
const OneServer = Declarations + `
provider "proxmox" {
  endpoint  = var.servers.pve.endpoint
  insecure  = true
  api_token = var.server_api_tokens.pve
}
`
