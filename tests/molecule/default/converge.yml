---
- name: Make the VMs
  hosts: fleet
  gather_facts: false
  roles:
    - fleet.vms.vms

# The VMs are simulated, so a role here can read their facts but cannot log in to them.
# Its tasks run on this machine.
- name: Use their facts
  hosts: fleet
  connection: local
  gather_facts: false
  tasks:
    - name: Stand in for your own role
      ansible.builtin.debug:
        msg: "{{ vms_name }} is VM {{ vms_vm.vm_id }} on {{ vms_vm.node_name }}"
