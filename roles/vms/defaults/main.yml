---
# The role reads exactly the variables that are listed here. Null and "" both mean the documented default.
# Generated from internal/request/table.go by go generate. Do not edit.

# The git URL of the configuration, by https, ssh or a path.
vms_repo_url:

# The branch, tag or commit of vms_repo_url.
vms_repo_version: main

# A configuration on disk. Nothing is written there but a state that it keeps there.
vms_config_dir:

# Use the starter configuration that is built into the binary.
vms_starter: false

# The environment. It names the root module, the var file and the local state file.
vms_env: prod

# The root module inside the configuration. The default is envs/ENV, or the configuration's top if that has no envs
# folder.
vms_project_dir:

# Where the clone is kept. Local edits there are discarded. The default is a private cache folder.
vms_local_checkout:

# The private tfvars. It ranks as private.auto.tfvars would, and must exist if it is named.
vms_var_file:

# Values of the configuration's variables, which outrank every file.
vms_variables: {}

# More environment variables that must be set.
vms_required_env: []

# Where the state is kept. The default is what the configuration declares or, with no backend declared, the
# terraform.tfstate in vms_config_dir's root module.
vms_backend:

# The backend's settings, as tofu init gets them by -backend-config.
vms_backend_config: {}

# The folder of a local state, and of the records that cannot lie beside a state.
vms_local_state_dir: ~/.local/state/fleet-opentofu

# auto is module.vm["NAME"] if the configuration or the state has that, and else the guest that has the host's name, in
# any letter case.
vms_target: auto

# How long to wait for other runs or the state's lock, in seconds or as in 30m.
vms_lock_timeout: 10m

# The only providers allowed, each source with its version constraint. The default allows any.
vms_providers:

# The only environment variables that providers see besides PATH, HOME and TMPDIR, by name or glob. The default is all
# but the secrets of the state and of the run.
vms_provider_env:

# Each Proxmox endpoint's host, or host and port, with the SHA-256 of its certificate or a list of them.
vms_fingerprints: {}

# Names this run in the log, and to the runs that wait for it.
vms_who:

# Plan and apply the whole configuration, also what belongs to no host of the play.
vms_all: false

# Fail if the default vms_var_file is missing, or if a host has no guest.
vms_strict: false

# More addresses to plan and apply.
vms_extra_targets: []

# present makes or changes each VM, and adopted takes an existing one into the state.
vms_state: present

# The disks that a rebuild or a replace carries over, by interface, as in scsi2.
vms_keep_disks: []

# Consent as NAME:ACTION, where NAME is a VM or an address. There is no wildcard.
vms_allow: []

# What to do with a change that takes a running VM down.
vms_restart: allow

# Rules that refuse a plan, each with a condition and a message.
vms_rules: []

# How many running VMs may be down at once, counting those of other runs on this state.
vms_max_down: 1

# VMs that hold the control node or the state database, besides those that the run finds. They are changed last.
vms_last: []

# The digest of the plan that was read. The run applies only if it plans the same again.
vms_approve:

# Refuse any change that comes without vms_approve.
vms_require_approval: false

# How long a digest is good, in seconds or as in 30m.
vms_plan_max_age: 1h

# Block a provider's write to Proxmox that the plan did not announce. With false the run only warns.
vms_enforce: true

# How many provider calls may run at once.
vms_parallelism: 10

# What must answer before a guest that this run made, started or restarted counts as up: agent, tcp:PORT, or a URL, in
# which {address} and {name} are filled in.
vms_ready: []

# How long a guest may take to answer vms_ready, in seconds or as in 30m.
vms_ready_timeout: 5m

# What to do with a guest that starts on its new settings, but does not become ready.
vms_on_failure: stop

# The only outputs to return. The default is all that are not sensitive.
vms_outputs:

# Accepted and ignored, for inventories that were written for a role that runs tofu.
vms_tofu_binary:

# End of what is generated.
