package eval

import (
	"errors"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/funcs"
)

func (s *Scope) children(call *config.Call, from *cell) (*expansion[*Scope], error) {
	if call.Unsupported != nil {
		return nil, call.Unsupported
	}
	return expand(s, &call.Node, call.Repeat, call.DependsOn, from, func(each repetition) *Scope {
		child := &Scope{
			Addr: s.Addr.Child(call.Name, each.key), Module: call.Child, evaluator: s.evaluator, parent: s,
			each: each, origin: each.origin,
		}
		child.each.subject = child.Addr
		return child
	})
}

type callKey struct {
	call    *config.Call
	outputs string
}

// call returns the value of a module call, with those of the named outputs that it has. A "" names all.
func (s *Scope) call(call *config.Call, outputs []string, from *cell) (cty.Value, error) {
	return remember(s, callKey{call, strings.Join(outputs, " ")}, from, func(c *cell) (cty.Value, error) {
		x, err := s.children(call, c)
		if err != nil {
			return cty.DynamicVal, err
		}
		whole := slices.Contains(outputs, "")
		outputs = slices.DeleteFunc(config.Names(call.Child.Outputs), func(name string) bool {
			return !whole && !slices.Contains(outputs, name)
		})
		return x.gather(func(child *Scope) (cty.Value, error) {
			if whole && (!s.Passive || s.tracing) {
				if err := child.pullResources(c); err != nil {
					return cty.DynamicVal, err
				}
			}
			values := make(map[string]cty.Value, len(outputs))
			for _, name := range outputs {
				v, err := child.output(call.Child.Outputs[name], c)
				if err != nil {
					return cty.DynamicVal, err
				}
				values[name] = v
			}
			if s.tracing && !child.each.key.IsZero() {
				return cty.ObjectVal(values).Mark(child), nil
			}
			return cty.ObjectVal(values), nil
		})
	})
}

// pullResources makes from depend on every resource in s, as a reference to a whole module does.
func (s *Scope) pullResources(from *cell) error {
	return errors.Join(
		Each(s.Module.SortedResources(), func(_ int, r *config.Resource) error {
			_, err := s.resource(r, from)
			return err
		}),
		Each(config.Names(s.Module.Calls), func(_ int, name string) error {
			_, err := s.call(s.Module.Calls[name], []string{""}, from)
			return err
		}))
}

// Output returns the value of one of s's outputs, marked if it is sensitive.
func (s *Scope) Output(name string) (cty.Value, error) {
	return s.output(s.Module.Outputs[name], &cell{})
}

func (s *Scope) output(o *config.Output, from *cell) (cty.Value, error) {
	return remember(s, o, from, func(c *cell) (cty.Value, error) {
		if !s.Passive {
			if _, err := s.context(o.DependsOn, repetition{}, c); err != nil {
				return cty.DynamicVal, err
			}
		}
		if _, err := s.check(o.Preconditions, "Output precondition failed", repetition{}, c); err != nil {
			return cty.DynamicVal, err
		}
		v, err := s.value(o.Value, repetition{}, c)
		if err == nil {
			v, err = s.asDeclared(v, o.Ephemeral, "The output "+o.Name, o.Range)
		}
		if err == nil && s.parent == nil {
			err = s.Budget.Check(v, o.Value.Range()) // The instances of a module may add up to too much.
		}
		if err == nil && s.tracing {
			v, err = s.withAwaited(v, o.DependsOn, c)
		}
		switch {
		case err != nil:
			return cty.DynamicVal, err
		case o.Sensitive:
			return v.Mark(funcs.Sensitive), nil
		case s.parent == nil && v.ContainsMarked():
			return cty.DynamicVal, fault.Config(o.Range, "Output refers to sensitive values",
				"The output %q would show a secret.", o.Name).
				Then("Add sensitive = true to it.")
		}
		return v, nil
	})
}

// Complete evaluates every variable, local and output of s and the modules
// below it, for the faults in those that no resource uses.
func (s *Scope) Complete() error {
	faults, c := fault.List{}, &cell{}
	for _, name := range config.Names(s.Module.Variables) {
		faults.Add(s.pull(&referent{Ref: config.Ref{Kind: config.RefVariable, Name: name}}, repetition{}, c))
	}
	for _, name := range config.Names(s.Module.Locals) {
		faults.Add(s.pull(&referent{Ref: config.Ref{Kind: config.RefLocal, Name: name}}, repetition{}, c))
	}
	for _, name := range config.Names(s.Module.Outputs) {
		_, err := s.Output(name)
		faults.Add(err)
	}
	for _, name := range config.Names(s.Module.Calls) {
		x, err := s.children(s.Module.Calls[name], c)
		faults.Add(err)
		if err == nil {
			faults.Add(Each(x.items, func(_ int, child *Scope) error { return child.Complete() }))
		}
	}
	return faults.Err()
}
