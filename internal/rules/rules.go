// Package rules holds a plan to the conditions that a team has written. It does no I/O.
//
// It promises:
//
//  1. A change passes a rule only if the condition is known to be true. Whatever else comes of it refuses the plan.
//  2. A condition sees one change, and has no function that reads a file, the environment or the clock.
//  3. No refusal quotes a value of the change, so a condition may look at a secret and can't show it.
package rules

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/budget"
)

// maxCondition bounds a condition, in bytes.
const maxCondition = 10_000

// Rule is one entry of vms_rules, as it was written.
type Rule struct {
	Condition string
	Message   string
	Place     fault.Place // zero if it came from Ansible's variables
}

// Set is rules that are fit to be evaluated.
type Set []parsed

type parsed struct {
	Rule
	expression hcl.Expression
}

// Parse returns the sound rules, and every fault of the others that shows without a plan.
// A rule that arrives by several ways counts once.
func Parse(written []Rule) (Set, error) {
	var set Set
	var faults fault.List
	seen := map[[2]string]bool{}
	for _, rule := range written {
		text := [2]string{rule.Condition, rule.Message}
		if seen[text] {
			continue
		}
		seen[text] = true
		expression, err := rule.parse()
		faults.Add(err)
		if err == nil {
			set = append(set, parsed{rule, expression})
		}
	}
	return set, faults.Err()
}

func (r Rule) parse() (hcl.Expression, error) {
	switch {
	case r.Condition == "":
		return nil, fault.New(fault.Request, "Invalid rule", "The rule with the message %q has no condition.", r.Message).
			In(r.Place).Then("Give it one. In YAML, a condition that starts with ! or # needs single quotes around it.")
	case len(r.Condition) > maxCondition:
		return nil, fault.New(fault.Request, "Invalid rule", "The condition that starts %.40q has over %d bytes.",
			r.Condition, maxCondition).In(r.Place).Then("Split it into several rules.")
	}
	var noMessage error
	if r.Message == "" {
		noMessage = r.invalid("It has no message.").Then("Add a message that tells the operator what to do instead.")
	}
	start := hcl.Range{Filename: "vms_rules", Start: hcl.InitialPos}
	metered, diags := budget.ParseExpression(r.Condition, start)
	if diags.HasErrors() {
		return nil, errors.Join(noMessage, r.invalid(diags[0].Summary+": "+diags[0].Detail).
			Then(`Write one HCL expression, such as impact != "restart". It has &&, || and !, and text in double quotes.`))
	}
	// The meters hide the tree, so it is parsed once more to be walked.
	tree, _ := hclsyntax.ParseExpression([]byte(r.Condition), start.Filename, start.Start)
	err := r.checkWords(tree)
	if err == nil {
		err = r.checkType(metered)
	}
	return metered, errors.Join(noMessage, err)
}

// checkWords finds the slips that would give no error later: try swallows an unknown name,
// and a comparison with a word that never occurs is the same for every change.
func (r Rule) checkWords(tree hclsyntax.Expression) error {
	var faults fault.List
	names := slices.Sorted(maps.Keys(anyChange))
	for _, reference := range tree.Variables() {
		if name := reference.RootName(); !slices.Contains(names, name) {
			faults.Add(r.invalid("There is no "+name+"."+fault.Hint(name, names)).
				Then("A rule can use %s. Put text in double quotes.", strings.Join(names, ", ")))
		}
	}
	_ = hclsyntax.VisitAll(tree, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.BinaryOpExpr:
			if node.Op == hclsyntax.OpEqual || node.Op == hclsyntax.OpNotEqual {
				faults.Add(r.checkCompared(node.LHS, node.RHS))
				faults.Add(r.checkCompared(node.RHS, node.LHS))
			}
		case *hclsyntax.FunctionCallExpr:
			faults.Add(r.checkCall(node))
		}
		return nil
	})
	return faults.Err()
}

func (r Rule) checkCall(call *hclsyntax.FunctionCallExpr) error {
	if _, exists := functions()[call.Name]; !exists {
		hint := fault.Hint(call.Name, slices.Collect(maps.Keys(functions())))
		return r.invalid("A rule has no function " + call.Name + "." + hint).
			Then("Use OpenTofu's functions, except those for files, paths, templates, the time, chance and sensitivity.")
	}
	if call.Name != "contains" || len(call.Args) != 2 {
		return nil
	}
	var faults fault.List
	words, _ := hcl.ExprList(call.Args[0]) // none, unless the list is written out
	for _, word := range words {
		faults.Add(r.checkCompared(call.Args[1], word))
	}
	return faults.Err()
}

// checkCompared refuses a constant that a variable with a fixed set of values never equals.
func (r Rule) checkCompared(variable, constant hcl.Expression) error {
	name := hcl.ExprAsKeyword(variable)
	possible := vocabulary[name]
	value, diags := constant.Value(nil)
	if possible == nil || diags.HasErrors() || value.Type() != cty.String || value.IsNull() {
		return nil
	}
	word := value.AsString()
	if slices.Contains(possible, word) {
		return nil
	}
	return r.invalid("No change has the "+name+` "`+word+`".`+fault.Hint(word, possible)).
		Then("Use one of: %s.", strings.Join(possible, ", "))
}

// checkType evaluates a condition for a change of which nothing is known.
func (r Rule) checkType(expression hcl.Expression) error {
	value, err := budget.New().Value(expression, &hcl.EvalContext{Variables: anyChange, Functions: functions()})
	if err != nil {
		first := fault.All(err)[0]
		return r.invalid(first.Summary + ": " + first.Detail).Then("Correct the condition.")
	}
	if problem := notBool(value); problem != "" {
		return r.invalid(problem).Then(`Compare it with something, as in impact != "restart".`)
	}
	return nil
}

// notBool says why a value can't turn out to be true or false, or returns "".
func notBool(value cty.Value) string {
	switch t := value.Type(); {
	case value.IsNull():
		return "It gives null, not true or false."
	case t.IsObjectType(): // Its name would be no help.
		return "It gives an object, not true or false."
	case t != cty.Bool && t != cty.DynamicPseudoType:
		return "It gives a " + t.FriendlyName() + ", not true or false."
	}
	return ""
}

func (r Rule) invalid(problem string) *fault.Fault {
	return fault.New(fault.Request, "Invalid rule", "Condition: %s\n%s", oneLine(r.Condition), printable(problem)).
		In(r.Place)
}

func oneLine(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return printable(strings.Join(lines, " "))
}

// printable keeps a rule's text from steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
