package project

import (
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/secrets"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/plain"
)

// Shown returns a resource's value as it may be shown. Each part is either true or plain.Sensitive.
func (p *Project) Shown(at addr.Instance, value cty.Value, sensitive []cty.Path) any {
	return p.Secrets.Hide(at, plain.Value(value, sensitive...), p.resourceSources(at))
}

// HideSecrets does to the values in a resource's details what Shown does to its whole value.
func (p *Project) HideSecrets(at addr.Instance, details []report.Detail) {
	from := p.resourceSources(at)
	for i := range details {
		d := &details[i]
		name := d.Attribute[strings.LastIndexByte(d.Attribute, '.')+1:]
		d.Before = p.Secrets.HideAttribute(at, name, d.Before, from)
		d.After = p.Secrets.HideAttribute(at, name, d.After, from)
	}
}

func (p *Project) resourceSources(at addr.Instance) secrets.Sources {
	if block := p.Config.Resource(at); block != nil {
		return p.sourcesOf(&block.Node)
	}
	return anyResource
}

// OutputHoldsSecret reports whether the plain value of an output that is not sensitive must be withheld all the same.
func (p *Project) OutputHoldsSecret(name string, value any) bool {
	return p.Secrets.In(name, value, p.outputSources(name))
}

// SecretInOutput says that an output was withheld.
func SecretInOutput(name string) *fault.Fault {
	return fault.New(fault.Configuration, "Output holds a secret",
		"The output %q is not declared sensitive, but a secret is in its value, so it is left out.", name).
		Then("Set sensitive = true on it, or take the secret out of it.")
}

// withoutSecrets takes each fact that holds a secret out of the VMs' facts, and warns of it.
// A play that needs the fact then fails at that point, rather than go on with a false value.
func (p *Project) withoutSecrets(vms map[string]map[string]any, from secrets.Sources) map[string]map[string]any {
	for _, vm := range slices.Sorted(maps.Keys(vms)) {
		for _, name := range slices.Sorted(maps.Keys(vms[vm])) {
			if !p.Secrets.In(name, vms[vm][name], from) {
				continue
			}
			delete(vms[vm], name)
			f := fault.New(fault.Configuration, "Fact holds a secret",
				"A secret is in vms_vm.%s, so it is left out.", name).
				Then("Move the secret from the variable or output vms to a sensitive one.")
			f.VM = vm
			p.Warn(f)
		}
	}
	return vms
}

func anyResource(addr.Instance) bool { return true }

func (p *Project) outputSources(name string) secrets.Sources {
	if output := p.Config.Root.Outputs[name]; output != nil {
		return p.sourcesOf(&output.Node)
	}
	return anyResource
}

// sourcesOf counts in the resources that the configuration no longer has: what is stored may still come from them.
func (p *Project) sourcesOf(node *config.Node) secrets.Sources {
	reached := node.Reaches()
	return func(at addr.Instance) bool {
		block := p.Config.Resource(at)
		return block == nil || slices.Contains(reached, block)
	}
}
