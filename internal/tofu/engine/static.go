package engine

import (
	"context"
	"errors"
	"maps"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/schema"
)

// checkUnused checks the blocks that have no instance against their schemas, so that
// a mistake in one shows before its count goes up.
func (w *Work) checkUnused(ctx context.Context) error {
	used := map[*config.Resource]bool{}
	for _, it := range w.items {
		used[it.block] = true
	}
	var faults fault.List
	for _, m := range w.engine.Program.Config.Modules {
		for _, r := range m.SortedResources() {
			if !used[r] {
				faults.Add(w.checkBlock(ctx, r))
			}
		}
	}
	return faults.Err()
}

func (w *Work) checkBlock(ctx context.Context, r *config.Resource) error {
	it := &item{Change: &plan.Change{Addr: addr.Instance{Module: r.Module.Path, Resource: r.Addr}}, block: r}
	s, err := w.engine.Schema(ctx, r.Binding.Provider.Source)
	if err == nil {
		err = it.use(s, r.Binding.Provider.Source)
	}
	if err != nil {
		return err
	}
	unknowns := &hcl.EvalContext{Variables: map[string]cty.Value{}, Functions: maps.Clone(w.root.Functions)}
	for _, ref := range r.Body.Refs {
		unknowns.Variables[ref.Root] = cty.DynamicVal
		if ref.Kind == config.RefFunction {
			unknowns.Functions[ref.Root] = eval.UnknownFunction
		}
	}
	_, err = w.root.Budget.Run(r.Range, unknowns, func(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		return it.schema.Block.Decode(r.Body.Body, ctx)
	})
	return errors.Join(err, checkPaths(r, it.schema.Block))
}

// checkPaths checks against the schema each path that names a block's attributes.
// A misspelt one in ignore_changes, or inside try, would otherwise go unnoticed.
func checkPaths(r *config.Resource, b *schema.Block) error {
	var faults fault.List
	for _, path := range r.Ignore {
		if problem := b.Follow(path); problem != "" {
			faults.Add(fault.Config(r.IgnoreRange, "Invalid ignore_changes", "%s does not fit %s. %s",
				change.Format(path), r.Addr.Type, problem))
		}
	}
	for _, ref := range r.Reads {
		if problem := b.Follow(ref.Path); problem != "" {
			faults.Add(fault.Config(ref.Range, "Unsupported attribute", "%s does not fit %s. %s",
				change.Format(ref.Path), r.Addr.Type, problem))
		}
	}
	return faults.Err()
}
