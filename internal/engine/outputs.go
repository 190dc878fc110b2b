package engine

import (
	"maps"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/config"
	"fleet.vms/internal/eval"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/state"
)

// Outputs is the root module's outputs as they are now.
type Outputs struct {
	Values map[string]cty.Value    // with their marks; what does not exist yet is null
	Store  map[string]state.Output // the complete set for the state
}

// covers reports whether the run has looked at all that an output depends on.
// Only then is it stored, as OpenTofu has it.
func (w *Work) covers(o *config.Output) bool {
	if w.targets.everything() {
		return true
	}
	reached := o.Reaches()
	for _, r := range reached {
		if !w.own[r.Block()] && !w.needed[r.Block()] {
			return false
		}
	}
	return len(reached) > 0 && len(w.items) > 0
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
	for name, o := range now.Module.Outputs {
		v, err := now.Output(name)
		covered := w.covers(o)
		if err != nil {
			if old, ok := stored[name]; ok && !old.Sensitive {
				out.Values[name] = old.Value
			}
			if covered {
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
		if covered && v.IsNull() {
			delete(out.Store, name)
		} else if covered {
			out.Store[name] = state.Output{Value: v, Sensitive: o.Sensitive}
		}
	}
	return out, faults.Sorted().Err()
}
