package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
)

// overriding marks a block of an override file that decodeModule merges by
// name: locals and terraform.
type overriding struct{ hcl.Body }

// override lays the blocks of override files over the others.
func override(base, over hcl.Blocks) (hcl.Blocks, error) {
	var faults fault.List
	for _, o := range over {
		switch o.Type {
		case "locals", "terraform":
			o.Body = overriding{o.Body}
			base = append(base, o)
			continue
		case "moved", "import", "removed", "check", "language":
			faults.Add(fault.Config(o.DefRange, "Block cannot be overridden",
				"An override file can't hold a %s block.", o.Type).
				Then("Move it to an ordinary file."))
			continue
		}
		if attr := peek(o.Body, "depends_on"); attr != nil {
			faults.Add(fault.Config(attr.Range, "Argument cannot be overridden",
				"An override file can't set depends_on.").
				Then("Set it in the original block."))
		}
		id := identity(o)
		switch i := slices.IndexFunc(base, func(b *hcl.Block) bool { return b.Type == o.Type && identity(b) == id }); {
		case i >= 0:
			base[i].Body = &layered{base: base[i].Body, over: o.Body}
		case o.Type == "provider" && peek(o.Body, "alias") == nil:
			base = append(base, o)
		default:
			faults.Add(fault.Config(o.DefRange, "Nothing to override", "No other file declares %s %s.", o.Type, id).
				Then("Correct the name, or move the block to an ordinary file."))
		}
	}
	return base, faults.Err()
}

// identity tells a block from the others of its type.
func identity(b *hcl.Block) string {
	id := strings.Join(b.Labels, ".")
	if b.Type == "provider" {
		if alias := new(decoder).text(peek(b.Body, "alias")); alias != "" {
			return id + "." + alias
		}
	}
	return id
}

func peek(body hcl.Body, name string) *hcl.Attribute {
	content, _, _ := body.PartialContent(schemaOf([]string{name}))
	return content.Attributes[name]
}

// layered is a body with another laid over it. An argument replaces its
// namesake, nested blocks replace all of their type, and lifecycle is layered in turn.
type layered struct{ base, over hcl.Body }

func (l *layered) Content(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics) {
	base, baseDiags := l.base.Content(lenient(schema))
	over, overDiags := l.over.Content(lenient(schema))
	content, diags := mergeContent(schema, base, over)
	return content, slices.Concat(baseDiags, overDiags, diags)
}

func (l *layered) PartialContent(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Body, hcl.Diagnostics) {
	base, baseRest, baseDiags := l.base.PartialContent(lenient(schema))
	over, overRest, overDiags := l.over.PartialContent(lenient(schema))
	content, diags := mergeContent(schema, base, over)
	return content, &layered{base: baseRest, over: overRest}, slices.Concat(baseDiags, overDiags, diags)
}

func (l *layered) JustAttributes() (hcl.Attributes, hcl.Diagnostics) {
	base, baseDiags := l.base.JustAttributes()
	over, overDiags := l.over.JustAttributes()
	attrs := hcl.Attributes{}
	maps.Copy(attrs, base)
	maps.Copy(attrs, over)
	return attrs, slices.Concat(baseDiags, overDiags)
}

func (l *layered) MissingItemRange() hcl.Range { return l.base.MissingItemRange() }

// lenient returns schema with nothing required, since either layer may supply an argument.
func lenient(schema *hcl.BodySchema) *hcl.BodySchema {
	out := &hcl.BodySchema{Blocks: schema.Blocks}
	for _, a := range schema.Attributes {
		out.Attributes = append(out.Attributes, hcl.AttributeSchema{Name: a.Name})
	}
	return out
}

func mergeContent(schema *hcl.BodySchema, base, over *hcl.BodyContent) (*hcl.BodyContent, hcl.Diagnostics) {
	out := &hcl.BodyContent{Attributes: hcl.Attributes{}, MissingItemRange: base.MissingItemRange}
	maps.Copy(out.Attributes, base.Attributes)
	maps.Copy(out.Attributes, over.Attributes)
	replaced := map[string]bool{}
	for _, b := range over.Blocks {
		replaced[producedType(b.Type, b.Labels)] = true
	}
	for _, b := range base.Blocks {
		if !replaced[producedType(b.Type, b.Labels)] {
			out.Blocks = append(out.Blocks, b)
		}
	}
	for _, b := range over.Blocks {
		if under := base.Blocks.OfType("lifecycle"); b.Type == "lifecycle" && len(under) > 0 {
			both := *b
			both.Body = &layered{base: under[0].Body, over: b.Body}
			b = &both
		}
		out.Blocks = append(out.Blocks, b)
	}
	var diags hcl.Diagnostics
	for _, a := range schema.Attributes {
		if a.Required && out.Attributes[a.Name] == nil {
			diags = append(diags, &hcl.Diagnostic{
				Severity: hcl.DiagError, Summary: "Missing required argument",
				Detail: "Neither this block nor its override sets " + a.Name + ".", Subject: &out.MissingItemRange,
			})
		}
	}
	return out, diags
}

// producedType returns the type of the blocks that a nested block stands for.
func producedType(blockType string, labels []string) string {
	if blockType == "dynamic" && len(labels) > 0 {
		return labels[0]
	}
	return blockType
}
