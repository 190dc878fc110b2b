package stateops

import (
	"context"
	"maps"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/project"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/plain"
)

// Output returns the outputs as the state has them: the named one, or all if name is "".
// One that is sensitive or holds a secret is never shown.
func Output(ctx context.Context, req request.Request, name string, progress func(string)) *Result {
	return perform(ctx, req, progress, func(c command) error {
		return withLedger(ctx, c.readOnly(), func(l *ledger.Ledger) error {
			if name != "" {
				return c.oneOutput(l.State().Outputs(), name)
			}
			c.allOutputs(l.State().Outputs())
			return nil
		})
	})
}

func (c command) oneOutput(stored map[string]state.Output, name string) error {
	o, exists := stored[name]
	value := plain.Value(o.Value)
	switch {
	case !exists:
		hint := fault.Hint(name, slices.Sorted(maps.Keys(stored)))
		return fault.New(fault.Request, "No such output", "The state has no output %q.%s", name, hint).
			Then("An output is stored by the first apply that gives it a value.")
	case o.Sensitive:
		return fault.New(fault.Request, "The output is sensitive", "%q is never shown.", name).
			Then("If you must see it, use tofu output.")
	case c.OutputHoldsSecret(name, value):
		return project.SecretInOutput(name)
	}
	c.Outputs = map[string]any{name: value}
	c.Msg = "1 output."
	return nil
}

func (c command) allOutputs(stored map[string]state.Output) {
	c.Outputs = map[string]any{}
	c.Msg = counted(len(stored), "output") + "."
	for name, o := range stored {
		value := plain.Value(o.Value)
		if o.Sensitive || c.OutputHoldsSecret(name, value) {
			value = plain.Sensitive
		}
		c.Outputs[name] = value
	}
}
