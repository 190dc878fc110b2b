package funcs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// try evaluates each expression once. HCL's own does so twice, which doubles
// the cost at each level of nesting.
func try() function.Function {
	expressions := param("expressions", customdecode.ExpressionClosureType)
	return defineDynamic(nil, &expressions, func(args []cty.Value) (cty.Value, error) {
		if len(args) == 0 {
			return cty.NilVal, errors.New("at least one expression is required")
		}
		var reasons []string
		for _, arg := range args {
			v, diags := customdecode.ExpressionClosureFromVal(arg).Value()
			switch {
			case diags.HasErrors():
				reasons = append(reasons, strings.TrimSuffix(diags[0].Summary+": "+diags[0].Detail, "."))
			case v.IsWhollyKnown():
				return v, nil
			default:
				// It may still fail once it is known, so not even its type is sure.
				return cty.DynamicVal, nil
			}
		}
		return cty.NilVal, fmt.Errorf("no expression succeeded:\n- %s", strings.Join(reasons, "\n- "))
	})
}
