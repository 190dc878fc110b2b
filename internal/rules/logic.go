package rules

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// nullOperand is the summary of the error that refuseNullOperands adds.
const nullOperand = "Null operand"

// refuseNullOperands makes null an error on either side of && and ||. HCL takes it for false, so
// !(after.unset && ...) would be true of every change. As with any error, the other side may still decide alone.
func refuseNullOperands(expression hcl.Expression) {
	for _, operation := range nodesOf[*hclsyntax.BinaryOpExpr](expression) {
		lenient := operation.Op
		if lenient.ShortCircuit == nil {
			continue
		}
		strict := *lenient
		strict.ShortCircuit = func(lhs, rhs cty.Value, lhsDiags, rhsDiags hcl.Diagnostics) (cty.Value, hcl.Diagnostics) {
			lhs, lhsDiags = notNull(operation.LHS, lhs, lhsDiags)
			rhs, rhsDiags = notNull(operation.RHS, rhs, rhsDiags)
			value, diags := lenient.ShortCircuit(lhs, rhs, lhsDiags, rhsDiags)
			if value == cty.NilVal && lhsDiags.HasErrors() { // HCL would go on with the operands that it has.
				return cty.UnknownVal(cty.Bool), lhsDiags
			}
			return value, diags
		}
		operation.Op = &strict
	}
}

// notNull returns an operand as it is, or as one that has failed.
func notNull(operand hcl.Expression, value cty.Value, diags hcl.Diagnostics) (cty.Value, hcl.Diagnostics) {
	if !value.IsNull() {
		return value, diags
	}
	return cty.UnknownVal(cty.Bool), append(diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: nullOperand, Subject: operand.Range().Ptr(),
		Detail: "It is not set, and so neither true nor false. Compare it with == true.",
	})
}
