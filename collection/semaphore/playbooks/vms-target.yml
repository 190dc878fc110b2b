---
# Semaphore does not hold a caller of its API to a survey's rules, so every
# playbook here starts with this check. No host is connected to.
- name: Check the request
  hosts: localhost,all
  gather_facts: false
  any_errors_fatal: true
  tags: [always]
  vars:
    fleet_names: "{{ (fleet_target | default('', true) | string).replace(',', ' ').split() }}"
    fleet_groups: "{{ groups | dict2items | selectattr('value') | map(attribute='key') | list }}"
    fleet_unknown: "{{ fleet_names | reject('in', groups['all']) | reject('in', fleet_groups) | list }}"
    fleet_fault: >-
      {%- if ansible_limit is defined -%}
      Leave Limit empty, and name the hosts as the target.
      {%- elif not fleet_names -%}
      The target is empty. Name the inventory's hosts or groups, with commas between.
      {%- elif fleet_unknown -%}
      The inventory has no host or group named {{ fleet_unknown | join(', ') }}. Patterns are not taken.
      {%- endif -%}
  tasks:
    - name: Refuse an empty or unknown target  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "{{ fleet_fault }} Nothing was changed."
      when: fleet_fault | default('', true) | length > 0
      run_once: true

    # An empty answer must leave the inventory's own value in force.
    - name: Take the survey's answers  # noqa: run-once[task]
      ansible.builtin.set_fact:
        vms_restart: "{{ fleet_restart }}"
      when: fleet_restart | default('', true) | length > 0
      run_once: true
