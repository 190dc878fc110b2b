vms = {
  db01 = {
    server       = "lab"
    ipv4_address = "192.0.2.11/24"
    ipv4_gateway = "192.0.2.1"
    vm_id        = 7011
    extra_disks  = { data = { interface = "scsi2", size_gb = 100 } }
  }
  web01 = {
    server       = "lab"
    ipv4_address = "192.0.2.12/24"
    ipv4_gateway = "192.0.2.1"
    node_name    = "pve2"
  }
}
