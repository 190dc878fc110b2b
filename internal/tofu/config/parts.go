package config

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Parts returns each expression of b that refers to something, at any depth, with no need of a schema.
// One inside a dynamic block may also name that block's iterator.
func (b *Body) Parts() []*Expr {
	var parts []*Expr
	for _, e := range expressionsOf(b.Body) {
		outside := func(ref Ref) bool { return !ref.Range.Overlaps(e.Range()) }
		if refs := slices.DeleteFunc(slices.Clone(b.Refs), outside); len(refs) > 0 {
			parts = append(parts, &Expr{Expression: e, Refs: refs})
		}
	}
	return parts
}

func expressionsOf(body hcl.Body) (all []hcl.Expression) {
	switch body := body.(type) {
	case *layered:
		return slices.Concat(expressionsOf(body.base), expressionsOf(body.over))
	case *hclsyntax.Body:
		for attr := range maps.Values(body.Attributes) {
			all = append(all, attr.Expr)
		}
		for _, block := range body.Blocks {
			all = append(all, expressionsOf(block.Body)...)
		}
	default: // JSON, where a nested block looks like an argument
		attrs, _ := body.JustAttributes()
		for attr := range maps.Values(attrs) {
			all = append(all, attr.Expr)
		}
	}
	return all
}

// Deciders returns the blocks whose values go straight into a count, a for_each or an enabled.
func (c *Config) Deciders() map[*Resource]bool {
	found, seen := map[*Resource]bool{}, map[*Node]bool{}
	var visit func(*Node)
	visit = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		if n.resource != nil {
			found[n.resource] = true
			return
		}
		for _, dep := range n.deps {
			visit(dep)
		}
	}
	for _, m := range c.Modules {
		var exprs []*Expr
		for _, r := range m.Resources {
			exprs = append(exprs, r.exprs()...)
		}
		for _, call := range m.Calls {
			exprs = append(exprs, call.exprs()...)
		}
		for _, e := range exprs {
			for _, ref := range e.Refs {
				if n := m.nodeOf(ref); n != nil {
					visit(n)
				}
			}
		}
	}
	return found
}

// nodeOf returns what a checked reference names, or nil if that is no part of the module.
func (m *Module) nodeOf(ref Ref) *Node {
	switch ref.Kind {
	case RefVariable:
		return &m.Variables[ref.Name].Node
	case RefLocal:
		return &m.Locals[ref.Name].Node
	case RefResource:
		return &m.Resources[ref.Resource].Node
	case RefCall:
		call := m.Calls[ref.Name]
		if call.Child == nil {
			return nil
		}
		if o := call.Child.Outputs[call.Output(ref)]; o != nil {
			return &o.Node
		}
		return &call.Child.whole
	}
	return nil
}

// Expressions returns what r evaluates for each instance, but for its depends_on and its triggers.
func (r *Resource) Expressions() []*Expr {
	all := r.Body.Parts()
	for _, c := range slices.Concat(r.Preconditions, r.Postconditions) {
		all = append(all, c.Test)
	}
	if r.PreventDestroy != nil {
		all = append(all, r.PreventDestroy)
	}
	bodies := slices.Clone(r.connection)
	for _, p := range r.Provisioners {
		if !p.OnDestroy {
			bodies = append(append(bodies, p.Body), p.connection...)
		}
	}
	for _, body := range bodies {
		for _, part := range body.Parts() {
			part.Refs = slices.DeleteFunc(part.Refs, r.IsNamedBy)
			all = append(all, part)
		}
	}
	return all
}

// Refs returns the references of the count, for_each or enabled.
func (r Repeat) Refs() (refs []Ref) {
	for _, e := range r.exprs() {
		refs = append(refs, e.Refs...)
	}
	return refs
}
