package change

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/schema"
)

// Ignore applies ignore_changes: it returns config with the prior value at each
// of paths, or everywhere if all is set. A path that either side lacks is
// skipped, except that the last key of a map is added or removed.
//
// With all, what only a provider may set comes back null, so that the result is
// a valid configuration. To hold a planned value instead, pass a nil block.
func Ignore(b *schema.Block, prior, config cty.Value, paths []cty.Path, all bool) cty.Value {
	switch {
	case !present(prior) || !present(config):
		return config
	case all && b == nil:
		return prior
	case all:
		return arguments(b, prior)
	}
	for _, path := range paths {
		config = restore(prior, config, path)
	}
	return config
}

// arguments returns v with null for every attribute that cannot be configured.
func arguments(b *schema.Block, v cty.Value) cty.Value {
	if !present(v) || v.LengthInt() == 0 {
		return v
	}
	fields := v.AsValueMap()
	descend := func(name string, n *schema.NestedBlock) {
		fields[name] = mapObjects(n, fields[name], func(_, object cty.Value) cty.Value { return arguments(n.Block, object) })
	}
	for name, a := range b.Attributes {
		if a.Computed && !a.Optional {
			fields[name] = cty.NullVal(fields[name].Type())
		} else if a.Nested != nil {
			descend(name, a.Nested)
		}
	}
	for name, n := range b.Blocks {
		descend(name, n)
	}
	return cty.ObjectVal(fields)
}

func restore(prior, config cty.Value, path cty.Path) cty.Value {
	if len(path) == 0 {
		return prior
	}
	key := stepKey(path[0], config.Type())
	if len(path) == 1 && config.Type().IsMapType() && config.IsKnown() && present(key) {
		return restoreKey(prior, config, key)
	}
	before, inPrior := element(prior, key)
	_, inConfig := element(config, key)
	if !inPrior || !inConfig {
		return config
	}
	return mapElements(config, func(k, v cty.Value) cty.Value {
		if k.Equals(key).True() {
			return restore(before, v, path[1:])
		}
		return v
	})
}

// stepKey returns the key that step means in a value of type t, or null. As in
// an expression, a.b and a["b"] are alike, and so are a[0] and a["0"].
func stepKey(step cty.PathStep, t cty.Type) cty.Value {
	var key cty.Value
	switch step := step.(type) {
	case cty.GetAttrStep:
		key = cty.StringVal(step.Name)
	case cty.IndexStep:
		key = step.Key
	}
	want := cty.String
	if t.IsListType() || t.IsTupleType() {
		want = cty.Number
	}
	key, err := convert.Convert(key, want)
	if err != nil {
		return cty.NullVal(want)
	}
	return key
}

func restoreKey(prior, config, key cty.Value) cty.Value {
	entries := map[string]cty.Value{}
	if !config.IsNull() && config.LengthInt() > 0 {
		entries = config.AsValueMap()
	}
	delete(entries, key.AsString())
	if before, ok := element(prior, key); ok {
		entries[key.AsString()] = before
	}
	switch {
	case len(entries) == 0 && !config.IsNull():
		return cty.MapValEmpty(config.Type().ElementType())
	case len(entries) == 0 || !cty.CanMapVal(entries):
		return config
	}
	return cty.MapVal(entries)
}
