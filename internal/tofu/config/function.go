package config

import (
	"strings"

	"fleet.vms/internal/fault"
)

// Function is what provider::NAME::FUNCTION or provider::NAME::ALIAS::FUNCTION means in one module.
type Function struct {
	Name    string
	Binding Binding
}

func (l *linker) referToFunction(from *Node, m *Module, ref Ref) {
	if m.Functions[ref.Root] == nil {
		f, err := functionOf(l.config, m, ref)
		if err != nil {
			l.faults.Add(err)
			return
		}
		m.Functions[ref.Root] = f
	}
	from.deps = append(from.deps, &m.Functions[ref.Root].Binding.Provider.Node)
}

func functionOf(c *Config, m *Module, ref Ref) (*Function, error) {
	words := strings.Split(ref.Root, "::")
	if len(words) != 3 && len(words) != 4 {
		return nil, fault.Config(ref.Range, "Invalid function name",
			"Write provider::NAME::FUNCTION or provider::NAME::ALIAS::FUNCTION.")
	}
	provider := providerRef{name: words[1], at: ref.Range}
	if _, required := m.Required[provider.name]; !required {
		return nil, fault.Config(ref.Range, "Unknown function provider",
			"This module's required_providers has no %q.%s",
			provider.name, fault.Hint(provider.name, Names(m.Required))).
			Then("Add it there. A module does not inherit that.")
	}
	f := &Function{Name: words[len(words)-1]}
	var err error
	if len(words) == 4 {
		aliased := provider
		aliased.alias = words[2]
		f.Binding, err = bind(c, m, aliased, ref.Root)
	}
	if len(words) == 3 || err != nil { // As in OpenTofu, an alias that leads nowhere means the default.
		f.Binding, err = bind(c, m, provider, ref.Root)
	}
	return f, err
}
