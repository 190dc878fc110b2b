---
- name: Check the target
  ansible.builtin.import_playbook: vms-target.yml

- name: Apply
  hosts: "{{ (fleet_target | default('!all', true) | string).replace(',', ' ').split() | join(',') }}"
  gather_facts: false
  pre_tasks:
    - name: Refuse to go on without a digest  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: The digest is empty. Run Plan for the same target, read it, and copy its digest. Nothing was changed.
      when: fleet_digest | default('', true) | trim | length == 0
      run_once: true
  roles:
    - role: fleet.vms.vms
      vms_state: present
      vms_allow: "{{ fleet_allow | default('', true) }}"
      vms_approve: "{{ fleet_digest }}"
      vms_require_approval: true
  post_tasks:
    - name: Fail if no plan was made  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "No plan was made. {{ vms_result.msg }}"
      when: vms_result.digest | length == 0
      run_once: true
