package engine

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/addr"
	"fleet.vms/internal/config"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/plan"
)

// checkUnused holds the blocks that have no instance to their schemas, so that a
// slip in one shows before the day that its count goes up.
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
	unknowns := &hcl.EvalContext{Variables: map[string]cty.Value{}, Functions: w.root.Functions}
	for _, ref := range r.Body.Refs {
		unknowns.Variables[ref.Root] = cty.DynamicVal
	}
	_, diags := it.schema.Block.Decode(r.Body.Body, unknowns)
	return fault.FromHCL(diags)
}
