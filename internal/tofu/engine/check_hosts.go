package engine

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
)

// OpenTofu's targeted runs evaluate no check block. Nearly every run of ours is for some hosts, so such a run
// evaluates those that concern it. They only look on: nothing that they need enters the plan or the state.

// checkHosts evaluates them over the plan, or over what has been applied.
func (w *Work) checkHosts(ctx context.Context, applied bool) {
	if !w.goal.Narrow || w.goal.Mode != Converge || !w.engine.Program.Config.Root.HasChecks() {
		return
	}
	summary := checkFailed
	if applied {
		summary = checkFailedAfter
	}
	o := eval.Options{World: w.onlooker(ctx, applied), Passive: true, Applying: applied, Budget: w.planBudget()}
	root := w.engine.root(o, !applied)
	failed, err := root.Checks(summary, w.concerns())
	for _, f := range fault.All(err) {
		failed.Add(fault.New(f.Blame, "Check was not evaluated", "%s: %s", f.Summary, f.Detail).In(f.Place))
	}
	for _, f := range failed {
		w.warning(f)
	}
}

// concerns picks the checks in the root module, and in the modules' instances that the plan reaches into.
// Of those it passes over one that is about managed objects, of which the plan has none.
func (w *Work) concerns() eval.CheckFilter {
	modules, blocks := map[string]bool{"": true}, map[*config.Resource]bool{}
	for _, it := range w.items {
		blocks[it.block] = true
		for n := range it.Addr.Module {
			modules[it.Addr.Module[:n+1].String()] = true
		}
	}
	return func(in addr.Module, c *config.Check) bool {
		if !modules[in.String()] {
			return false
		}
		about := slices.DeleteFunc(c.Reaches(), func(r *config.Resource) bool { return r.Addr.Mode != addr.Managed })
		return len(about) == 0 || slices.ContainsFunc(about, func(r *config.Resource) bool { return blocks[r] })
	}
}

// onlooker is a World that reads what the plan has not, and takes other managed objects as they are stored.
func (w *Work) onlooker(ctx context.Context, applied bool) eval.World {
	scratch, known := w.scratch(), w.expected
	if applied {
		clear(scratch.items) // No read has to wait for these any more.
		known = w.current
	}
	return func(i *eval.Instance) (cty.Value, error) {
		readAgain := applied && i.Block.Check != nil
		if i.Addr.Resource.Mode == addr.Managed || w.Plans(i.Addr) && !readAgain {
			return known(i)
		}
		value, err := scratch.planItem(ctx, newItem(i), i)
		if err != nil {
			return w.unreadable(err)
		}
		return value, nil
	}
}
