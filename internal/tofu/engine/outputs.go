package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// Outputs is the root module's outputs as they are now.
type Outputs struct {
	Values map[string]cty.Value    // with their marks; what does not exist yet is null
	Store  map[string]state.Output // the complete set for the state
}

func (w *Work) untouched(r *config.Resource) bool { return !w.own[r.Block()] && !w.needed[r.Block()] }

// covers reports whether the run has looked at all that an output depends on, and so answers for its faults.
func (w *Work) covers(o *config.Output) bool {
	if w.targets.everything() {
		return true
	}
	reached := o.Reaches()
	return len(reached) > 0 && len(w.items) > 0 && !slices.ContainsFunc(reached, w.untouched)
}

// stores picks the outputs that OpenTofu's apply would store. It overlooks an
// untouched block that outputs only name, but not one behind a local or a module.
func (w *Work) stores(outputs map[string]*config.Output) map[string]bool {
	sources, held := map[string][]*config.Resource{}, map[*config.Resource]bool{}
	for name, o := range outputs {
		named, behind := o.Sources()
		sources[name] = append(named, behind...)
		for _, r := range behind {
			held[r] = true
		}
	}
	stores, before := map[string]bool{}, w.base.Outputs()
	for name, blocks := range sources {
		blocks = slices.DeleteFunc(blocks, func(r *config.Resource) bool { return w.untouched(r) && !held[r] })
		// With no target left, a stored output is still brought up to date: a run may have died just after a removal.
		_, stored := before[name]
		stores[name] = w.targets.everything() ||
			(len(blocks) > 0 && (len(w.items) > 0 || stored) && !slices.ContainsFunc(blocks, w.untouched))
	}
	return stores
}

// checkOutputs finds, before the apply, the faults that the outputs would have after it.
func (w *Work) checkOutputs(after *eval.Scope) error {
	var faults fault.List
	for name, o := range after.Module.Outputs {
		// One that the run does not cover is evaluated too, and so must be within the budget.
		if _, err := after.Output(name); err != nil && w.covers(o) {
			faults.Add(err)
		}
	}
	return cmp.Or(after.Budget.Err(), faults.Sorted().Err())
}

// Outputs evaluates the outputs over the objects as they are now. One that
// this run does not cover, and that can't be evaluated, keeps its stored value.
func (w *Work) Outputs() (Outputs, error) {
	var differs atomic.Bool // some repeated resource has other instances than the configuration gives it
	differs.Store(slices.ContainsFunc(w.Plan.Orphans, func(o plan.Orphan) bool { return !o.Addr.Key.IsZero() }))
	now := w.view(func(i *eval.Instance) (cty.Value, error) {
		v, err := w.current(i)
		if !v.IsKnown() && !i.Addr.Key.IsZero() {
			differs.Store(true)
		}
		return v, err
	}, false)
	existing := sync.OnceValue(w.existingView)

	out := Outputs{Values: map[string]cty.Value{}, Store: w.base.Outputs()}
	if w.targets.everything() {
		maps.DeleteFunc(out.Store, func(name string, _ state.Output) bool { return now.Module.Outputs[name] == nil })
	}
	var faults fault.List
	stores := w.stores(now.Module.Outputs)
	for name, o := range now.Module.Outputs {
		v, err := now.Output(name)
		if err != nil {
			if old, ok := out.Store[name]; ok && !old.Sensitive {
				out.Values[name] = old.Value
			}
			if w.covers(o) || errors.Is(err, budget.ErrExceeded) {
				faults.Add(err)
			}
			continue
		}
		v = unmarkOutput(v, o)
		if stores[name] {
			toStore := v
			if differs.Load() {
				toStore = overExisting(existing(), o, v)
			}
			w.storeOutput(out.Store, o, toStore)
			if stored, ok := out.Store[name]; ok && !v.IsKnown() && stored.Sensitive == o.Sensitive {
				v = stored.Value
			}
		}
		v = nullIfUnknown(v)
		if o.Sensitive {
			v = mark(v, []cty.Path{{}})
		}
		out.Values[name] = v
	}
	return out, faults.Sorted().Err()
}

