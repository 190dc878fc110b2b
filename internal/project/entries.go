package project

import (
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/tofu/funcs"
)

// fleetName is the name of the variable that lists the VMs, and of the output that gives their facts.
const fleetName = "vms"

// FleetVariable returns var.vms with its mark, or null.
func (p *Project) FleetVariable() cty.Value {
	v := p.Config.Root.Variables[fleetName]
	switch {
	case v == nil:
		return cty.NullVal(cty.DynamicPseudoType)
	case v.Sensitive:
		return p.Inputs.Values[fleetName].Mark(funcs.Sensitive)
	}
	return p.Inputs.Values[fleetName]
}

// Entries returns the VMs that the variables list.
func (p *Project) Entries() fleet.Entries {
	if p.Config.Root.Variables[fleetName] == nil {
		return nil
	}
	place := func(vm string) fault.Place { return p.Inputs.Place(fleetName, vm) }
	return fleet.ReadEntries(p.FleetVariable(), p.Config.Root.Outputs[fleetName] != nil, place)
}
