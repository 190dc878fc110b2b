---
# The facts of a host with a guest.
vms_result: "{{ __vms_run.result | from_json }}"
vms_name: "{{ __vms_run.names[inventory_hostname] }}"
vms_vm: "{{ __vms_run.entries[inventory_hostname] | from_json }}"
vms_guest: "{{ __vms_run.guests[inventory_hostname] | from_json }}"
