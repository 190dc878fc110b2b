output "vms" {
  description = "Every entry of var.vms, made or not. node_name and vm_id are null until the VM is made."
  value = {
    for name, vm in var.vms : name => {
      server             = vm.server
      node_name          = try(module.vm[name].node_name, null)
      vm_id              = try(module.vm[name].vm_id, null)
      ipv4_address       = split("/", vm.ipv4_address)[0]
      ipv4_prefix_length = try(tonumber(split("/", vm.ipv4_address)[1]), null)
      ipv4_gateway       = vm.ipv4_gateway
    }
  }
}
