---
- name: Check the target
  ansible.builtin.import_playbook: vms-target.yml

- name: Rebuild
  hosts: "{{ (fleet_target | default('!all', true) | string).replace(',', ' ').split() | join(',') }}"
  gather_facts: false
  vars:
    fleet_vm: "{{ serverHostname | default(inventory_hostname, true) | lower }}"
    fleet_answered: >-
      {{ ([fleet_keep_disks | default('', true)] | flatten(skip_nulls=false)
      | join(' ') | lower).replace(',', ' ').split() }}
    fleet_kept: "{{ [] if fleet_answered == ['none'] else fleet_answered }}"
    fleet_in_force: >-
      {{ ([vms_keep_disks | default('', true)] | flatten(skip_nulls=false)
      | join(' ') | lower).replace(',', ' ').split() }}
  pre_tasks:
    - name: Refuse unless one VM is named twice  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: Rebuild takes one host, and its VM's name typed again. The two do not match. Nothing was changed.
      when: ansible_play_hosts_all | length != 1 or fleet_confirm | default('', true) | trim | lower != fleet_vm
      run_once: true

    - name: Refuse unless the disks to keep are named
      ansible.builtin.fail:
        msg: Name the disks to keep, such as scsi2. To erase them all, answer none. Nothing was changed.
      when: fleet_answered | length == 0

    - name: Refuse to erase a disk that the inventory keeps
      ansible.builtin.fail:
        msg: >-
          The host's vms_keep_disks has {{ fleet_in_force | difference(fleet_kept) | join(', ') }}, and the answer
          does not. Add that to the answer, or take it out of the inventory. Nothing was changed.
      when: fleet_in_force | difference(fleet_kept) | length > 0

    - name: Take the disks to keep
      ansible.builtin.set_fact:
        vms_keep_disks: "{{ fleet_kept }}"

    - name: Refuse if the answer would not count
      ansible.builtin.fail:
        msg: An extra variable vms_keep_disks overrides the answer. Remove it in Semaphore. Nothing was changed.
      when: fleet_kept | difference(fleet_in_force) | length > 0
  roles:
    - role: fleet.vms.vms
      vms_state: rebuilt
      vms_allow: "{{ fleet_vm }}:rebuild"
      vms_approve: "{{ fleet_digest | default('', true) }}"
  post_tasks:
    - name: Fail if no plan was made  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "No plan was made. {{ vms_result.msg }}"
      when: vms_result.digest | length == 0
      run_once: true

    - name: Show the plan  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ (vms_result.table + [vms_result.msg, 'Digest: ' ~ vms_result.digest]) | join('\n') }}"
      run_once: true
      when: ansible_check_mode
