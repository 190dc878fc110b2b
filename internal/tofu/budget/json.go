package budget

import (
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

// ParseJSON is json.Parse with meters. HCL's JSON parses each string as a template
// while it evaluates, out of our reach, so its expressions are rebuilt as native ones.
func ParseJSON(src []byte, name string) (hcl.Body, hcl.Diagnostics) {
	if scanJSON(string(src)).depth > maxSyntaxDepth {
		return nil, tooNested(hcl.Range{Filename: name, Start: hcl.InitialPos})
	}
	file, diags := json.Parse(src, name)
	if diags.HasErrors() {
		return nil, diags
	}
	return &jsonBody{file.Body}, nil
}

type jsonBody struct{ hcl.Body }

func (b *jsonBody) Content(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics) {
	content, diags := b.Body.Content(schema)
	return meterContent(content), diags
}

func (b *jsonBody) PartialContent(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Body, hcl.Diagnostics) {
	content, rest, diags := b.Body.PartialContent(schema)
	return meterContent(content), &jsonBody{rest}, diags
}

func (b *jsonBody) JustAttributes() (hcl.Attributes, hcl.Diagnostics) {
	attrs, diags := b.Body.JustAttributes()
	return meterContent(&hcl.BodyContent{Attributes: attrs}).Attributes, diags
}

// meterContent changes content in place: a JSON body makes a new one for each caller.
func meterContent(content *hcl.BodyContent) *hcl.BodyContent {
	for name, attr := range content.Attributes {
		attr.Expr = newJSONExpr(name, attr.Expr)
	}
	for _, block := range content.Blocks {
		block.Body = &jsonBody{block.Body}
	}
	return content
}

// jsonExpr is a JSON expression whose templates are metered.
type jsonExpr struct {
	hcl.Expression
	native func() hclsyntax.Expression
}

func newJSONExpr(name string, e hcl.Expression) *jsonExpr {
	return &jsonExpr{e, sync.OnceValue(func() hclsyntax.Expression {
		rebuilt := rebuild(e)
		switch rebuilt.(type) {
		case *hclsyntax.TupleConsExpr, *jsonObject:
			rebuilt = wrap(rebuilt, whole)
		}
		if name == "for_each" {
			return wrap(rebuilt, elements(blockSteps))
		}
		return rebuilt
	})}
}

func (e *jsonExpr) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if ctx == nil {
		return e.Expression.Value(nil) // Its strings are then plain text.
	}
	return e.native().Value(ctx)
}

func (e *jsonExpr) Variables() []hcl.Traversal       { return e.native().Variables() }
func (e *jsonExpr) UnwrapExpression() hcl.Expression { return e.Expression }

// ExprList and ExprMap keep the meters on the parts. They return nil for an expression of another kind.
func (e *jsonExpr) ExprList() []hcl.Expression {
	items, _ := hcl.ExprList(e.Expression)
	for i, item := range items {
		items[i] = newJSONExpr("", item)
	}
	return items
}

func (e *jsonExpr) ExprMap() []hcl.KeyValuePair {
	pairs, _ := hcl.ExprMap(e.Expression)
	for i, pair := range pairs {
		pairs[i] = hcl.KeyValuePair{Key: newJSONExpr("", pair.Key), Value: newJSONExpr("", pair.Value)}
	}
	return pairs
}

// rebuild returns the native expression that means what a JSON one does.
func rebuild(e hcl.Expression) hclsyntax.Expression {
	r := e.Range()
	if items, diags := hcl.ExprList(e); !diags.HasErrors() {
		tuple := &hclsyntax.TupleConsExpr{SrcRange: r, OpenRange: e.StartRange()}
		for _, item := range items {
			tuple.Exprs = append(tuple.Exprs, rebuild(item))
		}
		return tuple
	}
	if pairs, diags := hcl.ExprMap(e); !diags.HasErrors() {
		object := &hclsyntax.ObjectConsExpr{SrcRange: r, OpenRange: e.StartRange()}
		for _, pair := range pairs {
			item := hclsyntax.ObjectConsItem{KeyExpr: rebuild(pair.Key), ValueExpr: rebuild(pair.Value)}
			object.Items = append(object.Items, item)
		}
		return &jsonObject{object}
	}
	v, _ := e.Value(nil)
	literal := &hclsyntax.LiteralValueExpr{Val: v, SrcRange: r}
	if v.Type() != cty.String {
		return wrap(literal, surface)
	}
	// The text begins after its quote.
	r.Start.Byte++
	r.Start.Column++
	template, diags := ParseTemplate(v.AsString(), r)
	if diags.HasErrors() {
		return &evaluated{literal, cty.DynamicVal, diags}
	}
	return template
}

// jsonObject refuses a key that is given twice, as JSON's objects do and native ones do not.
type jsonObject struct{ *hclsyntax.ObjectConsExpr }

func (o *jsonObject) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := o.ObjectConsExpr.Value(ctx)
	if v.IsKnown() && !diags.HasErrors() && lengthOf(v) < int64(len(o.Items)) {
		diags = append(diags, &hcl.Diagnostic{
			Severity: hcl.DiagError, Summary: "Duplicate object attribute",
			Detail: "Two members of this object have the same name.", Subject: &o.SrcRange,
		})
	}
	return v, diags
}

// Syntax returns an expression in the native syntax, even if it was written in JSON. It is nil for any other.
func Syntax(e hcl.Expression) hclsyntax.Node {
	if j, ok := e.(*jsonExpr); ok {
		return j.native()
	}
	node, _ := e.(hclsyntax.Node)
	return node
}
