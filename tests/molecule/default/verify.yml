---
- name: Verify
  hosts: fleet
  gather_facts: false
  tasks:
    - name: Read the state
      fleet.vms.vms_info:
        starter: "{{ vms_starter }}"
        backend: "{{ vms_backend }}"
        local_state_dir: "{{ vms_local_state_dir }}"
        variables: "{{ vms_variables }}"
      register: info

    - name: Compare it with what Proxmox holds
      ansible.builtin.assert:
        that:
          - guests | length == 1
          - guests[0].running
          - guests[0].vmid == info.vms[inventory_hostname].vm_id
          - guests[0].node == info.vms[inventory_hostname].node_name
      vars:
        guests: >-
          {{ lookup('ansible.builtin.url', sim.control ~ '/guests', split_lines=false, use_proxy=false)
             | from_json | selectattr('config.name', 'equalto', inventory_hostname) | list }}
