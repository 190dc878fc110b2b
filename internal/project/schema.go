package project

import (
	"context"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// Types is resource types by name. That of a data source starts with "data.".
type Types map[string]func() *schema.Resource

// Schemas returns the types of the configuration's providers, or with no
// configuration the starter's. It needs no variable and no secret. Its error is masked.
func Schemas(ctx context.Context, req request.Request, progress func(string)) (Types, error) {
	req.Starter = req.Starter || req.RepoURL == "" && req.ConfigDir == ""
	req.VarFile, req.InventoryDir = "", ""
	p := New(req, progress)
	defer p.Close()
	types, err := p.types(ctx)
	faults := fault.All(err)
	for _, f := range faults {
		f.Summary, f.Detail, f.Next = p.Masker.Text(f.Summary), p.Masker.Text(f.Detail), p.Masker.Text(f.Next)
	}
	return types, faults.Err()
}

func (p *Project) types(ctx context.Context) (Types, error) {
	if err := p.Request.Resolve(); err != nil {
		return nil, err
	}
	if err := p.load(ctx); err != nil {
		return nil, err
	}
	// A provider that nothing uses yet is just the one whose types are looked up.
	sources := append(p.Config.Providers(), addr.Builtin)
	for _, name := range config.Names(p.Config.Root.Required) {
		if source := p.Config.Root.Required[name].Source; !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	types := Types{}
	for _, source := range sources {
		s, err := p.providerSchema(ctx, source)
		if err != nil {
			return nil, err
		}
		for mode, prefix := range map[addr.Mode]string{addr.Managed: "", addr.Data: "data."} {
			for _, typ := range s.Types(mode) {
				types[prefix+typ] = func() *schema.Resource { return s.Resource(mode, typ) }
			}
		}
	}
	return types, nil
}

func (p *Project) providerSchema(ctx context.Context, source addr.Provider) (s *schema.Provider, err error) {
	plugin := provider.Builtin()
	if source != addr.Builtin {
		if plugin, err = p.plugin(ctx, source); err != nil {
			return nil, err
		}
	}
	defer plugin.Close()
	return plugin.Schema(ctx)
}

// Names returns the types' names, sorted.
func (t Types) Names() []string { return slices.Sorted(maps.Keys(t)) }

// Find returns the type of that name, or else the data source.
func (t Types) Find(name string) (*schema.Resource, error) {
	for _, spelling := range []string{name, "data." + name} {
		if load := t[spelling]; load != nil {
			return load(), nil
		}
	}
	alike := slices.DeleteFunc(t.Names(), func(other string) bool {
		return strings.HasPrefix(other, "data.") != strings.HasPrefix(name, "data.")
	})
	return nil, fault.New(fault.Request, "Unknown resource type",
		"No provider of the configuration has %.200q.%s", name, fault.Hint(name, alike)).
		Then("Run fleet-vms schema with no type for a list.")
}
