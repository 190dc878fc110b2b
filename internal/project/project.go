// Package project opens what a request points at: the checkout, the configuration,
// its variables and providers, and the way to its state. It plans and changes nothing.
package project

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/secrets"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/funcs"
	"fleet.vms/internal/tofu/inputs"
)

// Project is a configuration on disk with its variables, and the way to its state.
type Project struct {
	Request  request.Request // with its paths made absolute
	Commit   string          // "" unless the configuration was cloned
	Config   *config.Config
	Inputs   *inputs.Set
	Seal     *seal.Seal
	Location store.Location
	Masker   *report.Masker // for text
	Secrets  *secrets.Known // for data
	Log      *report.Log
	Gateway  *proxmox.Gateway
	Static   *eval.Scope // evaluates what needs no resource

	top           string // the folder that holds the whole configuration
	workspace     string
	offline       bool                 // it was opened by OpenOffline
	backendConfig map[string]cty.Value // the settings in vms_backend_config
	providers     providers
	cleanups      []func()
}

// New returns a project that has read nothing yet. Close it when done.
func New(req request.Request, progress func(string)) *Project {
	masker := &report.Masker{}
	masker.Add(proxmox.Secrets(cty.NullVal(cty.DynamicPseudoType))...)
	return &Project{Request: req, Masker: masker, Secrets: secrets.New(masker), Log: report.NewLog(masker, progress)}
}

// Close frees the checkout, and closes the gateway.
func (p *Project) Close() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	p.cleanups = nil
	p.Log.Close()
}

// Say shows a line of progress, with its secrets masked.
func (p *Project) Say(line string) { p.Log.Say(line) }

// Warn adds a warning.
func (p *Project) Warn(f *fault.Fault) { p.Log.Warn(f) }

// Warnings returns the warnings so far, not yet masked.
func (p *Project) Warnings() fault.List { return p.Log.Warnings() }

// LedgerOptions returns how to open the state at a place, as the request has it.
func (p *Project) LedgerOptions(place store.Location) ledger.Options {
	return ledger.Options{
		Location: place, Seal: p.Seal, Who: report.Visible(p.Request.Who), LockTimeout: p.Request.LockTimeout,
		ReadOnly: p.Request.Check, LocalDir: p.Request.LocalStateDir,
		Progress: p.Say, Warn: p.Warn, Same: proxmox.SameGuest, Loaded: p.Secrets.LearnState,
	}
}

// Open fetches the configuration and reads its variables. It touches neither the
// state nor a provider. After an error the project has the fields that were reached.
func (p *Project) Open(ctx context.Context) error {
	if err := p.Request.Resolve(); err != nil {
		return err
	}
	p.Gateway = p.newGateway()
	p.cleanups = append(p.cleanups, p.Gateway.Close)
	early := p.startKeyDerivation()
	missing := missingEnv(p.Request.RequiredEnv)
	if err := p.load(ctx); err != nil {
		return errors.Join(missing, err)
	}
	var configErr error
	if p.backendConfig, configErr = p.readBackendConfig(p.Request.BackendConfig); configErr != nil {
		return errors.Join(missing, configErr)
	}
	if err := p.readInputs(); err != nil {
		return joinMissing(missing, p.unsetVariables(), err)
	}
	var sealErr, placeErr error
	p.Seal, sealErr = seal.New(p.Config.Root.Encryption, p.staticContext)
	if sealErr == nil {
		p.Masker.Add(p.Seal.Secrets()...)
		p.Seal.Join(early)
	}
	p.Location, placeErr = p.Locate(p.Request.Backend)
	return joinMissing(missing, p.withSecretsFile(sealErr), placeErr)
}

// withSecretsFile points a fault about a missing passphrase at the file in which init has put it.
func (p *Project) withSecretsFile(err error) error {
	file := filepath.Join(filepath.Dir(p.Request.ProjectFile), "secrets.env")
	var f *fault.Fault
	if p.Request.ProjectFile != "" && errors.Is(err, seal.ErrNotSet) && errors.As(err, &f) && request.Exists(file) {
		f.Next = "In the project's folder, load it into your shell with: . ./secrets.env"
	}
	return err
}

func missingEnv(names []string) error {
	var faults fault.List
	for _, name := range names {
		if os.Getenv(name) == "" {
			faults.Add(fault.New(fault.Environment, name+" is not set", "vms_required_env asks for it.").
				Then("Set it where ansible-playbook runs."))
		}
	}
	return faults.Err()
}

// unsetVariables names the missing environment variables where the inputs are too broken to go on.
func (p *Project) unsetVariables() error {
	var faults fault.List
	if _, err := seal.New(p.Config.Root.Encryption, nil); errors.Is(err, seal.ErrNotSet) {
		faults.Add(err)
	}
	if b := p.Config.Root.Backend; b == nil || len(b.Args) == 0 {
		if _, err := p.Locate(p.Request.Backend); errors.Is(err, store.ErrNoConnection) {
			faults.Add(err)
		}
	}
	return faults.Err()
}

// joinMissing joins errors. A variable that vms_required_env names too is reported once.
func joinMissing(missing error, errs ...error) error {
	others := fault.All(errors.Join(errs...))
	own := slices.DeleteFunc(fault.All(missing), func(f *fault.Fault) bool {
		return slices.ContainsFunc(others, func(other *fault.Fault) bool { return other.Summary == f.Summary })
	})
	return append(own, others...).Err()
}

func (p *Project) inputSources() inputs.Sources {
	return inputs.Sources{
		Shown: p.Request.ProjectDir, VarFile: p.Request.VarFile,
		Values: p.Request.Variables, Raw: p.Request.RawVariables,
	}
}

// earlyInputs reads the variables while the configuration is still loading, for a module's source.
func (p *Project) earlyInputs(root *config.Module) (map[string]cty.Value, error) {
	if p.offline {
		return p.partialInputs(root), nil
	}
	set, err := inputs.Read(root, p.inputSources())
	return set.Values, err
}

func (p *Project) readInputs() (err error) {
	root := p.Config.Root
	p.Inputs, err = inputs.Read(root, p.inputSources())
	for name, value := range p.Inputs.Values {
		if v := root.Variables[name]; v.Sensitive || v.Ephemeral {
			p.Secrets.LearnVariable(name, value)
		}
	}
	p.Log.Warn(p.Inputs.Warnings...)
	if err != nil {
		return err
	}
	p.Static = p.newStatic()
	return p.Static.ValidateInputs()
}

func (p *Project) newStatic() *eval.Scope {
	functions := funcs.Table(funcs.Options{Dir: p.Config.Root.Dir, Planning: true})
	return p.program().Root(eval.Options{World: eval.Unknown, Functions: functions, Passive: true})
}

func (p *Project) program() eval.Program {
	return eval.Program{Config: p.Config, Inputs: p.Inputs.Values, Place: p.Inputs.Place, Workspace: p.workspace}
}
