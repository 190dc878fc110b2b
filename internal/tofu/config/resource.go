package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
)

var (
	metaArguments   = []string{"count", "for_each", "provider", "depends_on"}
	resourceSchemas = map[addr.Mode]*hcl.BodySchema{
		addr.Managed:   schemaOf(metaArguments, "lifecycle", "provisioner type", "connection"),
		addr.Data:      schemaOf(metaArguments, "lifecycle"),
		addr.Ephemeral: schemaOf(metaArguments, "lifecycle"),
	}
	lifecycleSchemas = map[addr.Mode]*hcl.BodySchema{
		addr.Managed: schemaOf([]string{
			"enabled", "create_before_destroy", "prevent_destroy", "destroy", "ignore_changes", "replace_triggered_by",
		},
			"precondition", "postcondition"),
		addr.Data:      schemaOf([]string{"enabled"}, "precondition", "postcondition"),
		addr.Ephemeral: schemaOf([]string{"enabled"}, "precondition", "postcondition"),
	}
)

func (d *decoder) resource(b *hcl.Block, mode addr.Mode) *Resource {
	content, body := d.split(b.Body, resourceSchemas[mode])
	life := d.lifecycle(content.Blocks, lifecycleSchemas[mode])
	address := addr.Resource{Mode: mode, Type: b.Labels[0], Name: b.Labels[1]}
	r := &Resource{
		Node: d.node(b.DefRange, address.String()), Addr: address, Body: body,
		Repeat:         d.repeat(b.DefRange, content.Attributes, life.Attributes),
		DependsOn:      d.dependsOn(content.Attributes["depends_on"]),
		CreateFirst:    d.flag(life.Attributes["create_before_destroy"], false),
		PreventDestroy: d.expr(life.Attributes["prevent_destroy"]),
		SkipDestroy:    !d.flag(life.Attributes["destroy"], true),
		Provisioners:   d.provisioners(content.Blocks),
		connection:     d.connection(content.Blocks),
		Preconditions:  d.conditions(life.Blocks, "precondition"),
		Postconditions: d.conditions(life.Blocks, "postcondition"),
		Used:           map[string]bool{},
	}
	r.resource = r
	if attr := content.Attributes["provider"]; attr != nil {
		r.provider = d.providerRef(attr.Expr)
	} else {
		name, _, _ := strings.Cut(address.Type, "_")
		r.provider = providerRef{name: name, at: b.DefRange, implied: true}
	}
	d.ignoreChanges(r, life.Attributes["ignore_changes"])
	for _, item := range d.list(life.Attributes["replace_triggered_by"]) {
		d.trigger(r, item)
	}
	declare(d, d.module.Resources, address, r)
	return r
}

func (d *decoder) ignoreChanges(r *Resource, attr *hcl.Attribute) {
	if attr != nil && hcl.ExprAsKeyword(attr.Expr) == "all" {
		r.IgnoreAll = true
		return
	}
	for _, item := range d.list(attr) {
		r.IgnoreRange = attr.Range
		tr, diags := hcl.RelTraversalForExpr(unquoted(item))
		d.note(diags)
		if !diags.HasErrors() {
			r.Ignore = append(r.Ignore, pathOf(tr))
		}
	}
}

func pathOf(tr hcl.Traversal) cty.Path {
	var path cty.Path
	for _, step := range tr {
		switch step := step.(type) {
		case hcl.TraverseAttr:
			path = path.GetAttr(step.Name)
		case hcl.TraverseIndex:
			path = path.Index(step.Key)
		}
	}
	return path
}

func (d *decoder) trigger(r *Resource, e hcl.Expression) {
	s := d.selector(e)
	if s == nil {
		return
	}
	if s.Resource.Mode != addr.Managed || len(s.Module) > 0 {
		d.fail(e.Range(), "Invalid replace_triggered_by",
			"It can name only managed resources of this module, and their attributes.")
		return
	}
	for _, ref := range s.Refs {
		if ref.Kind != RefEach && ref.Kind != RefCount {
			d.fail(ref.Range, "Invalid replace_triggered_by", "Only count.index and each.key can be used as keys here.")
		}
	}
	r.Triggers = append(r.Triggers, s)
}
