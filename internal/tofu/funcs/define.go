package funcs

import (
	"errors"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/tofu/budget"
)

type params = []function.Parameter

// param takes a known, non-null value. cty takes its marks off and puts them on the result.
func param(name string, t cty.Type) function.Parameter {
	return function.Parameter{Name: name, Type: t}
}

// raw takes a value as it comes: null, unknown and marked too.
func raw(name string, t cty.Type) function.Parameter {
	return function.Parameter{
		Name: name, Type: t, AllowNull: true, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true,
	}
}

func texts(names ...string) params {
	ps := make(params, len(names))
	for i, name := range names {
		ps[i] = param(name, cty.String)
	}
	return ps
}

// notNull lets a comparison with null be decided before the result is known.
func notNull(b *cty.RefinementBuilder) *cty.RefinementBuilder { return b.NotNull() }

// define returns a function whose result has a fixed type and is never null.
func define(result cty.Type, ps params, body func(args []cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params:       ps,
		Type:         function.StaticReturnType(result),
		RefineResult: notNull,
		Impl:         func(args []cty.Value, _ cty.Type) (cty.Value, error) { return body(args) },
	})
}

// defineDynamic returns a function that leaves the type of its result to body.
func defineDynamic(
	ps params, rest *function.Parameter, body func(args []cty.Value) (cty.Value, error),
) function.Function {
	return function.New(&function.Spec{
		Params:   ps,
		VarParam: rest,
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl:     func(args []cty.Value, _ cty.Type) (cty.Value, error) { return body(args) },
	})
}

// transform returns a function from one string to another.
func transform(name string, body func(string) (string, error)) function.Function {
	return define(cty.String, texts(name), func(args []cty.Value) (cty.Value, error) {
		s, err := body(args[0].AsString())
		if err != nil {
			return cty.NilVal, argError(0, err)
		}
		return cty.StringVal(s), nil
	})
}

// argError blames err on an argument, unless it is the budget's: cty's wrapper would hide that.
func argError(i int, err error) error {
	if errors.Is(err, budget.ErrExceeded) {
		return err
	}
	return function.NewArgError(i, err)
}

// transformAlways is transform for a body that cannot fail.
func transformAlways(name string, body func(string) string) function.Function {
	return transform(name, func(s string) (string, error) { return body(s), nil })
}
