package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
)

// decoder turns the blocks of one module into its fields, gathering every fault on the way.
type decoder struct {
	module   *Module
	faults   fault.List
	required *hcl.Block // the module's required_providers
}

// schemaOf builds a schema. An argument that ends in ! is required; a block is
// its type followed by the names of its labels.
func schemaOf(attrs []string, blocks ...string) *hcl.BodySchema {
	schema := &hcl.BodySchema{}
	for _, a := range attrs {
		name, required := strings.CutSuffix(a, "!")
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: name, Required: required})
	}
	for _, b := range blocks {
		words := strings.Fields(b)
		schema.Blocks = append(schema.Blocks, hcl.BlockHeaderSchema{Type: words[0], LabelNames: words[1:]})
	}
	return schema
}

func (d *decoder) note(diags hcl.Diagnostics) { d.faults.Add(fault.FromHCL(diags)) }

func (d *decoder) fail(r hcl.Range, summary, format string, args ...any) {
	d.faults.Add(fault.Config(r, summary, format, args...))
}

func (d *decoder) content(body hcl.Body, schema *hcl.BodySchema) *hcl.BodyContent {
	content, diags := body.Content(schema)
	d.note(diags)
	return content
}

// split returns what schema names, and the rest as a body for a provider.
func (d *decoder) split(body hcl.Body, schema *hcl.BodySchema) (*hcl.BodyContent, *Body) {
	content, rest, diags := body.PartialContent(schema)
	d.note(diags)
	rest, mentions := d.unescape(rest, schema)
	out := &Body{Body: rest, ByName: map[string][]Ref{}, Ranges: map[string]hcl.Range{}}
	for _, name := range Names(mentions) {
		out.ByName[name], out.Ranges[name] = d.refs(mentions[name]), mentions[name].at
		out.Refs = append(out.Refs, out.ByName[name]...)
	}
	return content, out
}

func (d *decoder) node(r hcl.Range, name string) Node {
	return Node{Module: d.module, Range: r, label: d.module.Path.Join(name)}
}

// expr returns nil for an argument that is not set.
func (d *decoder) expr(attr *hcl.Attribute) *Expr {
	if attr == nil {
		return nil
	}
	return d.wrap(attr.Expr)
}

func (d *decoder) wrap(e hcl.Expression) *Expr {
	return &Expr{Expression: e, Refs: d.refs(usesOfExpr(e))}
}

// constant returns the argument's value, or cty.NilVal if it is not set or not a constant of that type.
func (d *decoder) constant(attr *hcl.Attribute, want cty.Type) cty.Value {
	if attr == nil {
		return cty.NilVal
	}
	v, diags := attr.Expr.Value(nil)
	if !diags.HasErrors() {
		if v, err := convert.Convert(v, want); err == nil && !v.IsNull() {
			return v
		}
	}
	d.fail(attr.Range, "Invalid "+attr.Name,
		"It must be a %s written out, with no reference or function.", want.FriendlyName())
	return cty.NilVal
}

func (d *decoder) text(attr *hcl.Attribute) string {
	if v := d.constant(attr, cty.String); v != cty.NilVal {
		return v.AsString()
	}
	return ""
}

// description is never shown, but OpenTofu takes only a constant.
func (d *decoder) description(attr *hcl.Attribute) {
	if attr != nil {
		_, diags := attr.Expr.Value(nil)
		d.note(diags)
	}
}

func (d *decoder) flag(attr *hcl.Attribute, otherwise bool) bool {
	if v := d.constant(attr, cty.Bool); v != cty.NilVal {
		return v.True()
	}
	return otherwise
}

func (d *decoder) list(attr *hcl.Attribute) []hcl.Expression {
	if attr == nil {
		return nil
	}
	items, diags := hcl.ExprList(attr.Expr)
	d.note(diags)
	return items
}

// unquoted reads a reference that old configurations wrote inside quotes.
func unquoted(e hcl.Expression) hcl.Expression {
	if v, diags := e.Value(nil); !diags.HasErrors() && v.Type() == cty.String && v.IsKnown() && !v.IsNull() {
		if inner, diags := ParseExpr(v.AsString(), e.Range()); !diags.HasErrors() {
			return inner
		}
	}
	return e
}

func (d *decoder) dependsOn(attr *hcl.Attribute) []Ref {
	var u uses
	for _, item := range d.list(attr) {
		tr, diags := hcl.AbsTraversalForExpr(unquoted(item))
		d.note(diags)
		if !diags.HasErrors() {
			u.traversals = append(u.traversals, tr)
		}
	}
	refs := d.refs(u)
	for i, ref := range refs {
		if ref.Kind == RefResource && len(ref.Path) > 0 {
			d.fail(ref.Range, "Invalid depends_on",
				"It takes a whole resource, as in %s, and no attribute.", ref.Resource)
		}
		refs[i].Attr = ""
	}
	return refs
}

var conditionSchema = schemaOf([]string{"condition!", "error_message!"})

func (d *decoder) conditions(blocks hcl.Blocks, blockType string) []Condition {
	var out []Condition
	for _, b := range blocks.OfType(blockType) {
		attrs := d.content(b.Body, conditionSchema).Attributes
		c := Condition{Test: d.expr(attrs["condition"]), Message: d.expr(attrs["error_message"])}
		if c.Test != nil && len(c.Test.Variables()) == 0 && blockType != "validation" {
			d.fail(c.Test.Range(), "Invalid condition", "It refers to nothing, so it checks nothing.")
		}
		out = append(out, c)
	}
	return out
}

// lifecycle returns the content of the one lifecycle block, which is empty if there is none.
func (d *decoder) lifecycle(blocks hcl.Blocks, schema *hcl.BodySchema) *hcl.BodyContent {
	found := blocks.OfType("lifecycle")
	if len(found) == 0 {
		return &hcl.BodyContent{}
	}
	if len(found) > 1 {
		d.fail(found[1].DefRange, "Duplicate lifecycle block",
			"Merge it into the one at %s.", fault.At(found[0].DefRange))
	}
	return d.content(found[0].Body, schema)
}

func (d *decoder) repeat(at hcl.Range, attrs, lifecycle hcl.Attributes) Repeat {
	r := Repeat{
		Count: d.expr(attrs["count"]), ForEach: d.expr(attrs["for_each"]), Enabled: d.expr(lifecycle["enabled"]),
	}
	if len(r.exprs()) > 1 {
		d.fail(at, "Conflicting arguments", "A block can have only one of count, for_each and enabled.")
	}
	return r
}

func (r Repeat) exprs() []*Expr {
	return slices.DeleteFunc([]*Expr{r.Count, r.ForEach, r.Enabled}, func(e *Expr) bool { return e == nil })
}

// declare adds a thing to its module unless the name is taken.
func declare[K comparable, V interface{ node() *Node }](d *decoder, into map[K]V, key K, v V) {
	if first, taken := into[key]; taken {
		d.fail(v.node().Range, "Duplicate declaration",
			"%s is already declared at %s.", v.node().label, fault.At(first.node().Range))
		return
	}
	into[key] = v
}

func (n *Node) node() *Node { return n }
