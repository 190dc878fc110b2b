// Package guesttest writes guests' values briefly, for tests that need no provider.
package guesttest

import (
	"maps"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Value returns an object written in HCL without its braces. Later layers replace
// the attributes of earlier ones. Tuples become lists, and `unknown` is unknown.
func Value(t testing.TB, layers ...string) cty.Value {
	t.Helper()
	scope := &hcl.EvalContext{Variables: map[string]cty.Value{"unknown": cty.UnknownVal(cty.String)}}
	attributes := map[string]cty.Value{}
	for _, layer := range layers {
		expr, diags := hclsyntax.ParseExpression([]byte("{"+layer+"}"), "layer", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		v, diags := expr.Value(scope)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		maps.Copy(attributes, v.AsValueMap())
	}
	v, err := cty.Transform(cty.ObjectVal(attributes), func(_ cty.Path, v cty.Value) (cty.Value, error) {
		if !v.Type().IsTupleType() {
			return v, nil
		}
		if v.LengthInt() == 0 {
			return cty.NullVal(cty.DynamicPseudoType), nil
		}
		return convert.Convert(v, cty.List(v.Index(cty.Zero).Type()))
	})
	if err != nil {
		t.Fatal(err)
	}
	return v
}
