---
- name: Verify that the refusal held for both hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Look at what Proxmox holds
      ansible.builtin.assert:
        that:
          - guests | map(attribute='config.cores') | list == ['2', '2']
          - guests | map(attribute='boots') | list == [1, 1]
          - (guests | selectattr('vmid', 'equalto', 7011) | first).config.scsi2 is search('size=100G')
      vars:
        guests: "{{ lookup('ansible.builtin.url', sim.control ~ '/guests', split_lines=false, use_proxy=false) | from_json }}"
