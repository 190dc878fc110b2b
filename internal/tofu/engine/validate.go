package engine

import (
	"context"
	"errors"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// Validation is what shows of a configuration with no state and no provider that is configured.
type Validation struct {
	*eval.Audit
	Warnings fault.List
	// Missing says why a provider could not be had. The arguments of its blocks were not checked.
	Missing map[addr.Provider]error
}

// Validate checks all that root, a passive evaluation, can tell. It configures no provider,
// and so reads no data source and opens no ephemeral resource.
func (e *Engine) Validate(ctx context.Context, root *eval.Scope) *Validation {
	v := &Validation{Audit: root.Audit(), Missing: map[addr.Provider]error{}}
	c := e.Program.Config
	plugins := map[addr.Provider]*plugin{}
	for _, source := range c.Providers() {
		p, err := e.plugin(ctx, source)
		if err != nil {
			v.Missing[source] = err
			continue
		}
		plugins[source] = p
	}
	for _, instance := range v.Providers {
		if p := plugins[instance.Addr.Provider]; p != nil {
			_, err := instance.Settings(p.schema.Config)
			v.Faults.Add(err)
		}
	}
	// The blocks come first, whatever their instances: a fault of theirs is then told once, and not for each.
	w := &Work{engine: e, root: root}
	var ofBlocks fault.List
	for _, m := range c.Modules {
		for _, r := range m.SortedResources() {
			if plugins[r.Binding.Provider.Source] != nil {
				ofBlocks.Add(w.checkBlock(ctx, r))
			} else {
				ofBlocks.Add(c.Unrequired(r))
			}
		}
	}
	told := map[fault.Fault]bool{}
	gist := func(f *fault.Fault) fault.Fault {
		return fault.Fault{Summary: f.Summary, Detail: f.Detail, Place: f.Place}
	}
	for _, f := range ofBlocks {
		told[gist(f)] = true
	}
	v.Faults = append(v.Faults, ofBlocks...)
	warnings := make([]fault.List, len(v.Instances))
	err := eval.Each(v.Instances, func(n int, i *eval.Instance) error {
		return e.inSlot(ctx, func() (err error) {
			warnings[n], err = validateInstance(ctx, i, plugins[i.Block.Binding.Provider.Source])
			return errors.Join(err, i.CheckProvider())
		})
	})
	for _, f := range fault.All(err) {
		if !told[gist(f)] {
			v.Faults.Add(f)
		}
	}
	for _, own := range warnings {
		v.Warnings = append(v.Warnings, own...)
	}
	return v
}

// validateInstance checks i's preconditions and, unless p is nil, has that judge its arguments.
func validateInstance(ctx context.Context, i *eval.Instance, p *plugin) (warnings fault.List, err error) {
	it := &item{Change: &plan.Change{Addr: i.Addr}, block: i.Block}
	if p == nil || it.use(p.schema, i.Block.Binding.Provider.Source) != nil { // An unknown type is its block's fault.
		_, err := i.Config(noSchema{})
		return nil, err
	}
	marked, err := i.Config(it.schema.Block)
	if err != nil {
		return nil, err
	}
	bare, err := p.unconfigured()
	if err != nil {
		return nil, err
	}
	config, _ := unmark(marked)
	warnings, err = bare.Validate(ctx, i.Addr.Resource.Mode, i.Addr.Resource.Type, config)
	return fault.All(it.origin().place(warnings.Err())), it.origin().place(err)
}

// noSchema decodes nothing.
type noSchema struct{}

func (noSchema) Decode(hcl.Body, *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return cty.EmptyObjectVal, nil
}
