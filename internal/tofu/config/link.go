package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// linker checks every reference and records it as an edge between nodes.
type linker struct {
	config *Config
	faults fault.List
}

func link(c *Config) error {
	l := &linker{config: c}
	for _, m := range c.Modules {
		for _, p := range m.Providers {
			p.Source = m.source(p.Name)
		}
	}
	for _, m := range c.Modules {
		l.module(m)
	}
	l.imports()
	if b := c.Root.Backend; b != nil {
		for _, arg := range b.Args {
			l.refer(&Node{}, c.Root, arg.Refs, nil)
		}
	}
	if len(l.faults) > 0 {
		return l.faults.Sorted().Err()
	}
	if err := resolveGraph(c); err != nil {
		return err
	}
	return checkConstants(c)
}

func (l *linker) module(m *Module) {
	for _, name := range Names(m.Variables) {
		l.variable(m.Variables[name])
	}
	for _, name := range Names(m.Locals) {
		local := m.Locals[name]
		l.member(&local.Node)
		l.refer(&local.Node, m, local.Value.Refs, nil)
	}
	for _, name := range Names(m.Outputs) {
		o := m.Outputs[name]
		l.member(&o.Node)
		l.noteEphemeral(o.Ephemeral)
		l.refer(&o.Node, m, slices.Concat(o.Value.Refs, o.DependsOn, conditionRefs(o.Preconditions)), nil)
	}
	for _, name := range Names(m.Providers) {
		p := m.Providers[name]
		l.member(&p.Node)
		l.repeated(&p.Node, Repeat{ForEach: p.ForEach}, nil)
		l.refer(&p.Node, m, p.Body.Refs, Repeat{ForEach: p.ForEach}.locals())
		l.checkSingle(p)
	}
	for _, r := range m.SortedResources() {
		l.resource(r)
	}
	for _, name := range Names(m.Calls) {
		l.call(m.Calls[name])
	}
	for _, name := range Names(m.Checks) {
		l.check(m.Checks[name])
	}
	l.checkRemoved(m)
	l.checkMoves(m)
}

func (l *linker) noteEphemeral(is bool) {
	if is {
		l.config.HasEphemeral = true
	}
}

// member makes n a part of its module: it waits for the module's call, and the module is whole only with it.
func (l *linker) member(n *Node) {
	n.Module.whole.deps = append(n.Module.whole.deps, n)
	if call := n.Module.Call; call != nil {
		n.deps = append(n.deps, &call.Node)
	}
}

// locals returns the kinds of reference that mean something only inside a block repeated so.
func (r Repeat) locals() []RefKind {
	switch {
	case r.Count != nil:
		return []RefKind{RefCount}
	case r.ForEach != nil:
		return []RefKind{RefEach}
	}
	return nil
}

func (l *linker) repeated(n *Node, r Repeat, dependsOn []Ref) {
	for _, e := range r.exprs() {
		l.refer(n, n.Module, e.Refs, nil)
	}
	l.refer(n, n.Module, dependsOn, nil)
}

func conditionRefs(conditions []Condition) []Ref {
	var refs []Ref
	for _, c := range conditions {
		refs = slices.Concat(refs, c.Test.Refs, c.Message.Refs)
	}
	return refs
}

func (l *linker) variable(v *Variable) {
	l.member(&v.Node)
	l.noteEphemeral(v.Ephemeral)
	// A validation sees other variables before their own validation, so two
	// may check each other. It is thus a node of its own, which nothing refers to.
	if len(v.Validations) > 0 {
		check := &Node{Module: v.Module, Range: v.Range, label: v.label}
		l.member(check)
		l.refer(check, v.Module, conditionRefs(v.Validations), nil)
	}
	call := v.Module.Call
	if call == nil {
		return
	}
	if arg := call.Args[v.Name]; arg != nil {
		l.refer(&v.Node, call.Module, arg.Refs, call.locals())
	} else if v.Required() {
		l.faults.Add(missingArgument(v))
	}
}

func missingArgument(v *Variable) error {
	return fault.Config(v.Module.Call.Range, "Missing required argument",
		"%s needs a value for %s.", v.Module.Call.label, v.Name)
}

func (l *linker) call(c *Call) {
	l.member(&c.Node)
	l.repeated(&c.Node, c.Repeat, c.DependsOn)
	if c.Child == nil {
		return
	}
	c.Child.whole.deps = append(c.Child.whole.deps, &c.Node)
	c.Child.whole.Range = c.Range
	c.Module.whole.deps = append(c.Module.whole.deps, &c.Child.whole)
	for _, name := range Names(c.Args) {
		if c.Child.Variables[name] == nil {
			l.faults.Add(fault.Config(c.Args[name].Range(), "Unsupported argument", "%s has no variable %q.%s",
				c.label, name, fault.Hint(name, Names(c.Child.Variables))))
		}
	}
}

