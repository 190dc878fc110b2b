package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/budget"
)

// uses is what a piece of syntax mentions. It is found without a schema, so
// that a configuration is checked before any provider starts.
type uses struct {
	at            hcl.Range
	traversals    []hcl.Traversal
	providerCalls []*hclsyntax.FunctionCallExpr
	optional      []hcl.Range // where a reference may fail and the expression still succeed
}

// add takes in what other mentions, except the iterators of dynamic blocks.
func (u *uses) add(other uses, iterators ...string) {
	if u.at.Filename == "" {
		u.at = other.at
	}
	for _, tr := range other.traversals {
		if !slices.Contains(iterators, tr.RootName()) {
			u.traversals = append(u.traversals, tr)
		}
	}
	u.optional = append(u.optional, other.optional...)
	u.providerCalls = append(u.providerCalls, other.providerCalls...)
}

func usesOfExpr(e hcl.Expression) uses {
	u := uses{at: e.Range(), traversals: e.Variables()}
	if _, native := e.(hclsyntax.Node); !native { // In JSON, the ranges within a string are not exact.
		u.optional = []hcl.Range{e.Range()}
	}
	node := budget.Syntax(e)
	if node == nil {
		return u
	}
	_ = hclsyntax.VisitAll(node, func(n hclsyntax.Node) hcl.Diagnostics {
		switch n := n.(type) {
		case *hclsyntax.ConditionalExpr:
			u.optional = append(u.optional, n.Range())
		case *hclsyntax.FunctionCallExpr:
			if name := strings.TrimPrefix(n.Name, "core::"); name == "try" || name == "can" {
				u.optional = append(u.optional, n.Range())
			} else if strings.HasPrefix(name, "provider::") {
				u.providerCalls = append(u.providerCalls, n)
			}
		}
		return nil
	})
	return u
}

// usesOfBody returns what a body mentions, by argument or nested block type.
func usesOfBody(body hcl.Body) map[string]uses {
	out := map[string]uses{}
	put := func(name string, more uses) {
		u := out[name]
		u.add(more)
		out[name] = u
	}
	switch body := body.(type) {
	case *layered:
		out = usesOfBody(body.base)
		maps.Copy(out, usesOfBody(body.over))
	case *hclsyntax.Body:
		for name, attr := range body.Attributes {
			put(name, usesOfExpr(attr.Expr))
		}
		for _, block := range body.Blocks {
			put(producedType(block.Type, block.Labels), usesOfBlock(block))
		}
	default: // JSON, where a nested block looks like an argument
		attrs, _ := body.JustAttributes()
		for name, attr := range attrs {
			if name != "dynamic" {
				put(name, usesOfJSON(attr.Expr))
				continue
			}
			for label, block := range members(attr.Expr) {
				put(label, usesOfJSON(block, iteratorOfJSON(label, block)))
			}
		}
	}
	return out
}

func usesOfBlock(block *hclsyntax.Block) uses {
	iterator := ""
	if block.Type == "dynamic" {
		iterator = producedType(block.Type, block.Labels)
		if attr := block.Body.Attributes["iterator"]; attr != nil {
			iterator = hcl.ExprAsKeyword(attr.Expr)
		}
	}
	u := uses{at: block.DefRange()}
	inner := usesOfBody(block.Body)
	for _, name := range Names(inner) {
		if name == "for_each" {
			u.add(inner[name])
		} else {
			u.add(inner[name], iterator)
		}
	}
	return u
}

func usesOfJSON(e hcl.Expression, iterators ...string) uses {
	var u uses
	u.add(usesOfExpr(e), append(iterators, iteratorsInJSON(e)...)...)
	return u
}

func iteratorsInJSON(e hcl.Expression) []string {
	var names []string
	for key, value := range members(e) {
		if key == "dynamic" {
			for label, block := range members(value) {
				names = append(names, iteratorOfJSON(label, block))
			}
		}
		names = append(names, iteratorsInJSON(value)...)
	}
	return names
}

func iteratorOfJSON(label string, block hcl.Expression) string {
	for key, value := range members(block) {
		if key == "iterator" {
			return hcl.ExprAsKeyword(value)
		}
	}
	return label
}

// members yields the members of a JSON object, or of each object in an array.
func members(e hcl.Expression) func(func(string, hcl.Expression) bool) {
	return func(yield func(string, hcl.Expression) bool) {
		objects, diags := hcl.ExprList(e)
		if diags.HasErrors() {
			objects = []hcl.Expression{e}
		}
		for _, object := range objects {
			pairs, _ := hcl.ExprMap(object)
			for _, pair := range pairs {
				if key, _ := pair.Key.Value(nil); key.Type() == cty.String && !yield(key.AsString(), pair.Value) {
					return
				}
			}
		}
	}
}
