package config

import (
	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// providerRef is NAME, NAME.ALIAS or NAME.ALIAS[KEY], as one module writes it.
type providerRef struct {
	name, alias string
	key         *Expr
	at          hcl.Range
	implied     bool // by the resource's type
}

func (p providerRef) String() string {
	if p.alias == "" {
		return p.name
	}
	return p.name + "." + p.alias
}

var providerSchema = schemaOf([]string{"alias", "version", "for_each"})

func (d *decoder) provider(b *hcl.Block) {
	content, body := d.split(b.Body, providerSchema)
	ref := providerRef{name: b.Labels[0], alias: d.text(content.Attributes["alias"])}
	p := &Provider{
		Node: d.node(b.DefRange, "provider."+ref.String()), Name: ref.name, Alias: ref.alias, Body: body,
		ForEach: d.expr(content.Attributes["for_each"]), version: d.text(content.Attributes["version"]),
	}
	if p.ForEach != nil && p.Alias == "" {
		d.fail(b.DefRange, "Missing alias", "A provider block with for_each needs an alias.")
	}
	// An empty block gives way to a provider that the caller passes in.
	call := d.module.Call
	if call == nil || call.providers[ref.String()].name == "" || len(body.ByName) > 0 || p.ForEach != nil {
		declare(d, d.module.Providers, ref.String(), p)
	}
}

func (d *decoder) providerRef(e hcl.Expression) providerRef {
	ref := providerRef{at: e.Range()}
	parts := partsOf(unquoted(e))
	if len(parts) > 0 {
		var key hcl.Expression
		ref.name = parts[0].Name
		ref.alias, key, parts = cutNamed(parts[1:])
		if key != nil {
			ref.key = d.wrap(key)
		}
	}
	if ref.name == "" || len(parts) > 0 {
		d.fail(ref.at, "Invalid provider reference", "Write NAME, NAME.ALIAS or NAME.ALIAS[KEY].")
	}
	return ref
}

func (d *decoder) passedProviders(attr *hcl.Attribute) map[string]providerRef {
	if attr == nil {
		return nil
	}
	pairs, diags := hcl.ExprMap(attr.Expr)
	d.note(diags)
	passed := map[string]providerRef{}
	for _, pair := range pairs {
		passed[d.providerRef(pair.Key).String()] = d.providerRef(pair.Value)
	}
	return passed
}

// source returns the provider that a local name means in m.
func (m *Module) source(name string) addr.Provider {
	if r, ok := m.Required[name]; ok {
		return r.Source
	}
	return impliedSource(name)
}

// ProviderBlock returns m's block for a provider and alias, or nil.
func (m *Module) ProviderBlock(source addr.Provider, alias string) *Provider {
	for _, name := range Names(m.Providers) {
		if p := m.Providers[name]; p.Source == source && p.Alias == alias {
			return p
		}
	}
	return nil
}

// Unrequired returns a fault if r's module names no source for its provider, while another module names one elsewhere.
func (c *Config) Unrequired(r *Resource) error {
	name, got := r.provider.name, r.Binding.Provider.Source
	if _, required := r.Module.Required[name]; required {
		return nil
	}
	for _, m := range c.Modules {
		if meant := m.source(name); meant != got {
			return fault.Config(r.Range, "Provider has no source here",
				"This module does not require %s, so the name means %s.", name, got.Short()).
				Then("Add %s = { source = %q } to its required_providers. A module does not inherit that.",
					name, meant.Short())
		}
	}
	return nil
}

// EmptyProvider returns the block that stands in for a default provider that the root does not configure.
func (c *Config) EmptyProvider(source addr.Provider) *Provider {
	return &Provider{
		Node:   Node{Module: c.Root, label: "provider." + source.Type},
		Source: source, Name: source.Type, Body: &Body{Body: hcl.EmptyBody()},
	}
}

// bind follows a provider reference of m's up through the module calls to the block that configures it.
func bind(c *Config, m *Module, ref providerRef, user string) (Binding, error) {
	source := m.source(ref.name)
	b := Binding{Key: ref.key}
	for {
		b.Provider = m.ProviderBlock(source, ref.alias)
		if b.Provider != nil {
			break
		}
		passed, isPassed := m.passed(source, ref.alias)
		switch {
		case isPassed:
			if given := m.Call.Module.source(passed.name); given != source {
				return b, fault.Config(passed.at, "Wrong provider",
					"%s needs %s, but is given %s.", m.Path, source.Short(), given.Short()).
					Then("Name the same source in the required_providers of both modules.")
			}
			ref = passed
			if ref.key != nil {
				b.Key, b.Call = ref.key, m.Call
			}
			m = m.Call.Module
		case ref.alias != "":
			return b, fault.Config(ref.at, "Provider configuration not found",
				"%s needs the provider %s, which is neither declared nor passed in.", user, ref).
				Then("Declare it, or add it to the module's providers argument.")
		case m.Call != nil:
			m = m.Call.Module
		default:
			m.Providers[source.String()] = c.EmptyProvider(source)
		}
	}
	if (b.Key == nil) != (b.Provider.ForEach == nil) {
		return b, fault.Config(ref.at, "Invalid provider reference",
			"%s needs a key in brackets if its provider block has for_each, and only then.", ref)
	}
	return b, nil
}

// passed returns what m's caller gives it for a provider and alias.
func (m *Module) passed(source addr.Provider, alias string) (providerRef, bool) {
	if m.Call != nil {
		for _, local := range append(Names(m.Required), source.Type) {
			ref, ok := m.Call.providers[providerRef{name: local, alias: alias}.String()]
			if ok && m.source(local) == source {
				return ref, true
			}
		}
	}
	return providerRef{}, false
}
