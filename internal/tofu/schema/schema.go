// Package schema describes what a provider accepts and returns, and decodes
// configuration by that description. It knows nothing of the wire. A schema is
// never changed once made, and is safe for concurrent use.
package schema

import (
	"maps"
	"slices"
	"sync"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/tofu/addr"
)

// Provider is the schema of a provider's own block and of its resource types.
type Provider struct {
	Config    *Block
	Functions map[string]*Function // those that it has whatever its settings
	types     map[addr.Mode]map[string]func() *Resource
}

// NewProvider returns a schema with no resource types yet.
func NewProvider(config *Block) *Provider {
	return &Provider{Config: config, types: map[addr.Mode]map[string]func() *Resource{}}
}

// Define adds a resource type, while p is still being made. A run uses few of a
// provider's types, so load is called on first use, and only once.
func (p *Provider) Define(mode addr.Mode, typ string, load func() *Resource) {
	if p.types[mode] == nil {
		p.types[mode] = map[string]func() *Resource{}
	}
	p.types[mode][typ] = sync.OnceValue(load)
}

// Resource returns the schema of a type, or nil if the provider has none of that name.
func (p *Provider) Resource(mode addr.Mode, typ string) *Resource {
	if load := p.types[mode][typ]; load != nil {
		return load()
	}
	return nil
}

// Types returns the names of the provider's types, sorted.
func (p *Provider) Types(mode addr.Mode) []string { return slices.Sorted(maps.Keys(p.types[mode])) }

// Function is the signature of one of a provider's functions.
type Function struct {
	Params []function.Parameter
	Rest   *function.Parameter // may be nil
	Result cty.Type
}

// Resource is the schema of one resource type or data source.
type Resource struct {
	Version int64
	Block   *Block
}

// Block is the shape of one object.
type Block struct {
	Attributes  map[string]*Attribute
	Blocks      map[string]*NestedBlock
	Description string
	Deprecated  bool

	once, grammarOnce sync.Once
	derived           derived
	written           grammar
}

// Attribute is one named value of an object.
type Attribute struct {
	Type        cty.Type     // always set; with Nested, it is Nested.Type()
	Nested      *NestedBlock // set if the attribute's fields have flags of their own
	Description string

	Required, Optional, Computed     bool
	Sensitive, WriteOnly, Deprecated bool
}

// Nesting says how many objects a nested block or nested type holds, and how.
type Nesting string

// The kinds of nesting.
const (
	Single Nesting = "single" // one object, or null
	Group  Nesting = "group"  // one object, never null
	List   Nesting = "list"
	Set    Nesting = "set"
	Map    Nesting = "map"
)

// NestedBlock is a block type inside another block, or an attribute's nested type.
type NestedBlock struct {
	*Block
	Nesting            Nesting
	MinItems, MaxItems int // zero is no bound
}

// Many reports whether n holds a collection of objects rather than one.
func (n *NestedBlock) Many() bool { return n.Nesting != Single && n.Nesting != Group }

// Type returns the type of the value that holds n's objects.
func (n *NestedBlock) Type() cty.Type { return n.Nesting.of(n.Block.Type()) }

func (n Nesting) of(element cty.Type) cty.Type {
	switch n {
	case List:
		return cty.List(element)
	case Set:
		return cty.Set(element)
	case Map:
		return cty.Map(element)
	}
	return element
}

// hasDynamicTypes reports whether the objects of block type n may differ in type, and so
// are held in a tuple or an object.
func (n *NestedBlock) hasDynamicTypes() bool {
	return (n.Nesting == List || n.Nesting == Map) && n.Block.Type().HasDynamicTypes()
}

// Empty returns the value of block type n where no such block is written.
func (n *NestedBlock) Empty() cty.Value {
	switch {
	case n.Nesting == Single:
		return cty.NullVal(n.Block.Type())
	case n.Nesting == Group:
		return n.Block.Empty()
	case n.Nesting == Set:
		return cty.SetValEmpty(n.Block.Type())
	case n.Nesting == List && n.hasDynamicTypes():
		return cty.EmptyTupleVal
	case n.Nesting == List:
		return cty.ListValEmpty(n.Block.Type())
	case n.hasDynamicTypes():
		return cty.EmptyObjectVal
	}
	return cty.MapValEmpty(n.Block.Type())
}

// Type returns the object type of b's values.
func (b *Block) Type() cty.Type { return b.facts().typ }

// Empty returns the value of a block in which nothing is written.
func (b *Block) Empty() cty.Value { return b.facts().empty }

// derived is what follows from a block, worked out once because every instance needs it.
type derived struct {
	typ                  cty.Type
	empty                cty.Value
	attributes, blocks   []string // names, sorted
	sensitive, writeOnly bool     // some attribute is, at any depth
}

func (b *Block) facts() *derived {
	b.once.Do(func() {
		d := &b.derived
		d.attributes, d.blocks = slices.Sorted(maps.Keys(b.Attributes)), slices.Sorted(maps.Keys(b.Blocks))
		types, empty := map[string]cty.Type{}, map[string]cty.Value{}
		for name, a := range b.Attributes {
			types[name], empty[name] = a.Type, cty.NullVal(a.Type)
			d.sensitive, d.writeOnly = d.sensitive || a.Sensitive, d.writeOnly || a.WriteOnly
			if a.Nested != nil {
				d.inherit(a.Nested.facts())
			}
		}
		for name, n := range b.Blocks {
			types[name], empty[name] = n.Type(), n.Empty()
			if n.hasDynamicTypes() {
				types[name] = cty.DynamicPseudoType
			}
			d.inherit(n.facts())
		}
		d.typ, d.empty = cty.Object(types), cty.ObjectVal(empty)
	})
	return &b.derived
}

func (d *derived) inherit(inner *derived) {
	d.sensitive, d.writeOnly = d.sensitive || inner.sensitive, d.writeOnly || inner.writeOnly
}
