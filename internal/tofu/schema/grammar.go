package schema

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// grammar is what may be written in a block.
type grammar struct {
	fixed           hcl.BodySchema       // the names that are always an argument, or always a block
	blockAttributes []blockAttribute     // the others
	probe           hcl.BodySchema       // the others as arguments
	accepts         map[string]cty.Type  // what each argument is converted to
	unset           map[string]cty.Value // the value of each name that is not written
}

// blockAttribute is an attribute that holds a list or set of objects. Providers on the
// older SDK declare some blocks that way, so it may be written as blocks too.
type blockAttribute struct {
	name   string
	blocks *NestedBlock
}

func (b *Block) grammar() *grammar {
	b.grammarOnce.Do(func() {
		g := &b.written
		g.accepts, g.unset = map[string]cty.Type{}, map[string]cty.Value{}
		modern := b.modern()
		for _, name := range b.facts().attributes {
			a := b.Attributes[name]
			g.accepts[name], g.unset[name] = a.accepts(), cty.NullVal(a.Type)
			if blockLike(a.Type) && !modern {
				g.blockAttributes = append(g.blockAttributes, blockAttribute{name, blocksOf(a.Type)})
				g.probe.Attributes = append(g.probe.Attributes, hcl.AttributeSchema{Name: name})
			} else {
				g.fixed.Attributes = append(g.fixed.Attributes, hcl.AttributeSchema{Name: name, Required: a.Required})
			}
		}
		for _, name := range b.facts().blocks {
			header := hcl.BlockHeaderSchema{Type: name}
			if b.Blocks[name].Nesting == Map {
				header.LabelNames = []string{"key"}
			}
			g.fixed.Blocks = append(g.fixed.Blocks, header)
			g.unset[name] = b.Blocks[name].Empty()
		}
	})
	return &b.written
}

// schemaFor takes each name that could be either for a block, unless body has an argument of that name.
func (g *grammar) schemaFor(body hcl.Body) *hcl.BodySchema {
	// Clipped, so that no append here or in a body writes to what instances share.
	s := &hcl.BodySchema{Attributes: slices.Clip(g.fixed.Attributes), Blocks: slices.Clip(g.fixed.Blocks)}
	if len(g.blockAttributes) == 0 {
		return s
	}
	found, _, _ := body.PartialContent(&g.probe) // Decoding in full reports the same faults.
	for _, e := range g.blockAttributes {
		if found.Attributes[e.name] != nil {
			s.Attributes = append(s.Attributes, hcl.AttributeSchema{Name: e.name})
		} else {
			s.Blocks = append(s.Blocks, hcl.BlockHeaderSchema{Type: e.name})
		}
	}
	return s
}

// accepts returns a's type, with the fields that may be left out marked optional.
func (a *Attribute) accepts() cty.Type {
	if a.Nested == nil {
		return a.Type
	}
	fields := map[string]cty.Type{}
	var optional []string
	for name, field := range a.Nested.Attributes {
		fields[name] = field.accepts()
		if !field.Required {
			optional = append(optional, name)
		}
	}
	return a.Nested.Nesting.of(cty.ObjectWithOptionalAttrs(fields, optional))
}

// modern reports whether b uses a type that the older SDK cannot express.
func (b *Block) modern() bool {
	for _, a := range b.Attributes {
		t := a.Type
		if a.Nested != nil || t.IsObjectType() || t.IsTupleType() || t.IsMapType() && t.ElementType().IsObjectType() {
			return true
		}
	}
	for _, n := range b.Blocks {
		if n.modern() {
			return true
		}
	}
	return false
}

func blockLike(t cty.Type) bool {
	return (t.IsListType() || t.IsSetType()) && t.ElementType().IsObjectType() && !t.HasDynamicTypes()
}

// blocksOf returns the block type whose blocks make up a value of the blockLike type t.
func blocksOf(t cty.Type) *NestedBlock {
	n := &NestedBlock{Nesting: List, Block: &Block{Attributes: map[string]*Attribute{}}}
	if t.IsSetType() {
		n.Nesting = Set
	}
	for name, field := range t.ElementType().AttributeTypes() {
		n.Attributes[name] = &Attribute{Type: field, Optional: true}
	}
	return n
}
