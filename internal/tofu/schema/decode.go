package schema

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/dynblock"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/tofu/budget"
)

// Decode evaluates body as a value of b's type, expanding dynamic blocks and
// keeping marks. What is not written is null, or empty for a collection of
// blocks. The value has the right type even if there are errors.
func (b *Block) Decode(body hcl.Body, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	d := decoder{ctx: ctx}
	v := d.object(b, dynblock.Expand(body, ctx))
	return v, d.diags
}

// decoder gathers the faults of one Decode.
type decoder struct {
	ctx   *hcl.EvalContext
	diags hcl.Diagnostics
}

func (d *decoder) fail(at hcl.Range, summary, format string, args ...any) {
	d.diags = append(d.diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at,
	})
}

func (d *decoder) object(b *Block, body hcl.Body) cty.Value {
	g := b.grammar()
	content, diags := body.Content(g.schemaFor(body))
	d.diags = append(d.diags, diags...)
	values := maps.Clone(g.unset)
	for _, name := range b.facts().attributes {
		if written := content.Attributes[name]; written != nil {
			values[name] = d.attribute(written, g.accepts[name])
		}
	}
	byType := content.Blocks.ByType()
	for _, name := range b.facts().blocks {
		values[name] = d.blocks(name, b.Blocks[name], byType[name], content.MissingItemRange)
	}
	for _, blockAttribute := range g.blockAttributes {
		switch name := blockAttribute.name; {
		case len(byType[name]) > 0:
			values[name] = d.blocks(name, blockAttribute.blocks, byType[name], content.MissingItemRange)
		case content.Attributes[name] == nil && b.Attributes[name].Required:
			d.fail(content.MissingItemRange, "Missing required argument",
				"Set %q, or write at least one block of that name.", name)
		}
	}
	// A sensitive for_each has marked each argument. The block stays unmarked, as in OpenTofu's state.
	return cty.ObjectVal(values)
}

func (d *decoder) attribute(a *hcl.Attribute, want cty.Type) cty.Value {
	v, diags := a.Expr.Value(d.ctx)
	d.diags = append(d.diags, diags...)
	if !diags.HasErrors() && budget.Admit(d.ctx, v, a.Expr.Range()) {
		converted, err := convert.Convert(v, want)
		// A short text may have become a number with millions of digits.
		if err == nil && (want != cty.Number || budget.Admit(d.ctx, converted, a.Expr.Range())) {
			return converted
		}
		d.fail(a.Expr.Range(), "Incorrect attribute value type", "The value of %q does not fit: %s.", a.Name, err)
	}
	return cty.UnknownVal(want.WithoutOptionalAttributesDeep())
}

// blocks returns the value of all the blocks of one type.
func (d *decoder) blocks(name string, n *NestedBlock, blocks hcl.Blocks, parent hcl.Range) cty.Value {
	objects := make([]cty.Value, len(blocks))
	for i, block := range blocks {
		objects[i] = d.object(n.Block, block.Body)
	}
	if slices.ContainsFunc(blocks, unexpanded) && n.Many() {
		if n.hasDynamicTypes() {
			return cty.DynamicVal
		}
		return cty.UnknownVal(n.Type())
	}
	d.count(name, n, blocks, parent)
	switch {
	case len(blocks) == 0:
		return n.Empty()
	case !n.Many():
		return objects[0]
	case n.Nesting == Map:
		return d.labelled(name, n, blocks, objects)
	case n.hasDynamicTypes():
		return cty.TupleVal(objects)
	case n.Nesting == List:
		return cty.ListVal(objects)
	case cty.CanSetVal(objects):
		return cty.SetVal(objects)
	}
	d.fail(blocks[0].DefRange, "Inconsistent "+name+" blocks",
		"Each argument must have the same type in every %q block.", name)
	return cty.UnknownVal(n.Type())
}

// unexpanded reports whether block stands for a dynamic block whose for_each is not known yet.
func unexpanded(block *hcl.Block) bool {
	body, ok := block.Body.(hcldec.UnknownBody)
	return ok && body.Unknown()
}

func (d *decoder) count(name string, n *NestedBlock, blocks hcl.Blocks, parent hcl.Range) {
	most := n.MaxItems
	if !n.Many() {
		most = 1
	}
	if len(blocks) < n.MinItems {
		d.fail(parent, "Insufficient "+name+" blocks",
			"There must be at least %d of %q, and there are %d.", n.MinItems, name, len(blocks))
	}
	if most > 0 && len(blocks) > most {
		d.fail(blocks[most].DefRange, "Too many "+name+" blocks",
			"There may be at most %d of %q, and there are %d.", most, name, len(blocks))
	}
}

func (d *decoder) labelled(name string, n *NestedBlock, blocks hcl.Blocks, objects []cty.Value) cty.Value {
	byLabel := map[string]cty.Value{}
	for i, block := range blocks {
		label := block.Labels[0]
		if _, taken := byLabel[label]; taken {
			d.fail(block.DefRange, "Duplicate "+name+" block", "An earlier %q block has the label %q too.", name, label)
		}
		byLabel[label] = objects[i]
	}
	if n.hasDynamicTypes() {
		return cty.ObjectVal(byLabel)
	}
	return cty.MapVal(byLabel)
}
