---
# The role reads exactly the variables that are listed here. Null and "" both mean the documented default.

# The configuration: set exactly one of vms_repo_url, vms_config_dir and vms_starter.
vms_repo_url:
vms_repo_version: main
vms_config_dir:
vms_starter: false
vms_env: prod
vms_project_dir: # envs/ENV
vms_local_checkout: # a private cache folder

# Its variables.
vms_var_file: # opentofu/ENV.tfvars beside the inventory
vms_variables: {}
vms_required_env: []

# Its state.
vms_backend: # what the configuration declares
vms_local_state_dir: ~/.local/state/fleet-opentofu
vms_lock_timeout: 10m

# What to change.
vms_target: module.vm["{name}"]
vms_extra_targets: []
vms_state: present
vms_outputs: # all that are not sensitive

# Consent and order.
vms_allow: []
vms_restart: allow
vms_max_down: 1
vms_last: []
vms_parallelism: 10
vms_approve:
vms_require_approval: false
vms_plan_max_age: 1h
vms_providers: # any

vms_tofu_binary: # ignored
