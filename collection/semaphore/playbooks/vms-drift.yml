---
- name: Check the target
  ansible.builtin.import_playbook: vms-target.yml

- name: Drift
  hosts: "{{ (fleet_target | default('!all', true) | string).replace(',', ' ').split() | join(',') }}"
  gather_facts: false
  check_mode: true
  roles:
    - role: fleet.vms.vms
      vms_state: present
  post_tasks:
    # A failed task is what makes Semaphore send its alert.
    - name: Fail if nothing was compared  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "No plan was made, so drift would go unseen. {{ vms_result.msg }}"
      when: vms_result.digest | length == 0
      run_once: true

    - name: Fail on drift or an owed restart  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "{{ (['The fleet differs from its configuration, or a restart is owed.'] + vms_result.table) | join('\n') }}"
      when: vms_result.changes | length > 0
      run_once: true
