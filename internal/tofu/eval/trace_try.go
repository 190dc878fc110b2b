package eval

import (
	"errors"
	"maps"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// withTracingTry returns functions whose try and can keep the marks of what they looked into in vain.
// Otherwise try(vm.ipv4_addresses[1][0], "") would use a guest only while that runs.
func withTracingTry(functions map[string]function.Function) map[string]function.Function {
	try := attempting(func(v cty.Value) cty.Value { return v }, cty.NilVal)
	can := attempting(func(v cty.Value) cty.Value { return cty.True.WithSameMarks(v) }, cty.False)
	tracing := map[string]function.Function{}
	maps.Copy(tracing, functions)
	tracing["try"], tracing["core::try"] = try, try
	tracing["can"], tracing["core::can"] = can, can
	return tracing
}

// attempting returns a function that gives success of its first expression that has no fault, or else failure.
func attempting(success func(cty.Value) cty.Value, failure cty.Value) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Name: "expressions", Type: customdecode.ExpressionClosureType},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			marks := cty.ValueMarks{}
			for _, arg := range args {
				closure := customdecode.ExpressionClosureFromVal(arg)
				v, diags := closure.Value()
				switch {
				case diags.HasErrors():
					addLookedInto(marks, closure)
				case v.IsWhollyKnown():
					return success(v).WithMarks(marks), nil
				default:
					return cty.DynamicVal.WithMarks(marks, v.Marks()), nil
				}
			}
			if failure == cty.NilVal {
				return cty.NilVal, errors.New("no expression succeeded")
			}
			return failure.WithMarks(marks), nil
		},
	})
}

// addLookedInto adds the instances whose attributes an expression reads. A key that a block lacks leads to none.
func addLookedInto(marks cty.ValueMarks, closure *customdecode.ExpressionClosure) {
	root, native := closure.Expression.(hclsyntax.Node)
	if !native {
		return
	}
	_ = hclsyntax.VisitAll(root, func(n hclsyntax.Node) hcl.Diagnostics {
		for mark := range furthest(n, closure.EvalContext).Marks() {
			if _, isInstance := mark.(*Instance); isInstance {
				marks[mark] = struct{}{}
			}
		}
		return nil
	})
}

// furthest returns the last value that a traversal gets to.
func furthest(n hclsyntax.Node, ctx *hcl.EvalContext) cty.Value {
	var v cty.Value
	var steps hcl.Traversal
	var diags hcl.Diagnostics
	switch n := n.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		v, diags = n.Traversal[:1].TraverseAbs(ctx)
		steps = n.Traversal[1:]
	case *hclsyntax.RelativeTraversalExpr:
		v, diags = n.Source.Value(ctx)
		steps = n.Traversal
	default:
		return cty.DynamicVal
	}
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	for _, step := range steps {
		next, diags := step.TraversalStep(v)
		if diags.HasErrors() {
			break
		}
		v = next
	}
	return v
}
