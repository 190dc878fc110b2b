---
# The first task registers this. Where it is skipped, an earlier use of the role may have left its own.
__vms_run: {}
__vms_ran: "{{ 'role' in __vms_run and __vms_run.role == role_uuid }}"
# The whole batch shares one result, so a task need not run for each host.
__vms_once: "{{ 'role' in __vms_run and __vms_run.role == role_uuid and __vms_run.once }}"
