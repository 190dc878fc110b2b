---
# The facts of a host with an entry.
vms_result: "{{ __vms_run.result | from_json }}"
vms_name: "{{ __vms_run.names[inventory_hostname] }}"
vms_vm: "{{ __vms_run.entries[inventory_hostname] | from_json }}"
