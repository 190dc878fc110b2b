---
plugin: fleet.vms.fleet
starter: true
backend: local
compose:
  proxmox_vmid: vms_vm.vm_id
groups:
  fleet: "true"
  unmade: vms_vm.vm_id is none
keyed_groups:
  - key: network_gateway
    prefix: gateway
