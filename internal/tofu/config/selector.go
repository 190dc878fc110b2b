package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
)

// Selector is an address whose keys are expressions, as import and replace_triggered_by write it.
type Selector struct {
	Module   addr.Module      // without keys
	Keys     []hcl.Expression // one for each step of Module, then one for the resource; nil where there is none
	Resource addr.Resource
	Rest     []Part // leads on to an attribute
	Refs     []Ref  // of the keys
	Range    hcl.Range
}

// Part is a name, or else a key in brackets.
type Part struct {
	Name string
	Key  hcl.Expression
}

// ParseExpr parses text as an expression that stands at r.
func ParseExpr(text string, r hcl.Range) (hcl.Expression, hcl.Diagnostics) {
	return budget.ParseExpression(text, r)
}

// partsOf flattens a chain of names and keys. It returns nil for any other expression.
func partsOf(e hcl.Expression) []Part {
	var parts []Part
	var tr hcl.Traversal
	switch e := e.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		tr = e.Traversal
	case *hclsyntax.RelativeTraversalExpr:
		parts, tr = partsOf(e.Source), e.Traversal
		if parts == nil {
			return nil
		}
	case *hclsyntax.ObjectConsKeyExpr:
		return partsOf(e.Wrapped)
	case *hclsyntax.IndexExpr:
		parts = partsOf(e.Collection)
		if parts != nil {
			parts = append(parts, Part{Key: e.Key})
		}
	}
	for _, step := range tr {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			parts = append(parts, Part{Name: step.Name})
		case hcl.TraverseAttr:
			parts = append(parts, Part{Name: step.Name})
		case hcl.TraverseIndex:
			parts = append(parts, Part{Key: hcl.StaticExpr(step.Key, step.SrcRange)})
		}
	}
	return parts
}

// cutNamed takes a name, and the key after it if there is one, off the front of parts.
func cutNamed(parts []Part) (name string, key hcl.Expression, rest []Part) {
	switch {
	case len(parts) == 0:
		return "", nil, nil
	case len(parts) > 1 && parts[1].Key != nil:
		return parts[0].Name, parts[1].Key, parts[2:]
	}
	return parts[0].Name, nil, parts[1:]
}

func (d *decoder) selector(e hcl.Expression) *Selector {
	s := &Selector{Range: e.Range(), Resource: addr.Resource{Mode: addr.Managed}}
	all := partsOf(unquoted(e))
	parts := all
	for len(parts) > 0 && parts[0].Name == "module" {
		name, key, rest := cutNamed(parts[1:])
		s.Module, s.Keys, parts = s.Module.Child(name, addr.Key{}), append(s.Keys, key), rest
	}
	if len(parts) > 0 && parts[0].Name == "data" {
		s.Resource.Mode, parts = addr.Data, parts[1:]
	}
	if len(parts) < 2 || parts[0].Name == "" || parts[1].Name == "" {
		d.fail(s.Range, "Invalid address", "A resource is expected here, such as TYPE.NAME or TYPE.NAME[each.key].")
		return nil
	}
	name, key, rest := cutNamed(parts[1:])
	s.Resource.Type, s.Resource.Name, s.Keys, s.Rest = parts[0].Name, name, append(s.Keys, key), rest
	for _, part := range all {
		if part.Key != nil {
			s.Refs = append(s.Refs, d.wrap(part.Key).Refs...)
		}
	}
	return s
}
