---
- name: Connect to the guests where they are now
  fleet.vms.vms_address:
    host: "{{ __vms_moved }}"
  loop: "{{ __vms_run.addresses }}"
  loop_control:
    loop_var: __vms_moved
    label: "{{ __vms_moved.host_name }} at {{ __vms_moved.host_vars.ansible_host }}"
  changed_when: false
  run_once: "{{ __vms_run.once }}" # noqa: run-once[task]
