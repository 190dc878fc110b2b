---
- name: Verify the VMs against the state in the database
  ansible.builtin.import_playbook: ../default/verify.yml

- name: Verify that there is no other state
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Look for a state file
      ansible.builtin.assert:
        that: (vms_local_state_dir ~ '/prod.tfstate') is not exists
