---
requires_ansible: ">=2.16.0"
action_groups:
  vms:
    - vms
    - vms_info
    - vms_state
