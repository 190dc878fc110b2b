---
- name: Stop for every host
  ansible.builtin.fail:
    msg: "{{ __vms_run.refusal }}"
  # A task that fails once fails the whole batch, and sends hosts that were never here into a rescue.
  run_once: "{{ __vms_run.once }}" # noqa: run-once[task]
