---
- name: Call the modules
  hosts: web01:db01
  gather_facts: false
  tasks:
    - name: Plan
      fleet.vms.vms:
        starter: true
        backend: local
      check_mode: true
      register: plan

    - name: Apply that plan and no other
      fleet.vms.vms:
        starter: true
        backend: local
        approve: "{{ plan.digest }}"
      when: plan is changed
      register: applied

    - name: Name the hosts, with the keywords that a tofu-based role needed
      fleet.vms.vms:
        starter: true
        backend: local
        hosts: [web01, db01]
      register: made
      delegate_to: localhost
      run_once: true

    - name: Ask for what needs consent
      fleet.vms.vms:
        starter: true
        backend: local
        hosts: web01
        state: absent
      register: refused
      ignore_errors: true

    - name: Read the fleet
      fleet.vms.vms_info:
        starter: true
        backend: local
      register: fleet

    - name: Show this host's VMID
      ansible.builtin.debug:
        var: fleet.vms[fleet.hosts[inventory_hostname].vm].vm_id

    - name: Follow a renamed key
      fleet.vms.vms_state:
        starter: true
        backend: local
        operation: move
        from: web01
        to: www01
      check_mode: true
      register: moved

    - name: List the versions
      fleet.vms.vms_state:
        starter: true
        backend: local
        operation: history
      register: history

- name: Make or change the VMs
  hosts: fleet
  gather_facts: false
  roles:
    - role: fleet.vms.vms
      vms_starter: true
      vms_tofu_binary: /usr/bin/tofu

- name: Install them
  hosts: fleet
  gather_facts: false
  tasks:
    - ansible.builtin.debug:
        msg: "{{ vms_name }} is VM {{ vms_vm.vm_id }} on {{ vms_vm.node_name }}"

- name: Print all that a playbook can read
  hosts: db01
  gather_facts: false
  tasks:
    - ansible.builtin.debug:
        msg: "RESULTS {{ results | to_json | b64encode }}"
      vars:
        results:
          plan: "{{ plan }}"
          applied: "{{ applied }}"
          made: "{{ made }}"
          refused: "{{ refused }}"
          fleet: "{{ fleet }}"
          moved: "{{ moved }}"
          history: "{{ history }}"
          vms_name: "{{ vms_name }}"
          vms_vm: "{{ vms_vm }}"
          vms_result: "{{ vms_result }}"
          others_vm: "{{ hostvars.id01.vms_vm }}"
