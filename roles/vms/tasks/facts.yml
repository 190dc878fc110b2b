---
- name: Set the facts that not every host has
  ansible.builtin.include_vars:
    file: "{{ __vms_own.file }}"
  loop: "{{ __vms_run.own_facts }}"
  loop_control:
    loop_var: __vms_own
    label: "{{ __vms_own.host }}"
  delegate_to: "{{ __vms_own.host }}"
  delegate_facts: true
  run_once: true # noqa: run-once[task]
