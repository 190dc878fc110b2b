package project

import (
	"context"
	"errors"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/inputs"
)

// OpenOffline is Open for a check that has no state, no Proxmox and no secret. It goes on past the faults of the
// variables, which are then unknown. Static is nil only if the configuration itself could not be read.
func (p *Project) OpenOffline(ctx context.Context) error {
	p.offline = true
	if err := p.Request.Resolve(); err != nil {
		return err
	}
	if err := p.load(ctx); err != nil {
		// A tfvars can be parsed without the configuration, though not checked against it.
		return errors.Join(err, p.checkVarFileSyntax())
	}
	var err error
	p.Inputs, err = inputs.ReadPartly(p.Config.Root, p.inputSources())
	p.Log.Warn(p.Inputs.Warnings...)
	for _, m := range p.Config.Modules {
		p.Log.Warn(m.Warnings...)
	}
	p.Static = p.newStatic()
	return errors.Join(err, p.checkBackendType())
}

func (p *Project) checkVarFileSyntax() error {
	if p.Request.VarFile == "" {
		return nil
	}
	text, err := config.ReadFile(p.Request.VarFile, p.Request.VarFile)
	if err == nil {
		_, err = config.Parse(text, p.Request.VarFile)
	}
	return err
}

// checkBackendType leaves a backend's arguments alone, since a secret may have to complete them.
func (p *Project) checkBackendType() error {
	declared := p.Config.Root.Backend
	if declared == nil || declared.Args != nil || p.Request.Backend != "" {
		return nil
	}
	b, err := p.unconfiguredBackend("")
	if err == nil {
		_, err = store.Locate(b)
	}
	return err
}

// NewOfflineEngine returns an engine that is only fit for Validate. It ends with the project.
func (p *Project) NewOfflineEngine() *engine.Engine {
	e := engine.New(engine.Options{Program: p.program(), Parallelism: p.Request.Parallelism, Plugin: p.plugin})
	p.cleanups = append(p.cleanups, e.Close)
	return e
}

// partialInputs is earlyInputs for OpenOffline, which tells of the variables' faults later.
func (p *Project) partialInputs(root *config.Module) map[string]cty.Value {
	set, _ := inputs.ReadPartly(root, p.inputSources())
	return set.Values
}
