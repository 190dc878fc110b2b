terraform {
  required_version = ">= 1.9.0"

  required_providers {
    proxmox = {
      source  = "bpg/proxmox"
      version = "0.111.1"
    }
  }

  # The key and the method come from TF_ENCRYPTION. Without it nothing is written.
  encryption {
    state {
      enforced = true
    }
    plan {
      enforced = true
    }
  }
}

# The token comes from PROXMOX_VE_API_TOKEN.
provider "proxmox" {
  endpoint = var.endpoint
}
