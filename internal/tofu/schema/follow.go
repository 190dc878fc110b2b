package schema

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
)

// Follow returns, in sentences, why no object of b can have something at path; or "" if one can.
func (b *Block) Follow(path cty.Path) (problem string) {
	if len(path) == 0 {
		return ""
	}
	step, named := path[0].(cty.GetAttrStep)
	name, rest := step.Name, path[1:]
	switch n := b.Blocks[name]; {
	case !named:
		return "An attribute is named after a dot, not in brackets."
	case b.Attributes[name] != nil:
		if _, diags := hcl.ApplyPath(cty.UnknownVal(b.Attributes[name].Type), rest, nil); diags.HasErrors() {
			return fmt.Sprintf("In %s: %s", name, diags[0].Detail)
		}
		return ""
	case n == nil:
		return fmt.Sprintf("There is no attribute %q.%s", name,
			fault.Hint(name, slices.AppendSeq(slices.Collect(maps.Keys(b.Attributes)), maps.Keys(b.Blocks))))
	case !n.Many() || len(rest) == 0:
		return n.Follow(rest)
	case n.Nesting == Set:
		return fmt.Sprintf("The %s blocks are a set, so one can't be picked by a key.", name)
	default:
		if _, indexed := rest[0].(cty.IndexStep); !indexed && n.Nesting == List {
			return fmt.Sprintf("The %s blocks are a list. Pick one, as in %s[0].", name, name)
		}
		return n.Follow(rest[1:])
	}
}
