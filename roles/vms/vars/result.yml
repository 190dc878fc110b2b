---
# The facts are templates, which cost nothing until a play reads them.
vms_result: "{{ __vms_run.result | from_json }}"
