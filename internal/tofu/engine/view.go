package engine

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/schema"
)

// view returns an evaluation that only reads values off world.
func (w *Work) view(world eval.World, planning bool) *eval.Scope {
	o := eval.Options{World: world, Passive: true}
	if planning {
		o.Budget = w.planBudget()
	}
	return w.engine.root(o, planning)
}

func (w *Work) planBudget() *budget.Budget {
	return budget.ForPlan(len(w.base.Objects()))
}

// current is the World as it is now. What does not exist is unknown.
func (w *Work) current(i *eval.Instance) (cty.Value, error) {
	if v := w.value(i.Addr, i.Block.Used); !v.IsNull() {
		return v, nil
	}
	if resource := w.engine.loaded(i.Block.Binding.Provider.Source, i.Addr.Resource); resource != nil {
		return cty.UnknownVal(resource.Block.Type()), nil
	}
	return cty.DynamicVal, nil
}

// expected is the World as it will be after the apply.
func (w *Work) expected(i *eval.Instance) (cty.Value, error) {
	if _, failed := w.failure(i.Addr); failed {
		return cty.DynamicVal, nil
	}
	if it := w.item(i.Addr); it != nil && !it.After.IsNull() {
		return mark(it.After, it.marks), nil
	}
	return w.current(i)
}

// required is like current, for a value that a target's arguments may need.
func (w *Work) required(i *eval.Instance) (cty.Value, error) {
	if f, failed := w.failure(i.Addr); failed {
		return cty.DynamicVal, f.err
	}
	if v := w.value(i.Addr, i.Block.Used); !v.IsNull() {
		return v, nil
	}
	return cty.DynamicVal, eval.Unavailable{Err: fault.Config(i.Block.Range, "Needed object does not exist yet",
		"A value of %s is needed, which this run does not make.", i.Addr).
		Then("Run for its host first, or for both hosts together.")}
}

// Value returns an instance as it is now, with its marks; null if it does not exist.
func (w *Work) Value(a addr.Instance) cty.Value { return w.value(a, nil) }

func (w *Work) value(a addr.Instance, used map[string]bool) cty.Value {
	w.mu.Lock()
	v, ok := w.now[a.String()]
	w.mu.Unlock()
	if ok {
		return v
	}
	o := w.base.Get(a)
	if o == nil {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	resource := w.engine.loaded(o.Provider.Provider, a.Resource)
	if a.Resource.Mode == addr.Managed || resource == nil {
		return mark(decode(o, resource, used), o.Sensitive)
	}
	v = decode(o, resource, nil)
	if v.Type().TestConformance(resource.Block.Type()) != nil {
		return mark(v, o.Sensitive)
	}
	return mark(v, union(o.Sensitive, resource.Block.SensitivePaths(v)))
}

// Decode returns a stored object's value, without marks, where no schema is at hand: the given attributes, or all.
func Decode(o *state.Object, attributes map[string]bool) cty.Value { return decode(o, nil, attributes) }

// decode reads a stored object without its provider's help, so it takes each
// attribute as it comes: by the schema where that fits, else by its JSON. If
// used is not nil, only those attributes are read, which is much of a large fleet's time saved.
func decode(o *state.Object, resource *schema.Resource, used map[string]bool) cty.Value {
	raw, err := o.AttributesByName()
	if err != nil {
		return cty.DynamicVal
	}
	types := map[string]cty.Type{}
	if resource != nil {
		types = resource.Block.Type().AttributeTypes()
	}
	names := maps.Keys(used)
	if used == nil && resource != nil {
		names = maps.Keys(types)
	} else if used == nil {
		names = maps.Keys(raw)
	}
	values := map[string]cty.Value{}
	for name := range names {
		if v, ok := decodeAttribute(raw[name], types[name]); ok {
			values[name] = v
		}
	}
	return cty.ObjectVal(values)
}

func decodeAttribute(raw json.RawMessage, t cty.Type) (cty.Value, bool) {
	if t != cty.NilType {
		if raw == nil {
			return cty.NullVal(t), true
		}
		if v, err := ctyjson.Unmarshal(raw, t); err == nil {
			return v, true
		}
	}
	// An attribute that takes any type is stored as an object of its value and its type.
	if t == cty.NilType && bytes.HasPrefix(raw, []byte("{")) {
		if v, err := ctyjson.Unmarshal(raw, cty.DynamicPseudoType); err == nil {
			return v, true
		}
	}
	var loose ctyjson.SimpleJSONValue
	err := loose.UnmarshalJSON(raw)
	return loose.Value, err == nil
}
