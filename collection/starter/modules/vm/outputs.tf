output "node_name" {
  description = "The node that holds the VM."
  value       = proxmox_virtual_environment_vm.this.node_name
}

output "vm_id" {
  description = "The VM's VMID."
  value       = proxmox_virtual_environment_vm.this.vm_id
}
