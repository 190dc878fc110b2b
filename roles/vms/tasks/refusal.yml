---
- name: Stop for every host
  ansible.builtin.fail:
    msg: "{{ __vms_run.refusal }}"
  run_once: true # noqa: run-once[task]
