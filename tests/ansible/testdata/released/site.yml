---
- name: Make or change the VMs
  hosts: fleet
  gather_facts: false
  roles:
    - fleet.vms.vms

- name: Use what the first play learned
  hosts: fleet
  gather_facts: false
  tasks:
    - name: Say where each VM is
      ansible.builtin.debug:
        msg: "{{ vms_name }} is VM {{ vms_vm.vm_id }} on {{ vms_vm.node_name }}, at {{ vms_vm.ipv4_address }}"
      when: vms_vm is defined and vms_vm.vm_id is not none
