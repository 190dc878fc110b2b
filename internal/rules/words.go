package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
)

// checkWords finds the slips that would give no error later: try swallows an unknown name,
// and a comparison with a word that never occurs is the same for every change.
func (r parsed) checkWords() error {
	var faults fault.List
	names := slices.Sorted(maps.Keys(anyChange))
	for _, reference := range r.tree.Variables() {
		if name := reference.RootName(); !slices.Contains(names, name) {
			faults.Add(r.invalid("There is no "+name+"."+fault.Hint(name, names)).
				Then("A rule can use %s. Put text in double quotes.", strings.Join(names, ", ")))
		}
	}
	for _, call := range nodesOf[*hclsyntax.FunctionCallExpr](r.tree) {
		if _, exists := functions()[call.Name]; !exists {
			hint := fault.Hint(call.Name, slices.Collect(maps.Keys(functions())))
			faults.Add(r.invalid("A rule has no function " + call.Name + "." + hint).
				Then("Use OpenTofu's, except those for files, paths, templates, the time, chance and sensitivity."))
		}
	}
	for _, c := range r.comparisons() {
		faults.Add(r.checkComparison(c))
	}
	return faults.Err()
}

func (r parsed) checkComparison(c comparison) error {
	want := anyChange[c.name].Type()
	if c.constant.Type() != want {
		return r.invalid(fmt.Sprintf("%s is a %s, and never equals a %s.",
			c.name, want.FriendlyName(), c.constant.Type().FriendlyName())).
			Then(`Compare it with one of its kind. For several, write contains(["a", "b"], name).`)
	}
	if want != cty.String {
		return nil
	}
	word, possible := c.constant.AsString(), vocabulary[c.name]
	if possible != nil && !slices.Contains(possible, word) {
		return r.invalid(fmt.Sprintf("No change has the %s %q.%s", c.name, word, fault.Hint(word, possible))).
			Then("Use one of: %s.", strings.Join(possible, ", "))
	}
	isAddress := strings.Contains(word, "_") && strings.Contains(word, ".")
	if c.name == "name" && word != strings.ToLower(word) && !isAddress {
		return r.invalid("A guest's name is always in lower case here.").Then("Write %q.", strings.ToLower(word))
	}
	return nil
}

// comparison is a name other than before and after, and a constant that a condition holds it against.
type comparison struct {
	name     string
	constant cty.Value
}

func (r parsed) comparisons() (all []comparison) {
	add := func(variable, constant hcl.Expression) {
		for inner, wraps := variable.(*hclsyntax.ParenthesesExpr); wraps; {
			variable = inner.Expression
			inner, wraps = variable.(*hclsyntax.ParenthesesExpr)
		}
		name := hcl.ExprAsKeyword(variable)
		like, exists := anyChange[name]
		if !exists || !like.Type().IsPrimitiveType() || len(nodesOf[*hclsyntax.ForExpr](constant)) > 0 {
			return // The tree has no meters, so no loop of it is run.
		}
		if value, diags := constant.Value(nil); !diags.HasErrors() && value.IsKnown() && !value.IsNull() {
			all = append(all, comparison{name, value})
		}
	}
	for _, operation := range nodesOf[*hclsyntax.BinaryOpExpr](r.tree) {
		if operation.Op == hclsyntax.OpEqual || operation.Op == hclsyntax.OpNotEqual {
			add(operation.LHS, operation.RHS)
			add(operation.RHS, operation.LHS)
		}
	}
	for _, call := range nodesOf[*hclsyntax.FunctionCallExpr](r.tree) {
		if call.Name == "contains" && len(call.Args) == 2 {
			words, _ := hcl.ExprList(call.Args[0]) // none, unless the list is written out
			for _, word := range words {
				add(call.Args[1], word)
			}
		}
	}
	// A loop's own variable may have one of our names.
	for _, loop := range nodesOf[*hclsyntax.ForExpr](r.tree) {
		all = slices.DeleteFunc(all, func(c comparison) bool { return c.name == loop.KeyVar || c.name == loop.ValVar })
	}
	return all
}

func nodesOf[T hclsyntax.Node](tree hcl.Expression) (found []T) {
	_ = hclsyntax.VisitAll(tree.(hclsyntax.Node), func(node hclsyntax.Node) hcl.Diagnostics {
		if wanted, is := node.(T); is {
			found = append(found, wanted)
		}
		return nil
	})
	return found
}
