package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// This file decodes and checks the blocks that speak of the state: moved, removed and import.

var (
	movedSchema            = schemaOf([]string{"from!", "to!"})
	removedSchema          = schemaOf([]string{"from!"}, "lifecycle", "provisioner type", "connection")
	removedLifecycleSchema = schemaOf([]string{"destroy"})
	importSchema           = schemaOf([]string{"to!", "id", "identity", "for_each", "provider"})
)

func (d *decoder) target(attr *hcl.Attribute) (addr.Target, bool) {
	if attr == nil {
		return addr.Target{}, false
	}
	tr, diags := hcl.AbsTraversalForExpr(attr.Expr)
	d.note(diags)
	if diags.HasErrors() {
		return addr.Target{}, false
	}
	t, err := addr.TargetOf(tr)
	if err != nil {
		d.fail(attr.Range, "Invalid address", "%v.", err)
	} else if t.Resource.Mode == addr.Ephemeral {
		d.fail(attr.Range, "Invalid address", "No state holds an ephemeral resource.")
	}
	return t, err == nil
}

func (d *decoder) moved(b *hcl.Block) {
	attrs := d.content(b.Body, movedSchema).Attributes
	from, fromOK := d.target(attrs["from"])
	to, toOK := d.target(attrs["to"])
	if !fromOK || !toOK {
		return
	}
	if from.Resource.Mode != to.Resource.Mode || from.String() == to.String() {
		d.fail(b.DefRange, "Invalid moved block", "from and to must differ, and be both modules or both resources.")
	}
	for _, other := range d.module.Moves {
		if (other.From.String() == from.String()) != (other.To.String() == to.String()) {
			d.fail(b.DefRange, "Ambiguous moved blocks",
				"This one moves %s to %s, and another moves %s to %s.", from, to, other.From, other.To)
		}
	}
	d.module.Moves = append(d.module.Moves, Move{From: from, To: to, Range: b.DefRange})
}

func (d *decoder) removed(b *hcl.Block) {
	content := d.content(b.Body, removedSchema)
	from, ok := d.target(content.Attributes["from"])
	if !ok {
		return
	}
	if from.Resource.Mode == addr.Data || !from.Key.IsZero() || !slices.Equal(from.Module, from.Module.Static()) {
		d.fail(b.DefRange, "Invalid removed block", "from must name a managed resource or a module, without keys.")
	}
	destroy := d.flag(d.lifecycle(content.Blocks, removedLifecycleSchema).Attributes["destroy"], false)
	block := Removed{From: from, Destroy: destroy, Provisioners: d.provisioners(content.Blocks), Range: b.DefRange}
	for _, p := range block.Provisioners {
		if !p.OnDestroy || from.IsModule() {
			d.fail(p.Range, "Invalid removed block", "A provisioner here needs when = destroy, and a resource in from.")
		}
	}
	d.module.Removed = append(d.module.Removed, block)
}

func (d *decoder) importBlock(b *hcl.Block) {
	attrs := d.content(b.Body, importSchema).Attributes
	if d.module.Call != nil {
		d.fail(b.DefRange, "Invalid import block", "Only the root module can import.")
	}
	if attrs["to"] == nil {
		return
	}
	to := d.selector(attrs["to"].Expr)
	if to == nil {
		return
	}
	if to.Resource.Mode != addr.Managed || len(to.Rest) > 0 {
		d.fail(to.Range, "Invalid import block", "to must name an instance of a managed resource.")
	}
	imp := &Import{
		To: to, ID: d.expr(attrs["id"]), Identity: d.expr(attrs["identity"]), ForEach: d.expr(attrs["for_each"]),
		Range: b.DefRange,
	}
	if (imp.ID == nil) == (imp.Identity == nil) {
		d.fail(b.DefRange, "Invalid import block", "It needs either id or identity.")
	}
	if attr := attrs["provider"]; attr != nil {
		imp.provider = d.providerRef(attr.Expr)
	}
	d.module.Imports = append(d.module.Imports, imp)
}

// declares reports whether the configuration has the block that t names from within m.
func (l *linker) declares(m *Module, t addr.Target) bool {
	inner := l.config.Module(slices.Concat(m.Path, t.Module))
	return inner != nil && (t.IsModule() || inner.Resources[t.Resource] != nil)
}

// checkMoves refuses what needs no evaluation to tell. The engine checks the moves of single instances.
func (l *linker) checkMoves(m *Module) {
	next := map[string]string{}
	for _, move := range m.Moves {
		next[move.From.String()] = move.To.String()
	}
	for _, move := range m.Moves {
		keyless := !strings.Contains(move.From.String()+move.To.String(), "[")
		if keyless && l.declares(m, move.From) {
			l.faults.Add(move.StillDeclared())
		}
		at := move.To.String()
		for range m.Moves {
			at = next[at]
			if at == move.To.String() {
				l.faults.Add(fault.Config(move.Range, "Cycle in moved blocks",
					"They lead from %s back to it.", move.To).
					Then("Remove one of them."))
				break
			}
		}
	}
}

// StillDeclared is the fault of a move from an address that the configuration still has.
func (m Move) StillDeclared() error {
	return fault.Config(m.Range, "Moved object still exists",
		"This block moves %s to %s, but the configuration still has it.", m.From, m.To).
		Then("Remove the old declaration, or this block.")
}

func (l *linker) checkRemoved(m *Module) {
	for _, block := range m.Removed {
		for _, p := range block.Provisioners {
			l.refer(&Node{}, m, p.Body.Refs, []RefKind{RefSelf, RefEach, RefCount})
		}
		if l.declares(m, block.From) {
			l.faults.Add(fault.Config(block.Range, "Removed object is still declared",
				"%s is still in the configuration.", block.From).
				Then("Delete its block, or this one."))
		}
	}
}

func (l *linker) imports() {
	for _, imp := range l.config.Root.Imports {
		r := l.config.Resource(addr.Instance{Module: imp.To.Module, Resource: imp.To.Resource})
		if r == nil {
			l.faults.Add(fault.Config(imp.Range, "Import has no resource block",
				"%s is not declared.", imp.To.Module.Join(imp.To.Resource.String())).
				Then("Write its block first."))
			continue
		}
		if named := imp.provider; named.name != "" && (r.provider.implied || named.String() != r.provider.String()) {
			l.faults.Add(fault.Config(named.at, "Invalid import block",
				"It names the provider %s, and the block of %s does not.", named, r.Block()).
				Then("Set the provider in the resource's block, which alone decides."))
		}
		r.Imports = append(r.Imports, imp)
		refs := slices.Concat(cmp.Or(imp.ID, imp.Identity).Refs, imp.To.Refs)
		l.refer(&r.Node, l.config.Root, refs, Repeat{ForEach: imp.ForEach}.locals())
		if imp.ForEach != nil {
			l.refer(&r.Node, l.config.Root, imp.ForEach.Refs, nil)
		}
	}
}
