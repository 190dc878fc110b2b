---
- name: Check the target
  ansible.builtin.import_playbook: vms-target.yml

- name: Remove
  hosts: "{{ (fleet_target | default('!all', true) | string).replace(',', ' ').split() | join(',') }}"
  gather_facts: false
  vars:
    fleet_vm: "{{ serverHostname | default(inventory_hostname, true) | lower }}"
  pre_tasks:
    - name: Refuse unless one VM is named twice  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: Remove takes one host, and its VM's name typed again. The two do not match. Nothing was changed.
      when: ansible_play_hosts_all | length != 1 or fleet_confirm | default('', true) | trim | lower != fleet_vm
      run_once: true
  roles:
    - role: fleet.vms.vms
      vms_state: absent
      vms_allow: "{{ fleet_vm }}:destroy"
      vms_approve: "{{ fleet_digest | default('', true) }}"
  post_tasks:
    - name: Fail if no plan was made  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "No plan was made. {{ vms_result.msg }}"
      when: vms_result.digest | length == 0
      run_once: true

    - name: Show the plan  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ (vms_result.table + [vms_result.msg, 'Digest: ' ~ vms_result.digest]) | join('\n') }}"
      run_once: true
      when: ansible_check_mode
