---
- name: Report what became of the VM
  ansible.builtin.debug:
    msg: "{{ __vms_run.outcomes[inventory_hostname].msg | default('') }}"
  changed_when: __vms_run.outcomes[inventory_hostname].changed
  failed_when: __vms_run.outcomes[inventory_hostname].failed
  # An inherited run_once would give every host the first one's verdict.
  run_once: false # noqa: run-once[task]
