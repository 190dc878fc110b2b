package eval

import (
	"errors"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/funcs"
)

// Callable is a provider's function. An error of Call that is a fault.Fault is not the function's verdict, but
// the want of one.
type Callable struct {
	Params []function.Parameter
	Rest   *function.Parameter
	Result cty.Type
	Call   func(args []cty.Value) (cty.Value, error)
}

// Resolver finds a provider's function, given a way to the provider instance that the call means.
// It returns nil, and no error, if the function's results can't be known yet.
type Resolver func(f *config.Function, instance func() (*Provider, error)) (*Callable, error)

// UnknownFunction takes any arguments, and its result is unknown.
var UnknownFunction = function.New(&function.Spec{
	VarParam: &function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true},
	Type:     function.StaticReturnType(cty.DynamicPseudoType),
	Impl:     func([]cty.Value, cty.Type) (cty.Value, error) { return cty.DynamicVal, nil },
})

// function finds what a reference calls. That is done before the call, so that try can't swallow its failure.
func (s *Scope) function(ref config.Ref, from *cell) (function.Function, error) {
	f := s.Module.Functions[ref.Root]
	if f == nil { // It is called by the provisioner of a removed block further out.
		return s.parent.function(ref, from)
	}
	found, err := remember(s, f, from, func(c *cell) (function.Function, error) {
		if s.Resolve == nil {
			return UnknownFunction, nil
		}
		callable, err := s.Resolve(f, func() (*Provider, error) { return s.bound(f.Binding, repetition{}, c) })
		if callable == nil {
			return UnknownFunction, err
		}
		return funcs.WithSafeErrors(s.define(callable)), nil
	})
	if err == nil || errors.As(err, &Unavailable{}) {
		return found, err
	}
	faults := fault.All(err)
	for i, f := range faults {
		if f.File == "" {
			placed := *f
			faults[i] = placed.In(fault.At(ref.Range))
		}
	}
	return found, faults.Err()
}

func (s *Scope) define(c *Callable) function.Function {
	return function.New(&function.Spec{
		Params: c.Params, VarParam: c.Rest, Type: function.StaticReturnType(c.Result),
		Impl: func(args []cty.Value, result cty.Type) (cty.Value, error) {
			for n, arg := range args {
				param := c.Rest
				if n < len(c.Params) {
					param = &c.Params[n]
				}
				if !param.AllowUnknown && !arg.IsWhollyKnown() {
					return cty.UnknownVal(result), nil
				}
			}
			v, err := c.Call(args)
			// Like a failed read, a call that got no answer is unknown. Validate tells of it.
			if _, lost := errors.AsType[*fault.Fault](err); lost {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.lostCalls.Add(err)
				return cty.UnknownVal(result), nil
			}
			return v, err
		},
	})
}
