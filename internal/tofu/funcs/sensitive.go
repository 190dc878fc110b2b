package funcs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/tofu/budget"
)

type mark string

// Sensitive is the cty mark of a value that must never be shown.
const Sensitive mark = "sensitive"

var errWithheld = errors.New("the reason is not shown, since it could quote a sensitive argument")

// withSafeErrors returns f with errors that are fit for a log. Libraries quote what
// they cannot parse, so no reason is given once any argument is sensitive.
func withSafeErrors(f function.Function) function.Function {
	ps, rest := f.Params(), f.VarParam()
	for i, p := range ps {
		ps[i] = raw(p.Name, p.Type)
	}
	if rest != nil {
		*rest = raw(rest.Name, rest.Type)
	}
	return defineDynamic(ps, rest, func(args []cty.Value) (cty.Value, error) {
		v, err := f.Call(args)
		if err != nil {
			return cty.NilVal, fitForLog(err, args)
		}
		return v, nil
	})
}

func fitForLog(err error, args []cty.Value) error {
	if errors.Is(err, budget.ErrExceeded) {
		return err
	}
	if slices.ContainsFunc(args, func(v cty.Value) bool { return v.HasMarkDeep(Sensitive) }) {
		arg, ok := errors.AsType[function.ArgError](err)
		switch {
		case !ok:
			return errWithheld
		case arg.Index < len(args) && args[arg.Index].IsNull():
			return function.NewArgErrorf(arg.Index, "argument must not be null")
		}
		return function.NewArgError(arg.Index, errWithheld)
	}
	if p, ok := errors.AsType[function.PanicError](err); ok {
		return fmt.Errorf("it has no result for these arguments (%v)", p.Value)
	}
	return err
}

func markSensitive(args []cty.Value) (cty.Value, error) { return args[0].Mark(Sensitive), nil }

// unmarkSensitive leaves the marks of nested values in place.
func unmarkSensitive(args []cty.Value) (cty.Value, error) {
	v, marks := args[0].Unmark()
	delete(marks, Sensitive)
	return v.WithMarks(marks), nil
}

func isSensitive(args []cty.Value) (cty.Value, error) {
	if !args[0].IsKnown() {
		return cty.UnknownVal(cty.Bool), nil
	}
	return cty.BoolVal(args[0].HasMark(Sensitive)), nil
}
