package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/dynblock"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// Shape names the parts of a block that are to be read. An attribute has nil, and a nested block a Shape of its own.
type Shape map[string]Shape

// Listed returns the instances of the blocks that wanted picks, in this module and below.
// It passes over a block or a call whose instances can't be told.
func (s *Scope) Listed(wanted func(addr.Resource) bool) []*Instance {
	var found []*Instance
	for _, r := range s.Module.SortedResources() {
		if !wanted(r.Addr) {
			continue
		}
		if x, err := s.instances(r, &cell{}); err == nil {
			found = append(found, x.items...)
		}
	}
	for _, name := range config.Names(s.Module.Calls) {
		x, err := s.children(s.Module.Calls[name], &cell{})
		if err != nil {
			continue
		}
		for _, child := range x.items {
			found = append(found, child.Listed(wanted)...)
		}
	}
	return found
}

// Sketch evaluates some of i's arguments with no schema, and pulls only what these refer to. It returns an object
// of those that are written, with their marks and in the types that they were written in. Nested blocks are tuples.
// What can't be evaluated is unknown: its fault is for the plan of i to tell.
func (i *Instance) Sketch(shape Shape) cty.Value {
	body := i.Block.Body
	values := map[string]cty.Value{}
	for name, inner := range shape {
		refs, written := body.ByName[name]
		if !written {
			continue
		}
		values[name] = cty.DynamicVal
		ctx, err := i.scope.context(refs, i.each, &cell{})
		if err != nil {
			continue
		}
		v, err := i.scope.Budget.Run(i.Block.Range, ctx, func(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
			return sketchPart(dynblock.Expand(body.Body, ctx), name, inner, ctx), nil
		})
		if err == nil {
			values[name] = v
		}
	}
	i.scope.Budget.AddObject()
	return cty.ObjectVal(values)
}

// sketchPart reads one attribute, or all blocks of one type. Some providers let blocks be written as an attribute.
func sketchPart(body hcl.Body, name string, shape Shape, ctx *hcl.EvalContext) cty.Value {
	absent := cty.NullVal(cty.DynamicPseudoType)
	if shape != nil {
		content, _, diags := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: name}}})
		if blocks := content.Blocks.OfType(name); len(blocks) > 0 {
			return sketchBlocks(blocks, shape, ctx)
		}
		if diags.HasErrors() {
			absent = cty.DynamicVal
		}
	}
	content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
	attribute := content.Attributes[name]
	if attribute == nil {
		return absent
	}
	v, diags := attribute.Expr.Value(ctx)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return v
}

func sketchBlocks(blocks hcl.Blocks, shape Shape, ctx *hcl.EvalContext) cty.Value {
	objects := make([]cty.Value, len(blocks))
	for n, block := range blocks {
		if body, ok := block.Body.(hcldec.UnknownBody); ok && body.Unknown() { // its for_each is not known
			return cty.DynamicVal
		}
		values := make(map[string]cty.Value, len(shape))
		for name, inner := range shape {
			values[name] = sketchPart(block.Body, name, inner, ctx)
		}
		objects[n] = cty.ObjectVal(values)
	}
	return cty.TupleVal(objects)
}

// Argument evaluates one of p's arguments as Sketch would. It is null if it is not written.
func (p *Provider) Argument(name string) cty.Value {
	if p.Block.Body.Ranges[name].Filename == "" {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	ctx, err := p.scope.context(p.Block.Body.ByName[name], p.each, &cell{})
	if err != nil {
		return cty.DynamicVal
	}
	v, _ := p.scope.Budget.Run(p.Block.Range, ctx, func(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		return sketchPart(p.Block.Body.Body, name, nil, ctx), nil
	})
	return v
}
