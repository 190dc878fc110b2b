---
- name: Start a simulated Proxmox
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the simulator, which ends by itself if the scenario is left standing
      ansible.builtin.shell:
        cmd: command -v fleet-vms-sim && { nohup fleet-vms-sim -lifetime 1h </dev/null >{{ sim_file | quote }} 2>&1 & }
        creates: "{{ sim_file }}"

    - name: Wait until it says where it listens
      ansible.builtin.wait_for:
        path: "{{ sim_file }}"
        search_regex: '"endpoint"'
        timeout: 60
