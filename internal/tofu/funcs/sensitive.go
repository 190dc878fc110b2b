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

// The cty marks.
const (
	Sensitive mark = "sensitive" // the value must never be shown
	Ephemeral mark = "ephemeral" // nor may it outlast the plan or the apply that it was made for
)

func isSecret(v cty.Value) bool { return v.HasMarkDeep(Sensitive) || v.HasMarkDeep(Ephemeral) }

var errWithheld = errors.New("the reason is not shown, since it could quote a sensitive argument")

// WithSafeErrors returns f with errors that are fit for a log. Libraries quote what
// they cannot parse, so no reason is given once any argument is sensitive.
func WithSafeErrors(f function.Function) function.Function {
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
	if slices.ContainsFunc(args, isSecret) {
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

// ephemeralAsNull leaves an unknown value unknown, as OpenTofu does, but no longer ephemeral.
func ephemeralAsNull(args []cty.Value) (cty.Value, error) {
	return cty.Transform(args[0], func(_ cty.Path, v cty.Value) (cty.Value, error) {
		if !v.HasMark(Ephemeral) {
			return v, nil
		}
		bare, marks := v.Unmark()
		delete(marks, Ephemeral)
		if bare.IsKnown() {
			return cty.NullVal(v.Type()).WithMarks(marks), nil
		}
		return cty.UnknownVal(v.Type()).WithMarks(marks), nil
	})
}
