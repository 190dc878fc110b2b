// Package request is what a caller asks of fleet.vms, whichever way it came in.
//
// One table, in table.go, lists every option. The command line makes its flags and their FLEET_VMS_* variables from
// it, package ansible its readers, and go generate the role's defaults and all reference docs. So an option has the
// same name, default and choices everywhere, and a new one is a field of Request and a row.
//
// The package knows nothing of how a value is spelt in a flag or in YAML, nor of how a run is made.
package request

import (
	"time"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/rules"
)

// Request is all that one run is asked. Every way in fills one, starting from Defaults.
type Request struct {
	ProjectFile string // the project file that gave settings, if one did

	// The configuration: exactly one of RepoURL, ConfigDir and Starter is set.
	RepoURL       string
	RepoVersion   string
	ConfigDir     string
	Starter       bool
	Env           string
	ProjectDir    string // the root module inside the configuration; "" leaves that to package project
	LocalCheckout string // "" means a private cache folder

	VarFile      string            // must exist if set, unless it is NoVarFile
	InventoryDir string            // with no VarFile, opentofu/ENV.tfvars in here is used, if it exists
	Variables    map[string]any    // as encoding/json decodes them; they outrank every file
	RawVariables map[string]string // as typed after tofu's -var; they outrank every file too
	RequiredEnv  []string
	// InventoryDirs are those of all the hosts. With no VarFile, none may have another default one than InventoryDir.
	InventoryDirs []string

	Backend       string // "", or one of Backends
	BackendConfig BackendConfig
	LocalStateDir string

	Hosts        []fleet.Host
	NoInventory  bool   // the hosts are bare VM names, so no network is compared
	CommandLine  bool   // a person typed the names and paths, so one that leads to nothing is an error
	Serial       bool   // the play runs in batches, so Hosts is a part of it
	Play         string // the same in all batches of one play, and in no other; "" outside a play
	MoreBatches  bool   // a later batch of the play follows this one
	Batches      Batches
	Target       string // fleet.Auto, or a host's address with {name} for its VM
	ExtraTargets []string
	All          bool // the whole configuration
	Strict       bool // what would end green with no VM fails

	State     string   // "present", "rebuilt", "adopted", "absent" or "forgotten"
	KeepDisks []string // by interface: what a rebuild or a replace carries over
	Check     bool
	OnlyDrift bool     // the check is made for its drift, so nothing is said of what an apply would do
	Allow     []string // each NAME:ACTION, or several with commas between
	Restart   string   // "allow", "refuse" or "defer"
	OnFailure string   // "stop" or "revert"
	MaxDown   int
	Last      []string
	Rules     []rules.Rule // of all sources together

	Ready        []string // each agent, tcp:PORT or a URL
	ReadyTimeout time.Duration

	Approve         string
	RequireApproval bool
	PlanMaxAge      time.Duration
	Providers       map[string]string // if not nil, the only providers allowed: source to version constraint
	Values          bool              // return each change's whole values
	Outputs         []string          // if not nil, the only outputs returned

	// WarnOnly is the option enforce, negated, so that a request enforces unless it is told not to.
	WarnOnly bool
	// Fingerprints are the certificates that each server may show. After Resolve, a key is a host or host:port in
	// lower case, with brackets around an IPv6 address only before a port, and a value is 64 lower-case hex digits.
	Fingerprints map[string][]string
	ProviderEnv  []string // if not nil, the only variables that providers see, by name or glob

	LockTimeout time.Duration
	Parallelism int
	Who         string // names this run to others, such as a Semaphore task and its user; "" means user@host

	StateOp StateOp
}

// StateOp is the work on the state itself that the module vms_state is asked for.
type StateOp struct {
	Name     string
	From, To string
	Version  int
	File     string
	LockID   string

	FromConfig BackendConfig // the settings of a migration's source, if they are not those of the request
}
