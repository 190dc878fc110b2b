package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/budget"
)

// Check returns a refusal for each rule and each of the changes of which it is not known to be true.
// namesOf gives the name of the guest that an item is or belongs to, or "", and its old name if the item renames it.
func (s Set) Check(changes []*review.Item, namesOf func(*review.Item) (name, old string)) fault.List {
	if len(s) == 0 {
		return nil
	}
	var refusals fault.List
	limit := budget.ForPlan(len(changes))
	for _, it := range changes {
		if it.Aside { // The plan does not show it, and its guest's change stands for both.
			continue
		}
		line := report.ChangeOf(it, report.Planned)
		name, old := namesOf(it)
		scope, change := scopeOf(it, line, name), describe(it, line)
		for _, rule := range s {
			f := rule.check(limit, scope, change)
			if f == nil && old != "" { // Else a rename would take a guest out of its rules, in the very same change.
				f = rule.check(limit, scopeOf(it, line, old), change+" under its old name")
			}
			if f == nil {
				continue
			}
			f.VM, f.Address = it.VM, it.Addr.String()
			refusals.Add(f.In(rule.Place))
			if limit.Err() != nil { // Every further rule would fail for this one's fault.
				return refusals
			}
		}
	}
	return refusals
}

// describe says what kind of change a line is. Guests with the same refusal are then told of together.
func describe(it *review.Item, line report.Change) string {
	subject := it.Addr.Resource.Type
	if it.VM != "" && !it.IsVM() {
		subject = it.Key()
	}
	return fmt.Sprintf("%s (action %q, impact %q)", subject, line.Action, line.Impact)
}

// check returns nil only if the condition is true.
func (r parsed) check(limit *budget.Budget, scope *hcl.EvalContext, change string) *fault.Fault {
	var diags hcl.Diagnostics
	value, err := limit.Run(r.expression.Range(), scope, func(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		var value cty.Value
		value, diags = r.expression.Value(scope)
		return value, diags
	})
	undecided := func(problem string) *fault.Fault {
		return fault.New(fault.Guard, "A rule can't be evaluated", "Condition: %s\nMessage: %s\nChange: %s\n%s",
			oneLine(r.Condition), oneLine(r.Message), change, problem)
	}
	switch {
	case errors.Is(err, budget.ErrExceeded):
		return undecided(fault.All(err)[0].Detail).Then("Simplify the condition.")
	case err != nil:
		return undecided(r.explain(diags[0])).Then("%s", howToGuard(scope))
	case notBool(value) != "":
		return undecided(notBool(value)).Then("Compare it with something, as in after.protection == true.")
	case !value.IsKnown():
		return undecided("It depends on a value that is not known before the apply.").
			Then("Set that value in the configuration. Or guard it, as in !known(after.vm_id) || ...; " +
				"try and can do not catch an unknown value.")
	case value.False():
		return fault.New(fault.Guard, "A rule refuses the plan", "%s", printable(r.Message)).
			Then("The rule %s is not true of %s.", oneLine(r.Condition), change)
	}
	return nil
}

// quoteNoValue are the errors whose details HCL makes from types and from the condition's own text.
// Others may quote a secret, or a part of one that no masker would know.
var quoteNoValue = []string{
	"Attempt to get attribute from null value", "Attempt to index null value", "Unsupported attribute",
	"Missing map element", "Invalid index", "Invalid operand", "Operation failed", "Iteration over null value",
	"Iteration over non-iterable value", "Null condition", "Splat of null value", nullOperand,
}

// explain says what went wrong, and in which part of the condition.
func (r parsed) explain(d *hcl.Diagnostic) string {
	text := d.Summary
	if at := cmp.Or(d.Context, d.Subject); at != nil {
		text += " at " + oneLine(string(at.SliceBytes([]byte(r.Condition))))
	}
	switch {
	case slices.Contains(quoteNoValue, d.Summary):
		return text + ": " + d.Detail
	case strings.HasSuffix(d.Detail, "argument must not be null."):
		return text + ": An argument is null."
	}
	return text + ". The reason is not shown, since it could quote a secret."
}

func howToGuard(scope *hcl.EvalContext) string {
	guard := `type != "TYPE" || ...`
	for _, name := range []string{"before", "after"} {
		if scope.Variables[name].IsNull() {
			guard += fmt.Sprintf(", with %s == null || ...", name)
		}
	}
	return "A rule must hold for every change. Guard it with " + guard + ", or with try(..., true) or can(...)."
}
