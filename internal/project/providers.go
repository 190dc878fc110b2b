package project

import (
	"context"
	"os"
	"slices"
	"sync"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/install"
	"fleet.vms/internal/tofu/provider"
)

// providers is the provider packages of one run.
type providers struct {
	once      sync.Once
	installer *install.Installer
	pins      fleet.Pins
	err       error
	found     sync.Map // addr.Provider to install.Package
}

// NewEngine returns an engine for the project. Its providers end when it is closed, or else with the project:
// even a mere look at the configuration starts one for a function.
func (p *Project) NewEngine() *engine.Engine {
	for _, m := range p.Config.Modules {
		p.Log.Warn(m.Warnings...)
	}
	idle := newIdlePlans(p)
	e := engine.New(engine.Options{
		Program: p.program(), Parallelism: p.Request.Parallelism, Secret: p.Secrets.LearnObject,
		Explain: proxmox.Explain, Plugin: p.plugin, RemoteState: p.remoteState,
		Redirect: p.Gateway.Redirect, Idle: idle, Environment: p.commandEnvironment(), Warn: p.Warn,
	})
	p.cleanups = append(p.cleanups, idle.save, e.Close)
	return e
}

// commandEnvironment returns what a provisioner sees: what a provider does, but our TMPDIR in place of its own.
func (p *Project) commandEnvironment() []string {
	allowed := p.Request.ProviderEnv
	if allowed != nil {
		allowed = append(slices.Clip(allowed), "TMPDIR")
	}
	return provider.Environment(os.Environ(), allowed)
}

// newGateway returns the run's one way to Proxmox. It takes the provider's settings from what a provider may see.
func (p *Project) newGateway() *proxmox.Gateway {
	return proxmox.NewGateway(proxmox.GatewayOptions{
		Environment:  provider.Environment(os.Environ(), p.Request.ProviderEnv),
		Fingerprints: p.Request.Fingerprints, WarnOnly: p.Request.WarnOnly, Warn: p.Warn,
	})
}

func (p *Project) plugin(ctx context.Context, source addr.Provider) (provider.Plugin, error) {
	pkg, err := p.FindProvider(ctx, source)
	if err != nil {
		return nil, err
	}
	return provider.New(pkg.Executable, pkg.Hash, p.Config.Root.Dir, p.Request.ProviderEnv), nil
}

// FindProvider returns a provider's checked package, installing it if need be and if the request allows it.
func (p *Project) FindProvider(ctx context.Context, source addr.Provider) (install.Package, error) {
	all := &p.providers
	all.once.Do(func() {
		if all.pins, all.err = fleet.ParsePins(p.Request.Providers); all.err != nil {
			return
		}
		all.installer, all.err = install.New(p.Config.Root.Dir, p.Say)
		if all.err == nil {
			p.Masker.Add(all.installer.Secrets()...)
		}
	})
	if all.err != nil {
		return install.Package{}, all.err
	}
	constraints := p.Config.Constraints(source)
	if all.pins != nil {
		version, err := "", error(nil)
		if _, pinned := all.pins[source]; pinned {
			version, err = all.installer.Version(ctx, source, constraints)
		}
		if err == nil {
			err = all.pins.Allow(source, version)
		}
		if err != nil {
			return install.Package{}, err
		}
	}
	pkg, err := all.installer.Find(ctx, source, constraints)
	if err == nil {
		all.found.Store(source, pkg)
	}
	return pkg, err
}

// ProviderPackages returns those that were found so far.
func (p *Project) ProviderPackages() []fleet.ProviderPackage {
	var found []fleet.ProviderPackage
	for _, value := range p.providers.found.Range {
		pkg := value.(install.Package)
		found = append(found, fleet.ProviderPackage{Provider: pkg.Provider, Version: pkg.Version, Hash: pkg.Hash})
	}
	return found
}

// ProviderRelease returns the version of a provider that was found, or "".
func (p *Project) ProviderRelease(source addr.Provider) string { return p.foundPackage(source).Version }

// foundPackage returns the zero Package for a provider that was not found.
func (p *Project) foundPackage(source addr.Provider) install.Package {
	found, _ := p.providers.found.Load(source)
	pkg, _ := found.(install.Package)
	return pkg
}
