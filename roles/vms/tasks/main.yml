---
# Every playbook passes through here, and a task costs a process for each host.
# So when nothing changed or failed, each of these three runs just once.
# They use no filter, as the first one would make Ansible load them all.

- name: Bring the VMs in line with the configuration
  fleet.vms.vms_role:
  run_once: true # noqa: run-once[task]
  register: __vms_run

- name: Share the facts
  ansible.builtin.include_vars:
    file: "{{ __vms_run.shared_facts }}"
  run_once: true # noqa: run-once[task]

- name: Report changes and faults
  ansible.builtin.include_tasks:
    file: "{{ __vms_step }}"
  loop: "{{ __vms_run.steps if 'steps' in __vms_run else [] }}"
  loop_control:
    loop_var: __vms_step
  when: __vms_step != 'outcome.yml' or inventory_hostname in __vms_run.outcomes
  run_once: "{{ not ('outcomes' in __vms_run and __vms_run.outcomes) }}" # noqa: run-once[task]
