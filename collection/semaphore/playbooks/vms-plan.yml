---
- name: Check the target
  ansible.builtin.import_playbook: vms-target.yml

- name: Plan
  hosts: "{{ (fleet_target | default('!all', true) | string).replace(',', ' ').split() | join(',') }}"
  gather_facts: false
  check_mode: true
  roles:
    - role: fleet.vms.vms
      vms_state: present
      vms_allow: "{{ fleet_allow | default('', true) }}"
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
