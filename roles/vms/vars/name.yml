---
# The facts of a host with no entry.
vms_result: "{{ __vms_run.result | from_json }}"
vms_name: "{{ __vms_run.names[inventory_hostname] }}"
