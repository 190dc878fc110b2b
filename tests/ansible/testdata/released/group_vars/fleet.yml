---
# Each run checks these, and ansible_host, against the VM's entry in opentofu/prod.tfvars.
network_prefix_length: 24
network_gateway: 192.0.2.1
network_dns: [192.0.2.53]

# The built-in configuration. For your own, set vms_repo_url instead.
vms_starter: true

# The state is in ~/.local/state/fleet-opentofu. Drop this to keep it in PG_CONN_STR's database.
vms_backend: local
