package config

import (
	"fleet.vms/internal/fault"
)

// checkConstants holds each variable to its const argument. The references are sound and free of cycles by now.
func checkConstants(c *Config) error {
	var faults fault.List
	w := constantWalk{seen: map[*Node]bool{}, faults: &faults}
	if b := c.Root.Backend; b != nil {
		for _, name := range Names(b.Args) {
			w.expr(c.Root, b.Args[name])
		}
	}
	for _, m := range c.Modules {
		for _, name := range Names(m.Calls) {
			w.expr(m, m.Calls[name].source)
			w.expr(m, m.Calls[name].version)
		}
	}
	for _, m := range c.Modules {
		for _, name := range Names(m.Variables) {
			if v := m.Variables[name]; v.constant != nil && *v.constant {
				constantWalk{of: v, seen: map[*Node]bool{}, faults: &faults}.argument(v)
			}
		}
	}
	return faults.Sorted().Err()
}

// constantWalk follows an expression that must be known before the plan through its locals and variables.
type constantWalk struct {
	of     *Variable // the one with const = true that it is for; nil for a source or a backend, which are evaluated
	seen   map[*Node]bool
	faults *fault.List
}

func (w constantWalk) argument(v *Variable) {
	if call := v.Module.Call; call != nil {
		w.expr(call.Module, call.Args[v.Name])
	}
}

func (w constantWalk) first(n *Node) bool {
	seen := w.seen[n]
	w.seen[n] = true
	return !seen
}

func (w constantWalk) expr(m *Module, e *Expr) {
	if e == nil {
		return
	}
	for _, ref := range e.Refs {
		switch v, local := m.Variables[ref.Name], m.Locals[ref.Name]; {
		case ref.Kind == RefVariable && v != nil && v.constant != nil && !*v.constant:
			w.faults.Add(fault.Config(ref.Range, "Variable is not constant",
				"var.%s has const = false, but is used where a value must be known before the plan.", v.Name).
				Then("Remove that argument, or use another value here."))
		case ref.Kind == RefVariable:
			if v != nil && w.first(&v.Node) {
				w.argument(v)
			}
		case ref.Kind == RefLocal:
			if local != nil && w.first(&local.Node) {
				w.expr(m, local.Value)
			}
		case ref.Kind != RefPath && ref.Kind != RefWorkspace && w.of != nil:
			w.faults.Add(fault.Config(ref.Range, "Value is not constant",
				"%s has const = true, but its value depends on this.", w.of.label).
				Then("Make it of variables, locals, path and the workspace alone."))
		}
	}
}
