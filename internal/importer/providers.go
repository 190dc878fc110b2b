package importer

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
)

// connect starts every instance of the Proxmox provider, and returns those that did start, the root module's first.
func (j *job) connect(ctx context.Context, survey *engine.Survey) ([]addr.ProviderConfig, error) {
	instances, err := providerInstances(survey)
	if err != nil {
		return nil, err
	}
	if len(instances) == 0 {
		return nil, fault.New(fault.Configuration, "No Proxmox provider",
			"The configuration does not require bpg/proxmox, so there is no server to ask.").
			Then("Add that provider to it, or start a project with `fleet-vms init`.")
	}
	errs := make([]error, len(instances))
	_ = eval.Each(instances, func(i int, p *eval.Provider) error { // Each server fails alone.
		errs[i] = j.engine.Connect(ctx, p)
		return nil
	})
	var connected []addr.ProviderConfig
	for i, p := range instances {
		j.failures.Add(errs[i])
		if errs[i] == nil {
			connected = append(connected, p.Addr)
		}
	}
	return connected, nil
}

// providerInstances returns those of the root module, used or not, and those that a guest in another module uses.
func providerInstances(survey *engine.Survey) ([]*eval.Provider, error) {
	root := survey.Config.Root
	wanted := map[addr.ProviderConfig]bool{}
	var faults fault.List
	for _, block := range root.Providers {
		if !proxmox.IsProvider(block.Source) {
			continue
		}
		instances, err := survey.Root.ProviderInstances(block)
		faults.Add(err)
		for _, p := range instances {
			wanted[p.Addr] = true
		}
	}
	for _, i := range survey.Root.Listed(proxmox.IsAnyGuest) {
		if p, err := i.Provider(); err == nil && proxmox.IsProvider(p.Addr.Provider) {
			wanted[p.Addr] = true
		}
	}
	for _, required := range root.Required {
		// With no provider block at all, the environment says where the server is.
		if len(wanted) == 0 && proxmox.IsProvider(required.Source) {
			wanted[addr.ProviderConfig{Provider: required.Source}] = true
		}
	}
	var instances []*eval.Provider
	for _, a := range slices.SortedFunc(maps.Keys(wanted), compareProviders) {
		p, err := survey.Root.Provider(a)
		faults.Add(err)
		if p != nil {
			instances = append(instances, p)
		}
	}
	return instances, faults.Err()
}

func compareProviders(a, b addr.ProviderConfig) int {
	return cmp.Or(cmp.Compare(a.Module, b.Module), cmp.Compare(a.String(), b.String()))
}

// reference returns how a block in the root module names a provider instance. It is empty if the type implies that.
func reference(root *config.Module, p addr.ProviderConfig) (hcl.Traversal, error) {
	names := slices.DeleteFunc(config.Names(root.Required), func(name string) bool {
		return root.Required[name].Source != p.Provider
	})
	if p.Module != "" || len(names) == 0 {
		return nil, fault.New(fault.Configuration, "Root module has no provider for it",
			"Its block would be in the root module, where %s is not both required and configured.", p.Provider.Short()).
			Then("Name that source in the root module's required_providers, and have the provider block there.")
	}
	name := names[0]
	if block := root.ProviderBlock(p.Provider, p.Alias); block != nil && slices.Contains(names, block.Name) {
		name = block.Name
	}
	if name == p.Provider.Type && p.Alias == "" {
		return nil, nil
	}
	traversal := hcl.Traversal{hcl.TraverseRoot{Name: name}}
	if p.Alias != "" {
		traversal = append(traversal, hcl.TraverseAttr{Name: p.Alias})
	}
	if key, keyed := p.Key.AsString(); keyed {
		traversal = append(traversal, hcl.TraverseIndex{Key: cty.StringVal(key)})
	}
	return traversal, nil
}
