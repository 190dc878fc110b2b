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
	expression hcl.Expression // under a budget
	tree       hcl.Expression // the same without the budget's meters, which hide its parts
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
		one, err := rule.parse()
		faults.Add(err)
		if err == nil {
			set = append(set, one)
		}
	}
	return set, faults.Err()
}

func (r Rule) parse() (parsed, error) {
	switch {
	case r.Condition == "":
		return parsed{}, fault.New(fault.Request, "Invalid rule",
			"The rule with the message %q has no condition.", r.Message).In(r.Place).
			Then("Give it one. In YAML, a condition that starts with ! or # needs single quotes around it.")
	case len(r.Condition) > maxCondition:
		return parsed{}, fault.New(fault.Request, "Invalid rule", "The condition that starts %.40q has over %d bytes.",
			r.Condition, maxCondition).In(r.Place).Then("Split it into several rules.")
	}
	var noMessage error
	if r.Message == "" {
		noMessage = r.invalid("It has no message.").Then("Add a message that tells the operator what to do instead.")
	}
	start := hcl.Range{Filename: "vms_rules", Start: hcl.InitialPos}
	metered, diags := budget.ParseExpression(r.Condition, start)
	if diags.HasErrors() {
		return parsed{}, errors.Join(noMessage, r.invalid(diags[0].Summary+": "+diags[0].Detail).
			Then(`Write one HCL expression, such as impact != "restart". Use &&, ||, ! and double quotes.`))
	}
	refuseNullOperands(metered)
	tree, _ := hclsyntax.ParseExpression([]byte(r.Condition), start.Filename, start.Start) // It parsed above.
	p := parsed{r, metered, tree}
	err := p.checkWords()
	if err == nil {
		err = r.checkType(metered)
	}
	return p, errors.Join(noMessage, err)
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
