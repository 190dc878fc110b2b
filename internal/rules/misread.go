package rules

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
)

// Misread returns a warning for each path into before or after that exists denies.
func (s Set) Misread(exists func(cty.Path) bool) (warnings fault.List) {
	for _, rule := range s {
		for _, reference := range rule.expression.Variables() {
			if len(reference) == 1 || exists(pathOf(reference[1:])) {
				continue
			}
			written := oneLine(string(reference.SourceRange().SliceBytes([]byte(rule.Condition))))
			warnings.Add(fault.New(fault.Request, "A rule reads what no resource has",
				"Condition: %s\nNo resource of the configuration has %s.", oneLine(rule.Condition), written).
				In(rule.Place).Then("`fleet-vms schema TYPE` lists the attributes. A block is a list, as in after.cpu[0].cores."))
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
