package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/funcs"
)

// asDeclared returns the value of a variable or an output, which may be ephemeral only if its block says so.
func (s *Scope) asDeclared(v cty.Value, ephemeral bool, label string, at hcl.Range) (cty.Value, error) {
	switch {
	case ephemeral:
		return v.Mark(funcs.Ephemeral), nil
	case !s.Config.HasEphemeral || !v.HasMarkDeep(funcs.Ephemeral):
		return v, nil
	}
	f := fault.Config(at, "Ephemeral value is not allowed", "%s is not ephemeral, but its value is.", label)
	f.Address = s.Addr.String()
	if s.parent == nil {
		return cty.DynamicVal, f.Then("Wrap the value in ephemeralasnull(), or take it out.")
	}
	return cty.DynamicVal, f.Then("Add ephemeral = true to its block, or wrap the value in ephemeralasnull().")
}

// Applying reports whether p belongs to the evaluation of an apply.
func (p *Provider) Applying() bool { return p.scope.Applying }

// Applying is like Provider.Applying.
func (i *Instance) Applying() bool { return i.scope.Applying }