func (l *linker) resource(r *Resource) {
	m, locals := r.Module, r.locals()
	l.member(&r.Node)
	l.noteEphemeral(r.Addr.Mode == addr.Ephemeral)
	l.repeated(&r.Node, r.Repeat, r.DependsOn)
	l.refer(&r.Node, m, slices.Concat(r.Body.Refs, conditionRefs(r.Preconditions)), locals)
	l.refer(&r.Node, m, conditionRefs(r.Postconditions), append(locals, RefSelf))
	if r.PreventDestroy != nil { // It also speaks for instances that have left, and so has no each or count.
		l.refer(&r.Node, m, r.PreventDestroy.Refs, nil)
	}
	l.provisioners(r)
	for _, t := range r.Triggers {
		l.refer(&r.Node, m, append([]Ref{{Kind: RefResource, Resource: t.Resource, Range: t.Range}}, t.Refs...), locals)
	}
	var err error
	if r.Binding, err = bind(l.config, m, r.provider, r.Block()); err != nil {
		l.faults.Add(err)
		return
	}
	r.deps = append(r.deps, &r.Binding.Provider.Node)
	if b := r.Binding; b.Call != nil {
		l.refer(&r.Node, b.Call.Module, b.Key.Refs, b.Call.locals())
	} else if b.Key != nil {
		l.refer(&r.Node, m, b.Key.Refs, locals)
	}
}

// checkSingle refuses a provider block in a module that may have several instances, which a state could not name.
func (l *linker) checkSingle(p *Provider) {
	for call := p.Module.Call; call != nil; call = call.Module.Call {
		if len(call.exprs()) > 0 || len(call.DependsOn) > 0 {
			l.faults.Add(fault.Config(p.Range, "Provider block in a repeated module",
				"%s has count, for_each, enabled or depends_on, so it can't configure a provider.", call.label).
				Then("Configure the provider in the root module and pass it in."))
		}
	}
}

// refer makes from depend on what refs name in m. Of each, count and self, only the kinds in locals may appear.
func (l *linker) refer(from *Node, m *Module, refs []Ref, locals []RefKind) {
	for _, ref := range refs {
		switch ref.Kind {
		case RefEach, RefCount, RefSelf:
			if !slices.Contains(locals, ref.Kind) {
				l.faults.Add(fault.Config(ref.Range, "Invalid reference", "%s has no meaning here.", ref.Root).
					Then("Use each in a block with for_each, count in one with count, and self in a postcondition " +
						"or a provisioner."))
			}
		case RefVariable:
			depend(l, from, m.Variables, ref.Name, "variable", ref.Range)
		case RefLocal:
			depend(l, from, m.Locals, ref.Name, "local value", ref.Range)
		case RefCall:
			l.referToCall(from, m, ref)
		case RefResource:
			l.referToResource(from, m, ref)
		case RefFunction:
			l.referToFunction(from, m, ref)
		case RefApplying:
			l.noteEphemeral(true)
		}
	}
}

func depend[V interface{ node() *Node }](l *linker, from *Node, among map[string]V, name, what string, at hcl.Range) {
	if v, ok := among[name]; ok {
		from.deps = append(from.deps, v.node())
		return
	}
	l.faults.Add(undeclared(what, name, Names(among), at))
}

func undeclared(what, name string, declared []string, at hcl.Range) error {
	return fault.Config(at, "Reference to an undeclared "+what,
		"There is no %s %q.%s", what, name, fault.Hint(name, declared))
}

func (l *linker) referToCall(from *Node, m *Module, ref Ref) {
	depend(l, from, m.Calls, ref.Name, "module", ref.Range)
	call := m.Calls[ref.Name]
	switch {
	case call == nil || call.Child == nil:
	case call.Output(ref) == "":
		from.deps = append(from.deps, &call.Child.whole)
	case call.Child.Outputs[ref.Attr] != nil || !ref.Optional:
		depend(l, from, call.Child.Outputs, ref.Attr, "output", ref.Range)
	}
}

// Output returns the one output of c that ref reads, or "" if it may read any.
func (c *Call) Output(ref Ref) string {
	if c.ForEach != nil && !ref.Keyed { // As in module.vm.id01, the name is an instance's.
		return ""
	}
	return ref.Attr
}

func (l *linker) referToResource(from *Node, m *Module, ref Ref) {
	r := m.Resources[ref.Resource]
	if r == nil {
		var names []string
		for other := range m.Resources {
			names = append(names, other.String())
		}
		l.faults.Add(fault.Config(ref.Range, "Reference to an undeclared resource", "There is no %s.%s", ref.Resource,
			fault.Hint(ref.Resource.String(), names)))
		return
	}
	l.checkScope(from, r, ref)
	from.deps = append(from.deps, &r.Node)
	switch repeated := r.Count != nil || r.ForEach != nil; {
	case ref.Keyed && !repeated:
		l.faults.Add(fault.Config(ref.Range, "Unexpected instance key", "%s has neither count nor for_each.", r.Addr).
			Then("Remove the brackets."))
	case len(ref.Path) == 0:
	case repeated && !ref.Keyed:
		l.faults.Add(fault.Config(ref.Range, "Missing instance key", "%s has count or for_each.", r.Addr).
			Then("Pick an instance in brackets, as in %s[KEY].", r.Addr))
	default:
		r.Reads = append(r.Reads, ref)
	}
	if ref.Attr == "" {
		r.Used = nil
	} else if r.Used != nil {
		r.Used[ref.Attr] = true
	}
}
