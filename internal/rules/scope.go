package rules

import (
	"cmp"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/funcs"
	"fleet.vms/internal/tofu/plan"
)

// anyChange has every name that a condition may use, with its type.
var anyChange = map[string]cty.Value{
	"name":       cty.UnknownVal(cty.String),
	"address":    cty.UnknownVal(cty.String),
	"type":       cty.UnknownVal(cty.String),
	"action":     cty.UnknownVal(cty.String),
	"impact":     cty.UnknownVal(cty.String),
	"guest":      cty.UnknownVal(cty.Bool),
	"takes_down": cty.UnknownVal(cty.Bool),
	"before":     cty.DynamicVal,
	"after":      cty.DynamicVal,
}

// vocabulary has the values of the names that take only a few.
var vocabulary = map[string][]string{"action": report.Actions, "impact": review.ImpactNames()}

// scopeOf returns what a condition sees of an item, which the plan shows as line.
func scopeOf(it *review.Item, line report.Change, name string) *hcl.EvalContext {
	before := orNull(it.Before)
	if before.IsNull() && (it.Action == plan.Forget || it.Action == plan.Delete) { // It was not read, or is gone.
		before = orNull(it.Stored)
	}
	variables := map[string]cty.Value{
		"name":       cty.StringVal(cmp.Or(strings.ToLower(name), it.Addr.String())),
		"address":    cty.StringVal(it.Addr.String()),
		"type":       cty.StringVal(it.Addr.Resource.Type),
		"action":     cty.StringVal(line.Action),
		"impact":     cty.StringVal(string(line.Impact)),
		"guest":      cty.BoolVal(it.Guest),
		"takes_down": cty.BoolVal(it.TakesDown()),
		"before":     before,
		"after":      orNull(it.After),
	}
	return &hcl.EvalContext{Variables: variables, Functions: functions()}
}

func orNull(value cty.Value) cty.Value {
	if value == cty.NilVal {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return value
}

var functions = sync.OnceValue(func() map[string]function.Function {
	table := funcs.Pure()
	// A plan's values carry no marks, so these would only mislead.
	for _, name := range []string{"sensitive", "nonsensitive", "issensitive", "ephemeralasnull"} {
		delete(table, name)
		delete(table, "core::"+name)
	}
	table["known"] = known
	return table
})

// known is the guard for a value that only the apply knows. To try and can, that is no error.
var known = function.New(&function.Spec{
	Params: []function.Parameter{
		{Name: "value", Type: cty.DynamicPseudoType, AllowNull: true, AllowUnknown: true, AllowDynamicType: true},
	},
	Type: function.StaticReturnType(cty.Bool),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		return cty.BoolVal(args[0].IsWhollyKnown()), nil
	},
})
