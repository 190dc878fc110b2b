package rules

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
)

// Misread returns a warning for each resource type that a rule names and types lacks,
// and for each path into before or after that exists denies.
func (s Set) Misread(types []string, exists func(cty.Path) bool) (warnings fault.List) {
	for _, rule := range s {
		for _, c := range rule.comparisons() {
			if c.name == "type" && !slices.Contains(types, c.constant.AsString()) {
				warnings.Add(fault.New(fault.Request, "A rule names a type that no resource has",
					"Condition: %s\nThe configuration has no %q.", oneLine(rule.Condition), c.constant.AsString()).
					In(rule.Place).Then("Its types are %s.", report.Few(types)))
			}
		}
		for _, reference := range rule.tree.Variables() {
			if len(reference) == 1 || exists(pathOf(reference[1:])) {
				continue
			}
			written := oneLine(string(reference.SourceRange().SliceBytes([]byte(rule.Condition))))
			warnings.Add(fault.New(fault.Request, "A rule reads what no resource has",
				"Condition: %s\nNo resource of the configuration has %s.", oneLine(rule.Condition), written).
				In(rule.Place).
				Then("`fleet-vms schema TYPE` lists the attributes. A block is a list, as in after.cpu[0].cores."))
		}
	}
	return warnings
}

func pathOf(steps hcl.Traversal) (path cty.Path) {
	for _, step := range steps {
		switch step := step.(type) {
		case hcl.TraverseAttr:
			path = path.GetAttr(step.Name)
		case hcl.TraverseIndex:
			path = path.Index(step.Key)
		}
	}
	return path
}
