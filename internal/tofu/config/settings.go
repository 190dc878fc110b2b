package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

var settingsSchema = schemaOf([]string{"required_version", "experiments", "language"},
	"required_providers", "backend type", "cloud", "encryption", "provider_meta provider")

// settings decodes a terraform block.
func (d *decoder) settings(b *hcl.Block) {
	m := d.module
	_, overrides := b.Body.(overriding)
	content := d.content(b.Body, settingsSchema)
	d.requiredVersion(content.Attributes["required_version"])
	d.experiments(content.Attributes["experiments"])
	for _, inner := range content.Blocks {
		switch inner.Type {
		case "required_providers":
			if first := d.required; first != nil && !overrides {
				d.fail(inner.DefRange, "Duplicate required_providers",
					"Merge it into the one at %s.", fault.At(first.DefRange))
			}
			d.required = inner
			d.requirements(inner)
		case "encryption":
			m.Encryption = append(m.Encryption, inner.Body)
		case "provider_meta": // It is for a vendor's usage statistics, and is not passed on.
		case "backend", "cloud":
			if m.Backend != nil && !overrides {
				d.fail(inner.DefRange, "Duplicate backend",
					"A backend is already declared at %s.", fault.At(m.Backend.Range))
			}
			m.Backend = d.backend(inner)
		}
	}
}

func (d *decoder) backend(b *hcl.Block) *Backend {
	backend := &Backend{Type: b.Type, Range: b.DefRange}
	if len(b.Labels) > 0 {
		backend.Type = b.Labels[0]
	}
	// Other backends may hold anything, and vms_backend can still override them.
	if slices.Contains([]string{"pg", "local", "s3", "http"}, backend.Type) {
		attrs, diags := b.Body.JustAttributes()
		d.note(diags)
		backend.Args = map[string]*Expr{}
		for name, attr := range attrs {
			backend.Args[name] = d.expr(attr)
		}
	}
	return backend
}

func (d *decoder) requirements(b *hcl.Block) {
	attrs, diags := b.Body.JustAttributes()
	d.note(diags)
	for _, name := range Names(attrs) {
		d.module.Required[name] = d.requirement(attrs[name])
	}
}

func (d *decoder) requirement(attr *hcl.Attribute) Requirement {
	r := Requirement{Source: impliedSource(attr.Name)}
	pairs, diags := hcl.ExprMap(attr.Expr)
	if diags.HasErrors() {
		r.Version = d.text(attr)
		return r
	}
	for _, pair := range pairs {
		key := d.text(&hcl.Attribute{Name: "key", Expr: pair.Key, Range: pair.Key.Range()})
		value := &hcl.Attribute{Name: key, Expr: pair.Value, Range: pair.Value.Range()}
		switch key {
		case "source":
			source, err := addr.ParseProvider(d.text(value))
			if err != nil {
				d.fail(value.Range, "Invalid provider source", "%v.", err)
			}
			r.Source = source
		case "version":
			r.Version = d.text(value)
		case "configuration_aliases": // Each alias is checked where a resource uses it.
		default:
			d.fail(value.Range, "Invalid provider requirement",
				"It takes source, version and configuration_aliases, not %q.", key)
		}
	}
	return r
}

// impliedSource returns the provider that a name means when no requirement says.
func impliedSource(name string) addr.Provider {
	if name == "terraform" {
		return addr.Builtin
	}
	return addr.Provider{Host: addr.DefaultRegistry, Namespace: "hashicorp", Type: name}
}
