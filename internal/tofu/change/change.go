// Package change holds the pure rules that relate an object's prior,
// configured, planned and final values. It calls no provider. Values carry no
// marks, and no error quotes one, since it may be a secret.
package change

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/schema"
)

// Format writes a path as a configuration would: disk[0].size.
func Format(path cty.Path) string {
	var b strings.Builder
	for _, step := range path {
		switch step := step.(type) {
		case cty.GetAttrStep:
			b.WriteString("." + step.Name)
		case cty.IndexStep:
			b.WriteString("[" + formatKey(step.Key) + "]")
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

func formatKey(key cty.Value) string {
	if !key.IsMarked() && present(key) {
		switch key.Type() {
		case cty.String:
			return addr.Quote(key.AsString())
		case cty.Number:
			return key.AsBigFloat().Text('f', -1)
		}
	}
	return "..."
}

// Forcing returns those of a provider's requiresReplace paths at which the
// value does change, or may. Providers list others too.
func Forcing(prior, planned cty.Value, requiresReplace []cty.Path) ([]cty.Path, error) {
	if prior.IsNull() {
		return nil, nil
	}
	var forcing []cty.Path
	for _, path := range requiresReplace {
		before, noBefore := hcl.ApplyPath(prior, path, nil)
		after, noAfter := hcl.ApplyPath(planned, path, nil)
		switch {
		case noBefore.HasErrors() && noAfter.HasErrors():
			return nil, fmt.Errorf(
				"the provider asks for a replacement because of %s, which the object does not have", Format(path))
		case noBefore.HasErrors():
			before = cty.NullVal(after.Type())
		case noAfter.HasErrors():
			after = cty.NullVal(before.Type())
		}
		same := before.Equals(after)
		if (!same.IsKnown() || same.False()) && !slices.ContainsFunc(forcing, path.Equals) {
			forcing = append(forcing, path)
		}
	}
	slices.SortFunc(forcing, func(a, b cty.Path) int { return strings.Compare(Format(a), Format(b)) })
	return forcing, nil
}

// Normalize turns the null lists and sets of blocks that some providers return
// into empty ones, as a configuration would give them.
func Normalize(b *schema.Block, v cty.Value) cty.Value {
	if !lacksBlocks(b, v) {
		return v
	}
	fields := v.AsValueMap()
	for name, n := range b.Blocks {
		if fields[name].IsNull() && neverNull(n) {
			fields[name] = n.Empty()
		} else {
			fields[name] = mapObjects(n, fields[name], func(_, object cty.Value) cty.Value {
				return Normalize(n.Block, object)
			})
		}
	}
	return cty.ObjectVal(fields)
}

func neverNull(n *schema.NestedBlock) bool {
	return n.Nesting != schema.Single && n.Nesting != schema.Map
}

// lacksBlocks spares Normalize from rebuilding the values that need nothing, which is nearly all.
func lacksBlocks(b *schema.Block, v cty.Value) bool {
	if !present(v) {
		return false
	}
	for name, n := range b.Blocks {
		field := v.GetAttr(name)
		if field.IsNull() && neverNull(n) {
			return true
		}
		lacks := func(o cty.Value) bool { return lacksBlocks(n.Block, o) }
		if len(n.Blocks) > 0 && slices.ContainsFunc(objects(n, field), lacks) {
			return true
		}
	}
	return false
}
