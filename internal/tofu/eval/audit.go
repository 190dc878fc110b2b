package eval

import (
	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
)

// Audit is all that a passive evaluation of a whole configuration finds.
type Audit struct {
	Instances []*Instance
	Providers []*Provider
	Untold    []string // the resources and calls whose instances depend on what is not known
	Faults    fault.List
}

// Audit evaluates everything in s and below it but the arguments that need a schema.
// Unlike a plan, it goes on past each fault. s must be passive.
func (s *Scope) Audit() *Audit {
	a := &Audit{}
	s.audit(a)
	a.Faults = a.Faults.Distinct()
	return a
}

func (s *Scope) audit(a *Audit) {
	m, c := s.Module, &cell{}
	for _, name := range config.Names(m.Variables) {
		_, err := s.variable(m.Variables[name], c)
		a.Faults.Add(err)
		a.Faults.Add(s.validate(m.Variables[name]))
	}
	for _, name := range config.Names(m.Locals) {
		a.Faults.Add(s.pull(&referent{Ref: config.Ref{Kind: config.RefLocal, Name: name}}, repetition{}, c))
	}
	for _, name := range config.Names(m.Outputs) {
		_, err := s.Output(name)
		a.Faults.Add(err)
	}
	for _, name := range config.Names(m.Providers) {
		// A provider's unknown for_each is an error to all else, since nothing can be planned without its instances.
		if x, err := s.providers(m.Providers[name], c); x == nil || x.unknown == nil {
			a.Providers = append(a.Providers, told(a, "provider."+name, x, err)...)
		}
	}
	for _, r := range m.SortedResources() {
		x, err := s.instances(r, c)
		a.Instances = append(a.Instances, told(a, r.Block(), x, err)...)
	}
	for _, name := range config.Names(m.Calls) {
		call := m.Calls[name]
		if call.Unsupported != nil { // The load has warned of it.
			continue
		}
		x, err := s.children(call, c)
		for _, child := range told(a, m.Path.Join("module."+name), x, err) {
			child.audit(a)
		}
	}
}

// told returns a block's instances, and notes why there are none to be had.
func told[T any](a *Audit, block string, x *expansion[T], err error) []T {
	if err != nil {
		a.Faults.Add(err)
		return nil
	}
	if x.unknown != nil {
		a.Untold = append(a.Untold, block)
	}
	return x.items
}

// CheckProvider returns the fault in i's choice of a provider instance. A choice that is not known has none.
func (i *Instance) CheckProvider() error {
	b := i.Block.Binding
	if b.Key == nil {
		return nil
	}
	owner, keyScope, each := i.scope.ownerOf(b, i.each)
	key, err := keyScope.value(b.Key, each, &cell{})
	if err != nil || !key.IsKnown() {
		return err
	}
	if x, _ := owner.providers(b.Provider, &cell{}); x == nil || x.unknown != nil {
		return nil
	}
	_, err = i.Provider()
	return err
}