func nullIfUnknown(v cty.Value) cty.Value {
	if v.IsWhollyKnown() {
		return v
	}
	return cty.UnknownAsNull(v)
}

func unmarkOutput(v cty.Value, o *config.Output) cty.Value {
	if o.Sensitive {
		v, _ = v.UnmarkDeep()
	}
	return v
}

// storeOutput puts an output's value into store. What the run leaves unknown keeps
// its stored value, or else is null. A null output is not stored, as in OpenTofu.
func (w *Work) storeOutput(store map[string]state.Output, o *config.Output, v cty.Value) {
	if old, ok := store[o.Name]; ok && !v.IsWhollyKnown() && !w.removesFrom(o) {
		if old.Sensitive && !o.Sensitive {
			return // No part of a secret may come back without its mark.
		}
		v = fillUnknown(v, old.Value)
	}
	v = nullIfUnknown(v)
	if v.IsNull() {
		delete(store, o.Name)
		return
	}
	store[o.Name] = state.Output{Value: v, Sensitive: o.Sensitive}
}

// existingView returns an evaluation in which a repeated resource has the instances that exist,
// whatever its count or for_each says. That is how OpenTofu's apply evaluates the outputs.
func (w *Work) existingView() *eval.Scope {
	candidates := map[string]addr.Instance{}
	for _, o := range w.base.Objects() {
		candidates[o.Addr.String()] = o.Addr
	}
	for _, it := range w.items {
		candidates[it.Addr.String()] = it.Addr
	}
	keys := map[string][]addr.Key{}
	for name, a := range candidates {
		v, newer := w.now[name]
		if (newer && !v.IsNull()) || (!newer && w.base.Get(a) != nil) {
			keys[resourceOf(a)] = append(keys[resourceOf(a)], a.Key)
		}
	}
	return w.engine.root(eval.Options{
		World: w.current, Passive: true,
		Keys: func(m addr.Module, r addr.Resource) []addr.Key { return keys[m.Join(r.String())] },
	}, false)
}

// overExisting returns an output's value in the existing view. If it has none there, as when
// it names an instance that is not made yet, it returns configured, its value in the other view.
func overExisting(existing *eval.Scope, o *config.Output, configured cty.Value) cty.Value {
	v, err := existing.Output(o.Name)
	if err != nil || v.IsNull() {
		return configured
	}
	return unmarkOutput(v, o)
}

// removesFrom reports whether the run was asked to destroy or forget something that an output may use.
// What is unknown in that output may then be gone for good, rather than left out.
func (w *Work) removesFrom(o *config.Output) bool {
	targeted := func(r *config.Resource) bool { return w.own[r.Block()] }
	return (w.goal.Mode == Destroy || w.goal.Mode == Forget) && slices.ContainsFunc(o.Reaches(), targeted)
}

// fillUnknown gives each unknown part of v the value that stored has under the same key, if it has one.
func fillUnknown(v, stored cty.Value) cty.Value {
	t := v.Type()
	switch {
	case !v.IsKnown():
		return stored
	case v.IsWhollyKnown() || stored.IsNull():
		return v
	case !t.IsMapType() && !t.IsObjectType():
		// A position tells nothing: a new instance shifts the others, and would get its neighbour's value.
		if t.IsSetType() || countKnown(v) < countKnown(stored) {
			return stored
		}
		return v
	}
	named := map[string]cty.Value{}
	for key, part := range v.Elements() {
		if old, diags := hcl.Index(stored, key, nil); !diags.HasErrors() && !old.IsNull() {
			part = fillUnknown(part, old)
		}
		named[key.AsString()] = part
	}
	if t.IsMapType() && cty.CanMapVal(named) {
		return cty.MapVal(named)
	}
	return cty.ObjectVal(named)
}

// countKnown returns how many strings, numbers and booleans v holds.
func countKnown(v cty.Value) (count int) {
	for _, part := range cty.DeepValues(v) {
		if part.IsKnown() && !part.IsNull() && part.Type().IsPrimitiveType() {
			count++
		}
	}
	return count
}
