---
- name: Run with the slip
  hosts: fleet
  gather_facts: false
  vars:
    vms_var_file: misspelt.tfvars
  tasks:
    - name: Call the role
      ansible.builtin.import_role:
        name: fleet.vms.vms
      ignore_errors: true # noqa: ignore-errors

    - name: Expect a refusal that names the slip
      ansible.builtin.assert:
        that:
          - vms_result.failed and not vms_result.changed
          - vms_result.msg is search('extra_disks')
          - vms_result.changes | map(attribute='status') | unique == ['refused']
