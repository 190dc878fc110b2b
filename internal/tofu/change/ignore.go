package change

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/schema"
)

// Ignore applies ignore_changes: it returns config with the prior value at each
// of paths, or everywhere if all is set. A path that either side lacks is
// skipped, except that the last key of a map is added or removed.
//
// Steps mean what they do to OpenTofu, or the two would undo each other's work:
// .a enters only an object, ["a"] only a map, and a last ["a"] on anything but a
// map stands for all of that value.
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
		fields[name] = mapObjects(n, fields[name], func(_, object cty.Value) cty.Value {
			return arguments(n.Block, object)
		})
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
	step, indexed := path[0].(cty.IndexStep)
	key := step.Key
	if !indexed {
		key = cty.StringVal(path[0].(cty.GetAttrStep).Name)
	}
	if indexed && len(path) == 1 && key.Type() == cty.String {
		if !config.Type().IsMapType() {
			return prior
		}
		return restoreKey(prior, config, key)
	}
	before, inPrior := element(prior, key)
	_, inConfig := element(config, key)
	if !inPrior || !inConfig || prior.Type().IsObjectType() == indexed || config.Type().IsObjectType() == indexed {
		return config
	}
	return mapElements(config, func(k, v cty.Value) cty.Value {
		if k.Equals(key).True() {
			return restore(before, v, path[1:])
		}
		return v
	})
}

func restoreKey(prior, config, key cty.Value) cty.Value {
	if !config.IsKnown() {
		return config
	}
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

// Widen returns what to ignore next, given the paths that still force a replacement when those in ignored are.
// A path is first tried as it is, and then by the block above it.
func Widen(ignored, forcing []cty.Path) []cty.Path {
	next := slices.Clone(ignored)
	for _, path := range forcing {
		path = writable(path)
		if i := slices.IndexFunc(ignored, path.HasPrefix); i >= 0 {
			path = above(ignored[i])
		}
		if len(path) > 0 && !slices.ContainsFunc(next, path.HasPrefix) {
			next = append(slices.DeleteFunc(next, func(p cty.Path) bool { return p.HasPrefix(path) }), path)
		}
	}
	return next
}

// writable returns as much of a path as a configuration can spell. It can't name an element of a set of blocks.
func writable(path cty.Path) cty.Path {
	for i, step := range path {
		if index, ok := step.(cty.IndexStep); ok && formatKey(index.Key) == "..." {
			return path[:i]
		}
	}
	return path
}

// above returns the attribute or the list of blocks that holds a path: a[0].b for a[0].b[0].c.
func above(path cty.Path) cty.Path {
	for end := len(path) - 1; end > 0; end-- {
		if _, named := path[end-1].(cty.GetAttrStep); named {
			return path[:end]
		}
	}
	return path
}
