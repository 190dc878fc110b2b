package fleet

import (
	"fmt"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// vmsWhere returns the VMs that have a change for which test holds.
func vmsWhere(r *review.Review, test func(*review.Item) bool) map[string]bool {
	vms := map[string]bool{}
	for _, it := range r.Items {
		if it.VM != "" && test(it) {
			vms[it.VM] = true
		}
	}
	return vms
}

// Field is a field in a variable's value that the variable's type does not
// declare. OpenTofu drops such a field in silence.
type Field struct {
	Variable string
	Path     cty.Path // from the variable to the field
	Place    fault.Place
	Nearest  string // the declared name that was most likely meant, or ""
}

// Fault tells of the field.
func (field Field) Fault() *fault.Fault {
	name, _ := plain.StepName(field.Path[len(field.Path)-1])
	f := fault.New(fault.Guard, "Unknown field",
		"The type of variable %q has no field %q, so %s would be ignored and any default used instead.",
		field.Variable, name, change.Format(append(cty.GetAttrPath(field.Variable), field.Path...))).In(field.Place)
	f.Next = "Remove it, or declare it in the variable's type."
	if field.Nearest != "" {
		f.Next = fmt.Sprintf("Did you mean %q? Correct it or remove it.", field.Nearest)
	}
	return f
}

// Undeclared refuses each field that belongs to a VM which r changes, or to
// that VM's server, and warns of the rest.
func (e Entries) Undeclared(fields []Field, r *review.Review) Verdict {
	changed := vmsWhere(r, func(it *review.Item) bool {
		return it.Action == plan.Create || it.Action == plan.Update || it.Action == plan.Replace
	})
	servers := map[string]bool{}
	for vm := range changed {
		servers[e[vm].Server] = true
	}
	var v Verdict
	for _, field := range fields {
		if len(field.Path) == 0 {
			continue
		}
		owner, _ := plain.StepName(field.Path[0])
		f := field.Fault()
		if field.Variable == "servers" {
			v.file(f, servers[owner])
			continue
		}
		if _, isEntry := e[owner]; isEntry || changed[owner] {
			f.VM = owner
		}
		v.file(f, changed[owner])
	}
	return v
}
