---
- name: End the simulated Proxmox
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the simulator, if it still runs
      ansible.builtin.uri:
        url: "{{ sim.control }}/quit"
        method: POST
        use_proxy: false
        status_code: [200, -1]
      when: sim_file is file and lookup('ansible.builtin.file', sim_file) is search('"control"')

    - name: Forget it and its state
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop:
        - "{{ sim_file }}"
        - "{{ vms_local_state_dir }}"
      when: item is exists
