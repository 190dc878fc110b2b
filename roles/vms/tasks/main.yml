---
# Every playbook passes through here, and a task costs a process for each host.
# So when the whole batch is here and nothing changed or failed, each of these three runs just once.
# They use no filter, as the first one would make Ansible load them all.

- name: Bring the VMs in line with the configuration
  fleet.vms.vms_role:
  # The action sees for itself whether once will do, and registers __vms_run.
  run_once: false # noqa: run-once[task]

- name: Share the facts
  ansible.builtin.include_vars:
    file: "{{ __vms_run.shared_facts }}"
  when: __vms_ran
  run_once: "{{ __vms_once }}" # noqa: run-once[task]

- name: Report changes and faults
  ansible.builtin.include_tasks:
    file: "{{ __vms_step }}"
  loop: "{{ __vms_run.steps if __vms_ran and 'steps' in __vms_run else [] }}"
  loop_control:
    loop_var: __vms_step
  when: __vms_step != 'outcome.yml' or inventory_hostname in __vms_run.outcomes
  run_once: "{{ __vms_once and not ('outcomes' in __vms_run and __vms_run.outcomes) }}" # noqa: run-once[task]
