---
- name: Check the target
  ansible.builtin.import_playbook: vms-target.yml

- name: Drift
  hosts: "{{ (fleet_target | default('!all', true) | string).replace(',', ' ').split() | join(',') }}"
  gather_facts: false
  check_mode: true
  roles:
    # An edit that a guard would refuse is no drift. The tasks below fail for all that matters here.
    - role: fleet.vms.vms
      vms_state: present
      ignore_errors: true
  post_tasks:
    # A failed task is what makes Semaphore send its alert.
    - name: Fail if nothing was compared  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "No plan was made, so drift would go unseen. {{ vms_result.msg }}"
      when: vms_result.drift is not defined
      run_once: true

    - name: Fail on drift  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "{{ (['The fleet was changed behind our back.'] + vms_result.drift.table) | join('\n') }}"
      when: vms_result.drift.found | length > 0
      run_once: true

    - name: Fail if something could not be read  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "{{ (['Not all could be read, so drift would go unseen.'] + vms_result.drift.table) | join('\n') }}"
      when: vms_result.drift.unchecked | selectattr('failed') | list | length > 0
      run_once: true

    - name: Show that there is no drift  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ (vms_result.drift.table + ['No drift.']) | join('\n') }}"
      run_once: true
