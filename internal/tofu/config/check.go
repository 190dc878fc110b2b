package config

import (
	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// Check is a check block.
type Check struct {
	Node
	Data    *Resource // its scoped data source, which is among the module's Resources too; may be nil
	Asserts []Condition
}

var checkSchema = schemaOf(nil, "data type name", "assert")

func (d *decoder) check(b *hcl.Block) {
	content := d.content(b.Body, checkSchema)
	c := &Check{Node: d.node(b.DefRange, "check."+b.Labels[0]), Asserts: d.conditions(content.Blocks, "assert")}
	if len(c.Asserts) == 0 {
		d.fail(b.DefRange, "Invalid check block", "It needs at least one assert block.")
	}
	for _, inner := range content.Blocks.OfType("data") {
		if c.Data != nil {
			d.fail(inner.DefRange, "Invalid check block", "It can have only one data block.")
		}
		c.Data = d.resource(inner, addr.Data)
		c.Data.Check = c
		if len(c.Data.exprs())+len(c.Data.Preconditions)+len(c.Data.Postconditions) > 0 {
			d.fail(inner.DefRange, "Invalid check block", "Its data block can have no count, for_each or lifecycle.")
		}
	}
	declare(d, d.module.Checks, b.Labels[0], c)
}

func (l *linker) check(c *Check) {
	l.member(&c.Node)
	l.refer(&c.Node, c.Module, conditionRefs(c.Asserts), nil)
}

// checkScope refuses a reference to a scoped data source from outside its check block.
func (l *linker) checkScope(from *Node, r *Resource, ref Ref) {
	if r.Check != nil && from != &r.Check.Node {
		l.faults.Add(fault.Config(ref.Range, "Reference to a scoped data source",
			"%s can be used only within %s.", r.Addr, r.Check.label).
			Then("Move its block out of the check block."))
	}
}

// HasChecks reports whether a module, or one below it, has a check block. m is nil if it was not loaded.
func (m *Module) HasChecks() bool {
	if m == nil {
		return false
	}
	for _, call := range m.Calls {
		if call.Child.HasChecks() {
			return true
		}
	}
	return len(m.Checks) > 0
}
