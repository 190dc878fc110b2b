# No secret belongs here. Tokens come from TF_VAR_server_api_tokens.
servers = {
  pve = {
    endpoint     = "https://pve.example.com:8006/"
    insecure     = false
    default_node = "pve1"
  }
}

vms = {
  id01 = {
    server       = "pve"
    ipv4_address = "192.0.2.11/24"
    ipv4_gateway = "192.0.2.1"
    dns_servers  = ["192.0.2.53"]
  }

  db01 = {
    server       = "pve"
    vm_id        = 7012
    ipv4_address = "192.0.2.12/24"
    ipv4_gateway = "192.0.2.1"
    dns_servers  = ["192.0.2.53"]
    cores        = 4
    memory_mb    = 8192
    extra_disks = {
      data = { interface = "scsi2", size_gb = 100 }
    }
  }

  web01 = {
    server       = "pve"
    ipv4_address = "192.0.2.13/24"
    ipv4_gateway = "192.0.2.1"
    dns_servers  = ["192.0.2.53"]
    tags         = ["web"]
  }
}
