package eval

import (
	"fmt"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/funcs"
)

// maxCount keeps a slip in a count from exhausting the memory.
const maxCount = budget.MaxInstances

// repetition is what each, count and self mean in one instance of a block.
type repetition struct {
	key     addr.Key
	value   cty.Value
	self    cty.Value
	origin  *cell        // the expansion that made it
	subject fmt.Stringer // the instance, for faults; may be nil
}

// expansion is the instances of one block.
type expansion[T any] struct {
	repeat config.Repeat
	items  []T
	byKey  map[addr.Key]T
	keys   []addr.Key
	// unknown, if set, is why the instances can't be told: an Unavailable, unless the scope is passive.
	unknown error
}

// expand evaluates a block's depends_on and its repetition, and makes one T for each instance.
func expand[T any](
	s *Scope, node *config.Node, r config.Repeat, dependsOn []config.Ref, from *cell, instance func(repetition) T,
) (*expansion[T], error) {
	return remember(s, node, from, func(c *cell) (*expansion[T], error) {
		if !s.Passive {
			if _, err := s.context(dependsOn, repetition{}, c); err != nil {
				return nil, err
			}
		}
		x := &expansion[T]{repeat: r, byKey: map[addr.Key]T{}}
		repetitions, unknown, err := s.repetitions(r, c)
		if err := s.Budget.AddInstances(len(repetitions), node.Range); err != nil {
			return nil, err
		}
		for _, each := range repetitions {
			each.origin = c
			item := instance(each)
			x.items = append(x.items, item)
			x.keys = append(x.keys, each.key)
			x.byKey[each.key] = item
		}
		x.unknown = unknown
		return x, err
	})
}

func (s *Scope) repetitions(r config.Repeat, from *cell) (all []repetition, unknown, err error) {
	e, name, read := r.ForEach, "for_each", forEach
	switch {
	case r.Count != nil:
		e, name, read = r.Count, "count", count
	case r.Enabled != nil:
		e, name, read = r.Enabled, "enabled", enabled
	case r.ForEach == nil:
		return []repetition{{}}, nil, nil
	}
	own := &cell{}
	from.use(own)
	v, err := s.value(e, repetition{}, own)
	if err != nil {
		return nil, nil, err
	}
	invalid := func(problem string) *fault.Fault {
		f := fault.Config(e.Range(), "Invalid "+name+" argument", "%s", problem)
		f.Address = s.Addr.String()
		return f
	}
	if v.HasMark(funcs.Ephemeral) && !s.tracing {
		return nil, nil, invalid("It is ephemeral, but the instances must be the same in the plan and the apply.")
	}
	if v.IsMarked() && r.Count == nil && !s.tracing {
		return nil, nil, invalid("It is sensitive, and addresses would show it.").
			Then("Wrap it in nonsensitive(), if its keys are no secret.")
	}
	v, marks := v.Unmark()
	switch {
	case !v.IsKnown() || (v.Type().IsSetType() && !v.IsWhollyKnown()):
		notKnown := invalid("It depends on values that are not known before the apply.").
			Then("Apply what it depends on first, or use values from the configuration.")
		if s.Passive {
			return nil, notKnown, nil
		}
		if why := own.unavailable(); why != nil {
			return nil, why, nil
		}
		return nil, nil, notKnown
	case v.IsNull():
		return nil, nil, invalid("It is null.")
	}
	all, problem := read(v)
	if problem != "" {
		return nil, nil, invalid(problem)
	}
	if s.tracing && r.ForEach != nil {
		for n, each := range all {
			if len(tracesIn(each.value)) == 0 {
				all[n].value = each.value.WithMarks(marks)
			}
		}
	}
	return all, nil, nil
}

func forEach(v cty.Value) (all []repetition, problem string) {
	t := v.Type()
	if !t.IsMapType() && !t.IsObjectType() && !t.IsSetType() {
		return nil, "It must be a map or a set of strings, not a " + t.FriendlyName() + "."
	}
	for key, value := range v.Elements() {
		if key.Type() != cty.String || key.IsNull() {
			return nil, "A set must hold only strings, and no null."
		}
		all = append(all, repetition{key: addr.StringKey(key.AsString()), value: value})
	}
	return all, ""
}

func count(v cty.Value) (all []repetition, problem string) {
	v, err := convert.Convert(v, cty.Number)
	var key addr.Key
	if err == nil {
		key, err = addr.KeyOf(v)
	}
	n, _ := key.AsInt()
	if err != nil || n > maxCount {
		return nil, fmt.Sprintf("It must be a whole number from 0 to %d.", maxCount)
	}
	for i := range n {
		all = append(all, repetition{key: addr.IntKey(i)})
	}
	return all, ""
}

func enabled(v cty.Value) (all []repetition, problem string) {
	v, err := convert.Convert(v, cty.Bool)
	if err != nil {
		return nil, "It must be true or false."
	}
	if v.True() {
		all = []repetition{{}}
	}
	return all, ""
}

// gather returns the value of the whole block: one instance's, a tuple or an object.
func (x *expansion[T]) gather(value func(T) (cty.Value, error)) (cty.Value, error) {
	if x.unknown != nil {
		return cty.DynamicVal, nil
	}
	values := make([]cty.Value, len(x.items))
	err := Each(x.items, func(i int, item T) (err error) {
		values[i], err = value(item)
		return err
	})
	switch {
	case err != nil:
		return cty.DynamicVal, err
	case x.repeat.Count != nil:
		return cty.TupleVal(values), nil
	case x.repeat.ForEach != nil:
		byKey := make(map[string]cty.Value, len(values))
		for i, key := range x.keys {
			name, _ := key.AsString()
			byKey[name] = values[i]
		}
		return cty.ObjectVal(byKey), nil
	case len(values) == 0:
		return cty.NullVal(cty.DynamicPseudoType), nil
	}
	return values[0], nil
}

// pick returns the instance with key, or all of them for the zero key.
func (x *expansion[T]) pick(key addr.Key) []T {
	if key.IsZero() {
		return x.items
	}
	if item, ok := x.byKey[key]; ok {
		return []T{item}
	}
	return nil
}
