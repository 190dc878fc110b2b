package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"fleet.vms/internal/tofu/addr"
)

var fileSchema = schemaOf(nil,
	"terraform", "language", "provider name", "variable name", "locals", "output name", "module name",
	"resource type name", "data type name", "ephemeral type name", "moved", "import", "removed", "check name")

func decodeModule(m *Module, blocks hcl.Blocks) error {
	m.Variables, m.Locals, m.Outputs = map[string]*Variable{}, map[string]*Local{}, map[string]*Output{}
	m.Resources, m.Calls = map[addr.Resource]*Resource{}, map[string]*Call{}
	m.Providers, m.Required = map[string]*Provider{}, map[string]Requirement{}
	m.Checks, m.Functions = map[string]*Check{}, map[string]*Function{}
	d := &decoder{module: m}
	m.whole = Node{Module: m, label: m.Path.String()}
	for _, b := range blocks {
		for _, label := range b.Labels {
			if !hclsyntax.ValidIdentifier(label) {
				d.fail(b.DefRange, "Invalid name",
					"%q must start with a letter, and hold only letters, digits, _ and -.", label)
			}
		}
		d.block(b)
	}
	return d.faults.Err()
}

func (d *decoder) block(b *hcl.Block) {
	switch b.Type {
	case "terraform":
		d.settings(b)
	case "language":
		d.language(b)
	case "provider":
		d.provider(b)
	case "variable":
		d.variable(b)
	case "locals":
		d.locals(b)
	case "output":
		d.output(b)
	case "module":
		d.call(b)
	case "resource":
		d.resource(b, addr.Managed)
	case "data":
		d.resource(b, addr.Data)
	case "moved":
		d.moved(b)
	case "import":
		d.importBlock(b)
	case "removed":
		d.removed(b)
	case "ephemeral":
		d.resource(b, addr.Ephemeral)
	case "check":
		d.check(b)
	}
}

func (d *decoder) locals(b *hcl.Block) {
	attrs, diags := b.Body.JustAttributes()
	d.note(diags)
	_, overrides := b.Body.(overriding)
	for _, name := range Names(attrs) {
		if overrides && d.module.Locals[name] == nil {
			d.fail(attrs[name].Range, "Nothing to override", "No other file declares local.%s.", name)
		} else if overrides {
			delete(d.module.Locals, name)
		}
		declare(d, d.module.Locals, name,
			&Local{Node: d.node(attrs[name].Range, "local."+name), Value: d.expr(attrs[name])})
	}
}

var outputSchema = schemaOf([]string{
	"value!", "description", "sensitive", "ephemeral", "deprecated", "depends_on",
}, "precondition")

func (d *decoder) output(b *hcl.Block) {
	content := d.content(b.Body, outputSchema)
	o := &Output{
		Node: d.node(b.DefRange, "output."+b.Labels[0]), Name: b.Labels[0],
		Value:         d.expr(content.Attributes["value"]),
		Sensitive:     d.flag(content.Attributes["sensitive"], false),
		Ephemeral:     d.flag(content.Attributes["ephemeral"], false),
		DependsOn:     d.dependsOn(content.Attributes["depends_on"]),
		Preconditions: d.conditions(content.Blocks, "precondition"),
	}
	d.description(content.Attributes["description"])
	if o.Ephemeral && d.module.Call == nil {
		d.fail(b.DefRange, "Invalid output", "The root module's outputs are stored, so none can be ephemeral.")
	}
	declare(d, d.module.Outputs, o.Name, o)
}

var (
	callSchema = schemaOf([]string{
		"source!", "version", "count", "for_each", "depends_on", "providers",
	}, "lifecycle")
	callLifecycleSchema = schemaOf([]string{"enabled"})
)

func (d *decoder) call(b *hcl.Block) {
	content, rest := d.split(b.Body, callSchema)
	c := &Call{
		Node: d.node(b.DefRange, "module."+b.Labels[0]), Name: b.Labels[0],
		Repeat: d.repeat(b.DefRange, content.Attributes,
			d.lifecycle(content.Blocks, callLifecycleSchema).Attributes),
		DependsOn: d.dependsOn(content.Attributes["depends_on"]),
		Args:      map[string]*Expr{},
		source:    d.expr(content.Attributes["source"]), version: d.expr(content.Attributes["version"]),
		providers: d.passedProviders(content.Attributes["providers"]),
	}
	for name, attr := range d.content(rest, schemaOf(Names(rest.ByName))).Attributes {
		c.Args[name] = &Expr{Expression: attr.Expr, Refs: rest.ByName[name]}
	}
	declare(d, d.module.Calls, c.Name, c)
}
