package engine

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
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
		stores[name] = w.targets.everything() || (len(blocks) > 0 && (len(w.items) > 0 || stored) && !slices.ContainsFunc(blocks, w.untouched))
	}
	return stores
}

// checkOutputs finds, before the apply, the faults that the outputs would have after it.
func (w *Work) checkOutputs(after *eval.Scope) error {
	var faults fault.List
	for name, o := range after.Module.Outputs {
		if w.covers(o) {
			_, err := after.Output(name)
			faults.Add(err)
		}
	}
	return faults.Sorted().Err()
}

// Outputs evaluates the outputs over the objects as they are now. One that
// this run does not cover, and that can't be evaluated, keeps its stored value.
func (w *Work) Outputs() (Outputs, error) {
	now, stored := w.view(w.current, false), w.base.Outputs()
	out := Outputs{Values: map[string]cty.Value{}, Store: stored}
	if w.targets.everything() {
		maps.DeleteFunc(out.Store, func(name string, _ state.Output) bool { return now.Module.Outputs[name] == nil })
	}
	var faults fault.List
	stores := w.stores(now.Module.Outputs)
	for name, o := range now.Module.Outputs {
		v, err := now.Output(name)
		if err != nil {
			if old, ok := stored[name]; ok && !old.Sensitive {
				out.Values[name] = old.Value
			}
			if w.covers(o) {
				faults.Add(err)
			}
			continue
		}
		if o.Sensitive {
			v, _ = v.UnmarkDeep()
		}
		if !v.IsWhollyKnown() {
			v = cty.UnknownAsNull(v)
		}
		if out.Values[name] = v; o.Sensitive {
			out.Values[name] = mark(v, []cty.Path{{}})
		}
		if stores[name] && v.IsNull() {
			delete(out.Store, name)
		} else if stores[name] {
			out.Store[name] = state.Output{Value: v, Sensitive: o.Sensitive}
		}
	}
	return out, faults.Sorted().Err()
}
