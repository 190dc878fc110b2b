// Package eval computes a configuration's values lazily: each one once, only when
// something asks for it, and within a budget. It records what each value used, so the
// dependencies of an instance are exact. All of it is safe for concurrent use.
//
// It knows no provider and no state; a World answers for every resource.
package eval

import (
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/config"
)

// World returns the value of a resource instance. It is asked once for each.
type World func(*Instance) (cty.Value, error)

// Unavailable is the error of a World that cannot know a value, through no
// fault of the configuration. The value becomes unknown, which try can't swallow.
type Unavailable struct{ Err error }

func (u Unavailable) Error() string { return u.Err.Error() }
func (u Unavailable) Unwrap() error { return u.Err }

// Unknown is the World in which no resource is known.
func Unknown(*Instance) (cty.Value, error) { return cty.DynamicVal, nil }

// Program is a configuration with all that it takes from outside.
type Program struct {
	Config    *config.Config
	Inputs    map[string]cty.Value                          // the root variables, converted but unmarked
	Place     func(name string, keys ...string) fault.Place // where an input was written
	Workspace string
}

// Options says how a Program is evaluated.
type Options struct {
	World     World
	Functions map[string]function.Function
	Resolve   Resolver       // if nil, no provider's function has a known result
	Applying  bool           // what terraform.applying is
	Budget    *budget.Budget // nil for a new one
	// Passive only reads values off a World that does no work: it follows no
	// depends_on, validates no variable, and takes an unknown count as an unknown value.
	Passive bool
	// Keys, if set, gives a resource with count or for_each its instances, in place of that argument.
	Keys func(addr.Module, addr.Resource) []addr.Key
	// Bystanders, if set, tells for one instance which of those that it pulls it does not need.
	// That such a one is Unavailable does not make it so.
	Bystanders func(user addr.Instance) func(pulled addr.Instance) bool
}

// Scope is one instance of one module.
type Scope struct {
	Addr   addr.Module
	Module *config.Module

	*evaluator
	parent *Scope
	each   repetition
	origin *cell // the expansion of the call that made it
	cells  sync.Map
}

type evaluator struct {
	Program
	Options
	tracing bool // see Tracer

	mu        sync.Mutex
	pending   []pendingCheck
	lostCalls fault.List // of the providers' functions
}

// Root returns the root scope of a new evaluation.
func (p Program) Root(o Options) *Scope {
	if o.Budget == nil {
		o.Budget = budget.New()
	}
	o.Budget.SetInput(p.Config.Size, p.Inputs)
	return &Scope{Module: p.Config.Root, evaluator: &evaluator{Program: p, Options: o}}
}

// Context returns a context in which refs can be evaluated.
func (s *Scope) Context(refs []config.Ref) (*hcl.EvalContext, error) {
	return s.context(refs, repetition{}, &cell{})
}

// Value evaluates an expression of s's module.
func (s *Scope) Value(e *config.Expr) (cty.Value, error) { return s.value(e, repetition{}, &cell{}) }

func (s *Scope) value(e *config.Expr, each repetition, from *cell) (cty.Value, error) {
	ctx, err := s.context(e.Refs, each, from)
	if err != nil {
		return cty.DynamicVal, err
	}
	v, err := s.Budget.Value(e.Expression, ctx)
	if err != nil {
		return v, About(s.subject(each), err)
	}
	return v, nil
}

// subject returns the address to name in a fault.
func (s *Scope) subject(each repetition) string {
	if each.subject != nil {
		return each.subject.String()
	}
	return s.Addr.String()
}

// About returns err with address on each of its faults that names none yet.
func About(address string, err error) error {
	faults := fault.All(err)
	for i, f := range faults {
		if f.Address == "" {
			named := *f
			named.Address = address
			faults[i] = &named
		}
	}
	return faults.Err()
}

// Each runs fn on every item at once, and returns their faults.
func Each[T any](items []T, fn func(int, T) error) error {
	if len(items) == 1 {
		return fn(0, items[0])
	}
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { errs[i] = fn(i, item) })
	}
	wg.Wait()
	var faults fault.List
	for _, err := range errs {
		faults.Add(err)
	}
	return faults.Err()
}
