package funcs

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

func conversionFunctions() table {
	value := params{raw("value", cty.DynamicPseudoType)}
	return table{
		"tobool":          to(cty.Bool),
		"tolist":          to(cty.List(cty.DynamicPseudoType)),
		"tomap":           to(cty.Map(cty.DynamicPseudoType)),
		"tonumber":        to(cty.Number),
		"toset":           to(cty.Set(cty.DynamicPseudoType)),
		"tostring":        to(cty.String),
		"sensitive":       defineDynamic(value, nil, markSensitive),
		"nonsensitive":    defineDynamic(value, nil, unmarkSensitive),
		"issensitive":     defineDynamic(value, nil, isSensitive),
		"ephemeralasnull": defineDynamic(value, nil, ephemeralAsNull),
	}
}

// to differs from cty's own conversion in that a mark stays on the element that has it.
func to(want cty.Type) function.Function {
	return defineDynamic(params{raw("v", cty.DynamicPseudoType)}, nil, func(args []cty.Value) (cty.Value, error) {
		v, err := convert.Convert(args[0], want)
		if err == nil && !args[0].IsKnown() {
			return cty.UnknownVal(want).WithSameMarks(args[0]), nil
		}
		if err == nil {
			return v, nil
		}
		given, _ := args[0].Unmark()
		if given.Type() == cty.String && given.IsKnown() && !given.IsNull() {
			return cty.NilVal, function.NewArgErrorf(0, "cannot convert %q to %s", given.AsString(),
				want.FriendlyNameForConstraint())
		}
		return cty.NilVal, function.NewArgErrorf(0, "cannot convert %s to %s: %s", given.Type().FriendlyName(),
			want.FriendlyNameForConstraint(), err)
	})
}
