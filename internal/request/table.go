package request

import (
	"time"

	"fleet.vms/internal/fleet"
)

// The choices that a command's own flags share with the table.
var (
	Backends     = []string{"pg", "local", "s3", "http"}
	RestartModes = []string{"allow", "refuse", "defer"}
)

// table lists every option, in the order of --help and of the manual. Run go generate ./... after an edit.
// Two rows may share a name if no way in takes both.
func (req *Request) table() []Option {
	return []Option{
		// The configuration.
		{
			Name: "repo_url", For: everywhere, Field: &req.RepoURL, FromEnv: true,
			Help: "the configuration's git `URL`",
			Doc: []string{
				"The git URL of the configuration, by https, ssh or a path.",
				"Set exactly one of O(repo_url), O(config_dir) and O(starter).",
			},
			Manual: "The configuration's [git URL](checkout.md). Set this, `vms_config_dir` or `vms_starter`.",
		},
		{
			Name: "repo_version", For: everywhere, Field: &req.RepoVersion, Default: "main", FromEnv: true,
			Help: "its branch, tag or commit (`REF`)",
			Doc: []string{
				"The branch, tag or commit of O(repo_url).",
				"If a branch and a tag have the same name, write C(refs/heads/NAME) or C(refs/tags/NAME).",
			},
			Manual: "Its branch, tag or commit.",
		},
		{
			Name: "config_dir", For: everywhere, Field: &req.ConfigDir, Path: Folder, FromEnv: true,
			Help:   "a configuration in `DIR`; only a state that it keeps there is written",
			Doc:    []string{"A configuration on disk. Nothing is written there but a state that it keeps there."},
			Manual: "A configuration on disk.",
		},
		{
			Name: "starter", For: everywhere, Field: &req.Starter, FromEnv: true,
			Help:   "the configuration that is built in",
			Doc:    []string{"Use the starter configuration that is built into the binary."},
			Manual: "Use [the starter](starter.md).",
		},
		{
			Name: "env", For: everywhere, Field: &req.Env, Default: "prod", FromEnv: true,
			Help:   "the environment's `NAME`",
			Doc:    []string{"The environment. It names the root module, the var file and the local state file."},
			Manual: "Names the root module, the tfvars and the local state.",
		},
		{
			Name: "project_dir", For: everywhere, Field: &req.ProjectDir, FromEnv: true,
			Help: "the root module's `DIR` inside the configuration; envs/NAME if not set, or . with no envs",
			Doc: []string{
				"The root module inside the configuration. " +
					"The default is C(envs/ENV), or the configuration's top if that has no C(envs) folder.",
			},
			Manual: "The root module, if not `envs/ENV` or the top folder.",
		},
		{
			Name: "local_checkout", For: everywhere, Field: &req.LocalCheckout, Path: Folder, FromEnv: true,
			Help: "keep the clone in `DIR`; local edits there are discarded",
			Doc: []string{
				"Where the clone is kept. Local edits there are discarded. The default is a private cache folder.",
				"Only a subfolder C(fleet-vms-HASH) is written, so the folder may hold other files.",
			},
			Manual: "Where the clone is kept.",
		},

		// Its inputs, its state and its providers.
		{
			Name: "var_file", For: everywhere, Field: &req.VarFile, Path: File, FromEnv: true,
			Help: "the private tfvars `FILE`, or none",
			Doc: []string{
				"The private tfvars. It ranks as C(private.auto.tfvars) would, and must exist if it is named.",
				"The default is C(opentofu/ENV.tfvars) beside the inventory. " +
					"If that is missing, the run says so and does nothing.",
				"V(none) runs with no private tfvars.",
			},
			Manual: "The private tfvars, or `none`. The default is `opentofu/ENV.tfvars` beside the inventory.",
		},
		{
			Name: "variables", For: Role | Plugins, Field: &req.Variables,
			Doc:    []string{"Values of the configuration's variables, which outrank every file."},
			Manual: "Values that override every tfvars file.",
		},
		{
			Name: "inventory_dir", For: Commands, Field: &req.InventoryDir, Path: Folder, FromEnv: true,
			Help: "with no --var-file, use opentofu/NAME.tfvars in `DIR`",
		},
		{
			Name: "required_env", For: everywhere, Field: &req.RequiredEnv, FromEnv: true,
			Help: "more `VARIABLES` that must be set",
			Doc:  []string{"More environment variables that must be set."},
		},
		{
			Name: "backend", For: everywhere, Field: &req.Backend, Choices: Backends, FromEnv: true,
			Help: "where the state is, if not as the configuration says",
			Doc: []string{
				"Where the state is kept. The default is what the configuration declares or, " +
					"with no backend declared, the C(terraform.tfstate) in O(config_dir)'s root module.",
				"V(pg) is the database in C(PG_CONN_STR), and V(local) is C(ENV.tfstate) in O(local_state_dir).",
				"V(s3) and V(http) take their settings from O(backend_config) and the environment.",
			},
			Manual: "[Where the state is kept](state.md).",
		},
		{
			Name: "backend_config", For: everywhere, Field: &req.BackendConfig, FromEnv: true,
			Help: "a setting of the backend as `NAME=VALUE`, or a file of them; repeatable; secrets only in a file",
			Doc: []string{
				"The backend's settings, as C(tofu init) gets them by C(-backend-config).",
				"A mapping, the path of a file such as C(backend.hcl) in the root module, or a list of these.",
				"A later entry wins. They override the backend block, which overrides the environment.",
			},
			Manual: "The backend's settings.",
		},
		{
			Name: "local_state_dir", For: everywhere, Field: &req.LocalStateDir, Path: Folder, FromEnv: true,
			Default: "~/.local/state/fleet-opentofu",
			Help:    "the `DIR` of a local state",
			Doc: []string{
				"The folder of a local state, and of the records that cannot lie beside a state.",
				"It is made with mode 0700.",
			},
			Manual: "The folder for a local state and rescue copies.",
		},
		{
			Name: "target", For: everywhere, Field: &req.Target, Default: fleet.Auto, FromEnv: true,
			Help: "a VM's `ADDRESS`, with {name} for its name; auto finds it by its name",
			Doc: []string{
				`V(auto) is C(module.vm["NAME"]) if the configuration or the state has that, ` +
					"and else the guest that has the host's name, in any letter case.",
				"Otherwise the address of a host's VM, with C({name}) for the VM's name.",
			},
			Manual: "[How a host finds its guest](hosts.md).",
		},
		{
			Name: "lock_timeout", For: runs | StateModule | OtherCommand, Field: &req.LockTimeout, FromEnv: true,
			Default: 10 * time.Minute,
			Help:    "how long to wait for other runs, or the state's lock",
			Doc:     []string{"How long to wait for other runs or the state's lock, in seconds or as in V(30m)."},
			Manual:  "How long to wait for [other runs](together.md).",
		},
		{
			Name: "providers", For: runs | OtherCommand, Field: &req.Providers, NilMeansAll: true,
			Flag: "provider", ValueOptional: true, FromEnv: true,
			Help: "allow only this provider, as `SOURCE[=VERSION]`; repeatable",
			Doc: []string{
				"The only providers allowed, each source with its version constraint. The default allows any.",
				"For example, C({bpg/proxmox: \"~> 0.111\"}).",
			},
			Manual: "The only providers allowed.",
		},
		{
			Name: "provider_env", For: everywhere, Field: &req.ProviderEnv, NilMeansAll: true, FromEnv: true,
			Help: "the only `VARIABLES` that providers see, by name or glob",
			Doc: []string{
				"The only environment variables that providers see besides C(PATH), C(HOME) and C(TMPDIR), " +
					"by name or glob. The default is all but the secrets of the state and of the run.",
				"Letter case counts, and an empty list allows no others. " +
					"C(TF_ENCRYPTION), C(TF_VAR_*), C(PG*) and C(FLEET_VMS_*) pass only if they are named in full.",
			},
			Manual: "The only environment variables that [providers](providers.md) see.",
		},
		{
			Name: "fingerprints", For: runs | OtherCommand, Field: &req.Fingerprints,
			Flag: "fingerprint", FromEnv: true,
			Help: "trust a Proxmox server by its certificate, as `HOST=SHA256`; repeatable",
			Doc: []string{
				"Each Proxmox endpoint's host, or host and port, " +
					"with the SHA-256 of its certificate or a list of them.",
				"Such a server is trusted by that alone, and is sent nothing if it shows another certificate.",
				"An entry with the port overrides one without. A fingerprint may be in any case, with or without colons.",
			},
			Manual: "[The certificates to trust](gateway.md).",
		},
		{
			Name: "who", For: runs | StateModule | OtherCommand, Field: &req.Who, FromEnv: true,
			Help: "this run's `NAME`, in the log and to those who wait for it; user@host if not set",
			Doc: []string{
				"Names this run in the log, and to the runs that wait for it.",
				"The default is the Semaphore task and its user, or else C(USER@HOST).",
			},
			Manual: "Names the run in [the log](log.md).",
		},
		{
			Name: "variables", For: Commands, Field: &req.RawVariables, Flag: "var",
			Help: "`NAME=VALUE` that outranks every file; repeatable; not for secrets",
		},

		// What to change.
		{
			Name: "hosts", For: Module | InfoModule, Field: &req.Hosts,
			Doc: []string{
				"The hosts whose VMs are meant. The default is the hosts that reach the task.",
				"An entry is an inventory host's name, or a mapping of C(inventory_hostname) and any of " +
					"C(serverHostname), C(ansible_host), C(network_prefix_length), C(network_gateway) and " +
					"C(network_dns).",
				"Any other name is taken as a VM's, and its network is not compared. " +
					"An empty list never means every VM.",
			},
		},
		{
			Name: "all", For: runs, Field: &req.All,
			Help:   "the whole configuration",
			Doc:    []string{"Plan and apply the whole configuration, also what belongs to no host of the play."},
			Manual: "Apply the whole configuration.",
		},
		{
			Name: "strict", For: runs, Field: &req.Strict, FromEnv: true,
			Help:   "fail for a name that has no guest",
			Doc:    []string{"Fail if the default O(var_file) is missing, or if a host has no guest."},
			Manual: "Fail if the tfvars or a host's guest is missing.",
		},
		{
			Name: "extra_targets", For: runs, Field: &req.ExtraTargets, Flag: "extra-target", KeepCommas: true,
			Help: "one more `ADDRESS`; repeatable",
			Doc:  []string{"More addresses to plan and apply."},
		},
		{
			Name: "state", For: runs, Field: &req.State, Default: "present",
			Choices: []string{"present", "rebuilt", "adopted", "absent", "forgotten"},
			Help:    "what should become of the VMs",
			Doc: []string{
				"V(present) makes or changes each VM, and V(adopted) takes an existing one into the state.",
				"V(rebuilt) gives it new disks, V(absent) destroys it, " +
					"and V(forgotten) drops it from the state alone. These three need consent in O(allow).",
			},
			Manual: "Can also be [`rebuilt`](rebuild.md), or [`adopted`, `absent` or `forgotten`](day-two.md).",
		},
		{
			Name: "keep_disks", For: runs, Field: &req.KeepDisks,
			Help: "the `INTERFACES` of the disks that a rebuild or a replace carries over, as in scsi2",
			Doc: []string{
				"The disks that a rebuild or a replace carries over, by interface, as in V(scsi2).",
				"Each VM that is rebuilt or replaced must have all of them.",
			},
			Manual: "The disks that [a rebuild or a replace](rebuild.md) keeps.",
		},

		// Consent and order.
		{
			Name: "allow", For: runs, Field: &req.Allow, KeepCommas: true,
			Help: "consent as `NAME:ACTION` (destroy, replace, rebuild, forget, detach, recreate, down); repeatable",
			Doc: []string{
				"Consent as C(NAME:ACTION), where NAME is a VM or an address. There is no wildcard.",
				"The actions are C(destroy), C(replace), C(rebuild), C(forget), C(detach), C(recreate) and C(down).",
				"With C(down), a VM that a run took down, and that has not come back, no longer holds up the others.",
			},
			Manual: "[Consent](plans.md#give-consent), as `NAME:ACTION`.",
		},
		{
			Name: "restart", For: runs, Field: &req.Restart, Default: "allow", Choices: RestartModes, FromEnv: true,
			Help: "whether a running VM may go down",
			Doc: []string{
				"What to do with a change that takes a running VM down.",
				"V(defer) writes what it can and leaves the restart to the next run with V(allow).",
				"V(refuse) stops the run before it writes.",
			},
			Manual: "Can also be [`refuse` or `defer`](plans.md#control-restarts).",
		},
		{
			Name: "rules", For: runs | RuledCommand, Field: &req.Rules, FromEnv: true,
			Help: "more rules for each change, as `YAML` or JSON with a condition and a message; repeatable",
			Doc: []string{
				"Rules that refuse a plan, each with a C(condition) and a C(message).",
				"A condition is an HCL expression that must be true of each planned change, over C(name), " +
					"C(address), C(type), C(action), C(impact), C(guest), C(takes_down), C(before) and C(after). " +
					"One that can't be evaluated refuses too.",
				"The rules of a project file always hold as well.",
			},
			Manual: "[Rules](rules.md) that refuse a plan.",
		},
		{
			Name: "max_down", For: runs, Field: &req.MaxDown, Default: 1, FromEnv: true,
			Help:   "how many running VMs may be down at once",
			Doc:    []string{"How many running VMs may be down at once, counting those of other runs on this state."},
			Manual: "How many guests a [roll](rolling.md) may take down at once.",
		},
		{
			Name: "last", For: runs, Field: &req.Last, FromEnv: true,
			Help: "the `NAMES` of VMs that hold the control node or the database",
			Doc: []string{
				"VMs that hold the control node or the state database, besides those that the run finds. " +
					"They are changed last.",
			},
			Manual: "Guests that the run depends on.",
		},
		{
			Name: "approve", For: runs, Field: &req.Approve,
			Help: "go ahead only with the plan that has this `DIGEST`",
			Doc: []string{
				"The digest of the plan that was read. The run applies only if it plans the same again.",
				"With C(serial), it is the digest of the whole play, and each batch applies its part.",
			},
			Manual: "The digest of the plan to apply.",
		},
		{
			Name: "require_approval", For: runs, Field: &req.RequireApproval, FromEnv: true,
			Help:   "refuse any change that comes without a digest",
			Doc:    []string{"Refuse any change that comes without O(approve)."},
			Manual: "Refuse changes without a digest.",
		},
		{
			Name: "plan_max_age", For: runs, Field: &req.PlanMaxAge, Default: time.Hour, FromEnv: true,
			Help:   "how old an approved plan may be",
			Doc:    []string{"How long a digest is good, in seconds or as in V(30m)."},
			Manual: "How long a digest is valid.",
		},
		{
			Name: "enforce", For: runs, Field: &req.WarnOnly, Negated: true, FromEnv: true,
			Help: "block a write to Proxmox that the plan did not announce; --enforce=false only warns",
			Doc: []string{
				"Block a provider's write to Proxmox that the plan did not announce. With V(false) the run only warns.",
				"With V(false), a write in check mode is not blocked either.",
			},
			Manual: "[Block writes](plans.md#what-is-enforced) that the plan did not announce.",
		},
		{
			Name: "parallelism", For: runs, Field: &req.Parallelism, Default: 10, FromEnv: true,
			Help: "how many calls to providers may run at once",
			Doc:  []string{"How many provider calls may run at once."},
		},

		// When a guest is up.
		{
			Name: "ready", For: runs, Field: &req.Ready, KeepCommas: true, HoldsURLs: true, FromEnv: true,
			Help: "wait for this `CHECK` of a guest that was started: agent, tcp:PORT or a URL; repeatable",
			Doc: []string{
				"What must answer before a guest that this run made, started or restarted counts as up: " +
					"V(agent), C(tcp:PORT), or a URL, in which C({address}) and C({name}) are filled in.",
			},
			Manual: "[What must answer](ready.md) before a guest counts as up.",
		},
		{
			Name: "ready_timeout", For: runs, Field: &req.ReadyTimeout, Default: 5 * time.Minute, FromEnv: true,
			Help:   "how long a guest may take to answer",
			Doc:    []string{"How long a guest may take to answer O(ready), in seconds or as in V(30m)."},
			Manual: "How long to wait for that.",
		},
		{
			Name: "on_failure", For: runs, Field: &req.OnFailure, Default: "stop", FromEnv: true,
			Choices: []string{"stop", "revert"},
			Help:    "what to do with a restarted VM that does not become ready",
			Doc: []string{
				"What to do with a guest that starts on its new settings, but does not become ready.",
				"V(stop) leaves it as it is, and V(revert) puts its old settings back. Both stop the roll.",
			},
			Manual: "`revert` puts the old settings back if a guest does not become ready.",
		},

		// The result.
		{
			Name: "outputs", For: runs | InfoModule, Field: &req.Outputs, NilMeansAll: true, Flag: "output",
			Help:   "return only the outputs with these `NAMES`",
			Doc:    []string{"The only outputs to return. The default is all that are not sensitive."},
			Manual: "The only outputs to return.",
		},
		{
			Name: "values", For: PlanCommand, Field: &req.Values,
			Help: "with --json, give each change its values before and after",
		},

		{
			Name: "tofu_binary", For: Role | Module,
			Doc:    []string{"Accepted and ignored, for inventories that were written for a role that runs tofu."},
			Manual: "Ignored.",
		},

		// Work on the state itself. The command line takes these as subcommands and their arguments.
		{
			Name: "operation", For: StateModule, Field: &req.StateOp.Name, Required: true,
			Choices: []string{"export", "history", "migrate", "move", "rekey", "restore", "unlock"},
			Doc: []string{
				"V(move) gives what is at O(from) the address O(to), as after renaming a key.",
				"V(migrate) moves the state to the backend O(to), and retires the source.",
				"V(history) lists the versions that V(restore) can bring back.",
				"V(rekey) seals the state and its records anew.",
				"V(export) writes a copy that tofu opens to O(file), sealed as the state is.",
				"V(unlock) frees the lock O(lock_id) of an s3 or http backend, whose holder has died.",
			},
		},
		{
			Name: "from", For: StateModule, Field: &req.StateOp.From,
			Doc: []string{
				"For V(move), a VM's name or an address.",
				"For V(migrate), a backend or the path of a state file. The default is where the state was so far.",
			},
		},
		{
			Name: "from_backend_config", For: StateModule, Field: &req.StateOp.FromConfig,
			Doc: []string{
				"For V(migrate), the source's settings, in place of O(backend_config).",
				"It is needed between two backends of one kind, such as two buckets.",
			},
		},
		{
			Name: "to", For: StateModule, Field: &req.StateOp.To,
			Doc: []string{"For V(move), a VM's name or an address. For V(migrate), one of the choices of O(backend)."},
		},
		{
			Name: "version", For: StateModule, Field: &req.StateOp.Version,
			Doc: []string{"For V(restore), a version from the history."},
		},
		{
			Name: "file", For: StateModule, Field: &req.StateOp.File, Path: File,
			Doc: []string{
				"For V(restore), a copy of the state, in place of O(version).",
				"For V(export), the new file. One that exists is never replaced.",
			},
		},
		{
			Name: "lock_id", For: StateModule, Field: &req.StateOp.LockID,
			Doc: []string{"For V(unlock), the ID that a run shows when it is locked out."},
		},
		{
			Name: "allow", For: StateModule, Field: &req.Allow,
			Doc: []string{"For V(restore), C(NAME:forget) for each VM that would leave the state."},
		},
	}
}
