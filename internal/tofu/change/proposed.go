package change

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/schema"
)

// Proposed returns the value that a provider starts its plan from: the
// configuration, with the prior value of each computed attribute that it
// leaves null. A null configuration proposes null.
func Proposed(b *schema.Block, prior, config cty.Value) cty.Value {
	if !present(config) {
		return config
	}
	fields := make(map[string]cty.Value, len(b.Attributes)+len(b.Blocks))
	for name, a := range b.Attributes {
		v := config.GetAttr(name)
		switch {
		case a.Computed && v.IsNull():
			if before := field(prior, name); !wasConfigured(a, before) {
				v = before
			}
		case a.Nested != nil:
			v = proposedNested(a.Nested, field(prior, name), v)
		}
		fields[name] = v
	}
	for name, n := range b.Blocks {
		fields[name] = proposedNested(n, field(prior, name), config.GetAttr(name))
	}
	return cty.ObjectVal(fields)
}

// PlannedData returns the value of a data source whose read waits for the
// apply: what is computed is unknown.
func PlannedData(b *schema.Block, config cty.Value) cty.Value {
	return Proposed(b, cty.UnknownVal(b.Type()), config)
}

// wasConfigured reports whether the prior value of a nested type holds
// something that only a configuration can have put there.
func wasConfigured(a *schema.Attribute, prior cty.Value) bool {
	if a.Nested == nil || !a.Optional {
		return false
	}
	return holdsArgument(a.Nested, prior)
}

func holdsArgument(n *schema.NestedBlock, v cty.Value) bool {
	for _, object := range objects(n, v) {
		for name, a := range n.Attributes {
			inner := field(object, name)
			if !a.Computed && !inner.IsNull() || a.Nested != nil && holdsArgument(a.Nested, inner) {
				return true
			}
		}
	}
	return false
}

func proposedNested(n *schema.NestedBlock, prior, config cty.Value) cty.Value {
	if !n.Many() {
		return Proposed(n.Block, prior, config)
	}
	if n.Nesting == schema.Set {
		return proposedSet(n, prior, config)
	}
	return mapObjects(n, config, func(key, object cty.Value) cty.Value {
		if !prior.IsKnown() {
			return PlannedData(n.Block, object)
		}
		if before, ok := element(prior, key); ok {
			return Proposed(n.Block, before, object)
		}
		return object
	})
}

// proposedSet has no keys to pair by, so each configured object takes the first
// unused prior one that could have come from it.
func proposedSet(n *schema.NestedBlock, prior, config cty.Value) cty.Value {
	unused := objects(n, prior)
	return mapObjects(n, config, func(_, object cty.Value) cty.Value {
		i := slices.IndexFunc(unused, func(before cty.Value) bool { return cameFrom(n.Block, before, object) })
		if i < 0 {
			return object
		}
		before := unused[i]
		unused = slices.Delete(unused, i, i+1)
		return Proposed(n.Block, before, object)
	})
}

// cameFrom reports whether prior differs from config only in computed attributes that config leaves null.
func cameFrom(b *schema.Block, prior, config cty.Value) bool {
	if !present(prior) || !present(config) {
		return prior.RawEquals(config)
	}
	for name, a := range b.Attributes {
		before, v := prior.GetAttr(name), config.GetAttr(name)
		switch {
		case a.Computed && v.IsNull(), before.RawEquals(v):
		case a.Nested == nil || !nestedCameFrom(a.Nested, before, v):
			return false
		}
	}
	for name, n := range b.Blocks {
		if !nestedCameFrom(n, prior.GetAttr(name), config.GetAttr(name)) {
			return false
		}
	}
	return true
}

func nestedCameFrom(n *schema.NestedBlock, prior, config cty.Value) bool {
	switch {
	case !n.Many():
		return cameFrom(n.Block, prior, config)
	case n.Nesting == schema.Set || !present(prior) || !present(config):
		return prior.RawEquals(config)
	}
	for key, object := range config.Elements() {
		if before, ok := element(prior, key); !ok || !cameFrom(n.Block, before, object) {
			return false
		}
	}
	return prior.LengthInt() == config.LengthInt()
}
