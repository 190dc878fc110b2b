package budget

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// blockSteps is what one dynamic block costs, in steps.
const blockSteps = 50

// instrumenter puts meters into a syntax tree, in place.
type instrumenter struct {
	depth  int
	pieces int64 // of syntax so far
	// open counts those among them whose value can be larger than their text: references, calls and loops.
	open  int
	diags hcl.Diagnostics
}

func (in *instrumenter) body(b *hclsyntax.Body) {
	for name, attr := range b.Attributes {
		attr.Expr = in.attribute(name, attr.Expr)
	}
	for _, block := range b.Blocks {
		in.body(block.Body)
	}
}

func (in *instrumenter) attribute(name string, e hclsyntax.Expression) hclsyntax.Expression {
	e = in.expr(e, true)
	if name == "for_each" {
		return wrap(e, elements(blockSteps))
	}
	return e
}

// expr returns e with its meters. It is outermost unless it is written directly
// into a tuple, an object or a loop's result, which is then counted as a whole.
func (in *instrumenter) expr(e hclsyntax.Expression, outermost bool) hclsyntax.Expression {
	if e == nil {
		return nil
	}
	in.pieces++
	in.depth++
	defer func() { in.depth-- }()
	if in.depth > maxSyntaxDepth {
		in.diags = tooNested(e.StartRange())
		return e
	}
	open := in.open
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.Number {
			if f := checkSize(e.Val, e.Range()); f != nil {
				in.diags = diagnostics(f, e.Range())
			}
		}
	case *hclsyntax.ScopeTraversalExpr, *hclsyntax.AnonSymbolExpr:
		in.open++
	case *hclsyntax.ParenthesesExpr:
		e.Expression = in.expr(e.Expression, outermost)
	case *hclsyntax.TemplateWrapExpr:
		e.Wrapped = in.expr(e.Wrapped, outermost)
	case *hclsyntax.RelativeTraversalExpr:
		e.Source = in.expr(e.Source, true)
	case *hclsyntax.IndexExpr:
		e.Collection, e.Key = in.expr(e.Collection, true), in.expr(e.Key, true)
	case *hclsyntax.UnaryOpExpr:
		e.Val = in.expr(e.Val, true)
	case *hclsyntax.ConditionalExpr:
		e.Condition = in.expr(e.Condition, true)
		e.TrueResult, e.FalseResult = in.operand(e.TrueResult, surface), in.operand(e.FalseResult, surface)
	case *hclsyntax.BinaryOpExpr:
		return in.operation(e)
	case *hclsyntax.TemplateExpr:
		for i, part := range e.Parts {
			e.Parts[i] = in.expr(part, true)
		}
		return in.assembled(e, template, len(e.Parts) > 1)
	case *hclsyntax.TemplateJoinExpr:
		e.Tuple = in.expr(e.Tuple, true)
	case *hclsyntax.SplatExpr:
		source := in.expr(e.Source, true)
		before := in.pieces
		e.Each = in.expr(e.Each, true)
		e.Source = wrap(source, elements(1+in.pieces-before))
	case *hclsyntax.ForExpr:
		in.open++
		e.CollExpr = in.expr(e.CollExpr, true)
		before := in.pieces
		e.KeyExpr = in.expr(e.KeyExpr, true)
		e.ValExpr = in.expr(e.ValExpr, false)
		e.CondExpr = in.expr(e.CondExpr, true)
		return wrap(e, loop(2+in.pieces-before, outermost))
	case *hclsyntax.FunctionCallExpr:
		return in.call(e)
	case *hclsyntax.ObjectConsKeyExpr:
		if _, bare := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); !bare {
			e.Wrapped = in.expr(e.Wrapped, true)
		}
	case *hclsyntax.TupleConsExpr:
		for i, item := range e.Exprs {
			e.Exprs[i] = in.expr(item, false)
		}
		return in.assembled(e, whole, outermost && in.open > open)
	case *hclsyntax.ObjectConsExpr:
		for i, item := range e.Items {
			e.Items[i].KeyExpr, e.Items[i].ValueExpr = in.expr(item.KeyExpr, true), in.expr(item.ValueExpr, false)
		}
		return in.assembled(e, whole, outermost && in.open > open)
	}
	return e
}

func (in *instrumenter) assembled(e hclsyntax.Expression, r rule, counted bool) hclsyntax.Expression {
	if counted {
		return wrap(e, r)
	}
	return e
}

// operand returns e with its meters, and with its value counted by r unless it is written out.
func (in *instrumenter) operand(e hclsyntax.Expression, r rule) hclsyntax.Expression {
	open := in.open
	e = in.expr(e, true)
	if in.open > open {
		return wrap(e, r)
	}
	return e
}

func (in *instrumenter) operation(e *hclsyntax.BinaryOpExpr) hclsyntax.Expression {
	if e.Op == hclsyntax.OpEqual || e.Op == hclsyntax.OpNotEqual {
		e.LHS, e.RHS = in.operand(e.LHS, whole), in.operand(e.RHS, whole)
		return e
	}
	e.LHS, e.RHS = in.expr(e.LHS, true), in.expr(e.RHS, true)
	if e.Op.Type == cty.Number {
		return wrap(e, surface)
	}
	return e
}

func (in *instrumenter) call(e *hclsyntax.FunctionCallExpr) hclsyntax.Expression {
	in.open++
	for i, arg := range e.Args {
		e.Args[i] = in.expr(arg, true)
	}
	// These two evaluate their arguments themselves, and only as far as they need to.
	if name := strings.TrimPrefix(e.Name, "core::"); name == "try" || name == "can" {
		return wrap(e, surface)
	}
	return wrap(e, call)
}
