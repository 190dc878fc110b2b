---
argument_specs:
  main:
    short_description: Make or change the Proxmox VMs of a play's hosts, and give later plays their facts
    version_added: 0.1.0
    author: The fleet.vms contributors
    description:
      - Plans and applies an OpenTofu configuration for the VMs of the play's hosts, in one run on the control node.
        It never connects to a host, so use it in a play with C(gather_facts=false).
      - A host's VM is C(serverHostname), else C(inventory_hostname), in lower case. Its network is compared with
        C(ansible_host), C(network_prefix_length), C(network_gateway) and C(network_dns).
        With the starter, the prefix length defaults to 24, and the nameserver to the gateway.
      - A refusal stops the play for every host, before the first write. A fault of one VM fails that host alone.
      - Sets C(vms_name), C(vms_guest), C(vms_vm) and C(vms_result). The last is what M(fleet.vms.vms) returns.
        C(vms_guest) and C(vms_vm) are the host's entries of its C(guests) and C(vms), and are undefined if it has none.
    options:
      # Generated from internal/request/table.go by go generate. Do not edit.
      vms_repo_url:
        description:
          - The git URL of the configuration, by https, ssh or a path.
          - Set exactly one of O(vms_repo_url), O(vms_config_dir) and O(vms_starter).
        type: str
      vms_repo_version:
        description:
          - The branch, tag or commit of O(vms_repo_url).
          - If a branch and a tag have the same name, write C(refs/heads/NAME) or C(refs/tags/NAME).
        type: str
        default: main
      vms_config_dir:
        description:
          - A configuration on disk. Nothing is written there but a state that it keeps there.
        type: path
      vms_starter:
        description:
          - Use the starter configuration that is built into the binary.
        type: bool
        default: false
      vms_env:
        description:
          - The environment. It names the root module, the var file and the local state file.
        type: str
        default: prod
      vms_project_dir:
        description:
          - The root module inside the configuration. The default is C(envs/ENV), or the configuration's top if that has
            no C(envs) folder.
        type: str
      vms_local_checkout:
        description:
          - Where the clone is kept. Local edits there are discarded. The default is a private cache folder.
          - Only a subfolder C(fleet-vms-HASH) is written, so the folder may hold other files.
        type: path
      vms_var_file:
        description:
          - The private tfvars. It ranks as C(private.auto.tfvars) would, and must exist if it is named.
          - The default is C(opentofu/ENV.tfvars) beside the inventory. If that is missing, the run says so and does
            nothing.
          - V(none) runs with no private tfvars.
        type: path
      vms_variables:
        description:
          - Values of the configuration's variables, which outrank every file.
        type: dict
      vms_required_env:
        description:
          - More environment variables that must be set.
        type: list
        elements: str
      vms_backend:
        description:
          - Where the state is kept. The default is what the configuration declares or, with no backend declared, the
            C(terraform.tfstate) in O(vms_config_dir)'s root module.
          - V(pg) is the database in C(PG_CONN_STR), and V(local) is C(ENV.tfstate) in O(vms_local_state_dir).
          - V(s3) and V(http) take their settings from O(vms_backend_config) and the environment.
        type: str
        choices: [pg, local, s3, http]
      vms_backend_config:
        description:
          - The backend's settings, as C(tofu init) gets them by C(-backend-config).
          - A mapping, the path of a file such as C(backend.hcl) in the root module, or a list of these.
          - A later entry wins. They override the backend block, which overrides the environment.
        type: raw
      vms_local_state_dir:
        description:
          - The folder of a local state, and of the records that cannot lie beside a state.
          - It is made with mode 0700.
        type: path
        default: ~/.local/state/fleet-opentofu
      vms_target:
        description:
          - V(auto) is C(module.vm["NAME"]) if the configuration or the state has that, and else the guest that has the
            host's name, in any letter case.
          - Otherwise the address of a host's VM, with C({name}) for the VM's name.
        type: str
        default: auto
      vms_lock_timeout:
        description:
          - How long to wait for other runs or the state's lock, in seconds or as in V(30m).
        type: str
        default: 10m
      vms_providers:
        description:
          - The only providers allowed, each source with its version constraint. The default allows any.
          - 'For example, C({bpg/proxmox: "~> 0.111"}).'
        type: dict
      vms_provider_env:
        description:
          - The only environment variables that providers see besides C(PATH), C(HOME) and C(TMPDIR), by name or glob.
            The default is all but the secrets of the state and of the run.
          - Letter case counts, and an empty list allows no others. C(TF_ENCRYPTION), C(TF_VAR_*), C(PG*) and
            C(FLEET_VMS_*) pass only if they are named in full.
        type: list
        elements: str
      vms_fingerprints:
        description:
          - Each Proxmox endpoint's host, or host and port, with the SHA-256 of its certificate or a list of them.
          - Such a server is trusted by that alone, and is sent nothing if it shows another certificate.
          - An entry with the port overrides one without. A fingerprint may be in any case, with or without colons.
        type: dict
      vms_who:
        description:
          - Names this run in the log, and to the runs that wait for it.
          - The default is the Semaphore task and its user, or else C(USER@HOST).
        type: str
      vms_all:
        description:
          - Plan and apply the whole configuration, also what belongs to no host of the play.
        type: bool
        default: false
      vms_strict:
        description:
          - Fail if the default O(vms_var_file) is missing, or if a host has no guest.
        type: bool
        default: false
      vms_extra_targets:
        description:
          - More addresses to plan and apply.
        type: list
        elements: str
      vms_state:
        description:
          - V(present) makes or changes each VM, and V(adopted) takes an existing one into the state.
          - V(rebuilt) gives it new disks, V(absent) destroys it, and V(forgotten) drops it from the state alone. These
            three need consent in O(vms_allow).
        type: str
        choices: [present, rebuilt, adopted, absent, forgotten]
        default: present
      vms_keep_disks:
        description:
          - The disks that a rebuild or a replace carries over, by interface, as in V(scsi2).
          - Each VM that is rebuilt or replaced must have all of them.
        type: list
        elements: str
      vms_allow:
        description:
          - Consent as C(NAME:ACTION), where NAME is a VM or an address. There is no wildcard.
          - The actions are C(destroy), C(replace), C(rebuild), C(forget), C(detach), C(recreate) and C(down).
          - With C(down), a VM that a run took down, and that has not come back, no longer holds up the others.
        type: list
        elements: str
      vms_restart:
        description:
          - What to do with a change that takes a running VM down.
          - V(defer) writes what it can and leaves the restart to the next run with V(allow).
          - V(refuse) stops the run before it writes.
        type: str
        choices: [allow, refuse, defer]
        default: allow
      vms_rules:
        description:
          - Rules that refuse a plan, each with a C(condition) and a C(message).
          - A condition is an HCL expression that must be true of each planned change, over C(name), C(address),
            C(type), C(action), C(impact), C(guest), C(takes_down), C(before) and C(after). One that can't be evaluated
            refuses too.
          - The rules of a project file always hold as well.
        type: list
        elements: raw
      vms_max_down:
        description:
          - How many running VMs may be down at once, counting those of other runs on this state.
        type: int
        default: 1
      vms_last:
        description:
          - VMs that hold the control node or the state database, besides those that the run finds. They are changed
            last.
        type: list
        elements: str
      vms_approve:
        description:
          - The digest of the plan that was read. The run applies only if it plans the same again.
          - With C(serial), it is the digest of the whole play, and each batch applies its part.
        type: str
      vms_require_approval:
        description:
          - Refuse any change that comes without O(vms_approve).
        type: bool
        default: false
      vms_plan_max_age:
        description:
          - How long a digest is good, in seconds or as in V(30m).
        type: str
        default: 1h
      vms_enforce:
        description:
          - Block a provider's write to Proxmox that the plan did not announce. With V(false) the run only warns.
          - With V(false), a write in check mode is not blocked either.
        type: bool
        default: true
      vms_parallelism:
        description:
          - How many provider calls may run at once.
        type: int
        default: 10
      vms_ready:
        description:
          - 'What must answer before a guest that this run made, started or restarted counts as up: V(agent),
            C(tcp:PORT), or a URL, in which C({address}) and C({name}) are filled in.'
        type: list
        elements: str
      vms_ready_timeout:
        description:
          - How long a guest may take to answer O(vms_ready), in seconds or as in V(30m).
        type: str
        default: 5m
      vms_on_failure:
        description:
          - What to do with a guest that starts on its new settings, but does not become ready.
          - V(stop) leaves it as it is, and V(revert) puts its old settings back. Both stop the roll.
        type: str
        choices: [stop, revert]
        default: stop
      vms_outputs:
        description:
          - The only outputs to return. The default is all that are not sensitive.
        type: list
        elements: str
      vms_tofu_binary:
        description:
          - Accepted and ignored, for inventories that were written for a role that runs tofu.
        type: str
      # End of what is generated.
