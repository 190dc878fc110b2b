package eval

import (
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/funcs"
)

type uncheckedKey struct{ *config.Variable }

// pendingCheck is a variable whose validation refers to other things, and so waits for Validate.
type pendingCheck struct {
	scope    *Scope
	variable *config.Variable
}

func (s *Scope) variable(v *config.Variable, from *cell) (cty.Value, error) {
	value, err := remember(s, uncheckedKey{v}, from, func(c *cell) (cty.Value, error) { return s.argument(v, c) })
	if err != nil || s.Passive || len(v.Validations) == 0 || from.validates == v {
		return value, err
	}
	return remember(s, v, from, func(*cell) (cty.Value, error) {
		switch {
		case !checksOnlyItself(v):
			s.mu.Lock()
			defer s.mu.Unlock()
			s.pending = append(s.pending, pendingCheck{s, v})
		case s.parent != nil: // The root's were checked by ValidateInputs.
			return value, s.validate(v)
		}
		return value, nil
	})
}

func checksOnlyItself(v *config.Variable) bool {
	return !slices.ContainsFunc(v.Validations, func(c config.Condition) bool {
		return slices.ContainsFunc(slices.Concat(c.Test.Refs, c.Message.Refs), func(r config.Ref) bool {
			return r.Kind != config.RefVariable || r.Name != v.Name
		})
	})
}

// argument returns what s was given for v, converted and marked.
func (s *Scope) argument(v *config.Variable, from *cell) (cty.Value, error) {
	value := v.Default
	if s.parent == nil {
		value = s.Inputs[v.Name]
	} else if arg := s.Module.Call.Args[v.Name]; arg != nil {
		given, err := s.parent.value(arg, s.each, from)
		if err != nil {
			return cty.DynamicVal, err
		}
		if given, err = s.asDeclared(given, v.Ephemeral, "The variable "+v.Name, arg.Range()); err != nil {
			return cty.DynamicVal, err
		}
		if value, err = v.Argument(s.Budget, given, arg.Range()); err != nil {
			return cty.DynamicVal, About(s.Addr.String(), err)
		}
	}
	if v.Ephemeral {
		value = value.Mark(funcs.Ephemeral)
	}
	if v.Sensitive {
		value = value.Mark(funcs.Sensitive)
	}
	return value, nil
}

func (s *Scope) validate(v *config.Variable) error {
	_, err := s.check(v.Validations, "Invalid value for variable "+v.Name, repetition{}, &cell{validates: v})
	if err == nil {
		return nil
	}
	given := fault.Place{}
	if s.parent == nil {
		given = s.Place(v.Name)
	} else if arg := s.Module.Call.Args[v.Name]; arg != nil {
		given = fault.At(arg.Range())
	}
	faults := fault.All(err)
	for i, f := range faults {
		if given.File != "" && strings.HasSuffix(f.Summary, " "+v.Name) {
			moved := *f
			faults[i] = moved.In(given).Then("Correct the value. The rule is at %s.", f.Place)
		}
	}
	return faults.Err()
}

// ValidateInputs checks the root variables, as far as that needs no resource.
func (s *Scope) ValidateInputs() error {
	var faults fault.List
	for _, name := range config.Names(s.Module.Variables) {
		faults.Add(s.validate(s.Module.Variables[name]))
	}
	return faults.Err()
}

// Validate checks those variables in use whose validation refers to other things.
// It also tells of each call of a provider's function that got no answer.
func (s *Scope) Validate() error {
	var faults fault.List
	for {
		s.mu.Lock()
		pending := s.pending
		faults = append(faults, s.lostCalls...)
		s.pending, s.lostCalls = nil, nil
		s.mu.Unlock()
		if len(pending) == 0 {
			return faults.Err()
		}
		faults.Add(Each(pending, func(_ int, p pendingCheck) error { return p.scope.validate(p.variable) }))
	}
}

// check fails on each condition that is false. If one is unknown because a value was unavailable, open says why.
func (s *Scope) check(conditions []config.Condition, summary string, each repetition, from *cell) (open, err error) {
	var faults fault.List
	for _, c := range conditions {
		own := &cell{validates: from.validates}
		from.use(own)
		result, err := s.value(c.Test, each, own)
		if err != nil {
			faults.Add(err)
			continue
		}
		result, _ = result.Unmark()
		result, err = convert.Convert(result, cty.Bool)
		switch {
		case err != nil || result.IsNull():
			faults.Add(fault.Config(c.Test.Range(), "Invalid condition", "A condition must be true or false."))
		case !result.IsKnown() && open == nil:
			open = s.unavailableTo(each, own)
		case result.IsKnown() && result.False():
			faults.Add(s.failed(c, summary, each, own))
		}
	}
	if len(faults) == 0 {
		return open, nil
	}
	return open, About(s.subject(each), faults.Err())
}

func (s *Scope) failed(c config.Condition, summary string, each repetition, from *cell) error {
	message, err := s.value(c.Message, each, from)
	if err != nil {
		return err
	}
	text := "Its error_message can't be shown, as it is sensitive, ephemeral or not known."
	if message, err := convert.Convert(message, cty.String); err == nil && !message.IsMarked() && message.IsKnown() &&
		!message.IsNull() {
		text = strings.TrimSpace(message.AsString())
	}
	return fault.Config(c.Test.Range(), summary, "%s", text)
}
