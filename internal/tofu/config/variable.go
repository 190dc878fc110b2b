package config

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/budget"
)

var variableSchema = schemaOf([]string{
	"type", "default", "description", "sensitive", "nullable", "ephemeral", "deprecated", "const",
}, "validation")

var reservedVariables = []string{
	"source", "version", "providers", "count", "for_each", "lifecycle", "depends_on", "locals",
}

func (d *decoder) variable(b *hcl.Block) {
	content := d.content(b.Body, variableSchema)
	v := &Variable{
		Node: d.node(b.DefRange, "var."+b.Labels[0]), Name: b.Labels[0], Type: cty.DynamicPseudoType,
		Sensitive:   d.flag(content.Attributes["sensitive"], false),
		Ephemeral:   d.flag(content.Attributes["ephemeral"], false),
		Nullable:    d.flag(content.Attributes["nullable"], true),
		Validations: d.conditions(content.Blocks, "validation"),
	}
	d.description(content.Attributes["description"])
	for _, c := range v.Validations {
		itself := func(r Ref) bool { return r.Kind == RefVariable && r.Name == v.Name }
		if c.Test != nil && !slices.ContainsFunc(c.Test.Refs, itself) {
			d.fail(c.Test.Range(), "Invalid condition", "It must refer to var.%s, which it is to check.", v.Name)
		}
	}
	if slices.Contains(reservedVariables, v.Name) {
		d.fail(b.DefRange, "Invalid name",
			"%q means something else in a module block, so no variable can have that name.", v.Name)
	}
	if attr := content.Attributes["const"]; attr != nil {
		v.constant = new(d.flag(attr, false))
	}
	if attr := content.Attributes["type"]; attr != nil {
		v.Typed = true
		v.Type, v.Defaults = d.typeOf(attr.Expr)
	}
	if attr := content.Attributes["default"]; attr != nil {
		d.defaultOf(v, attr)
	}
	declare(d, d.module.Variables, v.Name, v)
}

func (d *decoder) typeOf(e hcl.Expression) (cty.Type, *typeexpr.Defaults) {
	switch hcl.ExprAsKeyword(e) {
	case "list":
		return cty.List(cty.DynamicPseudoType), nil
	case "map":
		return cty.Map(cty.DynamicPseudoType), nil
	}
	t, defaults, diags := typeexpr.TypeConstraintWithDefaults(e)
	d.note(diags)
	if diags.HasErrors() {
		return cty.DynamicPseudoType, nil
	}
	return t, defaults
}

func (d *decoder) defaultOf(v *Variable, attr *hcl.Attribute) {
	raw, diags := attr.Expr.Value(nil)
	d.note(diags)
	if diags.HasErrors() {
		return
	}
	value, err := v.Convert(raw)
	switch {
	case err != nil:
		d.fail(attr.Range, "Invalid default", "The default of var.%s does not fit its type: %v.", v.Name, err)
	case value.IsNull() && !v.Nullable:
		d.fail(attr.Range, "Invalid default", "The default of var.%s is null, but nullable is false.", v.Name)
	default:
		v.Default = value
	}
}

// Convert fills in the optional attributes that value leaves out, and converts it to v's type.
func (v *Variable) Convert(value cty.Value) (cty.Value, error) {
	if v.Defaults != nil && !value.IsNull() {
		value = v.Defaults.Apply(value)
	}
	if converted, ok := convertEach(value, v.Type); ok {
		return converted, nil
	}
	return convert.Convert(value, v.Type)
}

// Argument returns the value that v takes when a module block gives it one at r.
func (v *Variable) Argument(b *budget.Budget, given cty.Value, r hcl.Range) (cty.Value, error) {
	converted, err := v.convertWithin(b, given, r)
	switch {
	case err != nil:
		return cty.DynamicVal, err
	case v.Nullable || !converted.IsNull():
		return converted, nil
	case v.Required():
		return cty.DynamicVal, fault.Config(r, "Invalid value for variable", "%s must not be null.", v.Name)
	}
	return v.Default, nil
}

func (v *Variable) convertWithin(b *budget.Budget, given cty.Value, r hcl.Range) (cty.Value, error) {
	// Each instance of a module may be given the whole fleet, which must cost nothing unless it is converted.
	if v.Type == cty.DynamicPseudoType || (v.Defaults == nil && v.Type.Equals(given.Type())) {
		return given, nil
	}
	return b.Run(r, nil, func(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		if !budget.Admit(ctx, given, r) {
			return cty.DynamicVal, nil
		}
		converted, err := v.Convert(given)
		if err != nil {
			return cty.DynamicVal, hcl.Diagnostics{{
				Severity: hcl.DiagError, Summary: "Invalid value for variable", Subject: &r,
				Detail: fmt.Sprintf("The value for %s does not fit its type: %v.", v.Name, err),
			}}
		}
		return converted, nil
	})
}

// convertEach converts to a map one element at a time. cty compares the type of
// each element with that of every other, which takes seconds for a large fleet.
func convertEach(value cty.Value, want cty.Type) (cty.Value, bool) {
	if !want.IsMapType() || want.HasDynamicTypes() || !value.Type().IsObjectType() || value.IsMarked() ||
		!value.IsKnown() || value.IsNull() {
		return value, false
	}
	elements := value.AsValueMap()
	for key, element := range elements {
		var err error
		if elements[key], err = convert.Convert(element, want.ElementType()); err != nil {
			return value, false
		}
	}
	if len(elements) == 0 || !cty.CanMapVal(elements) {
		return value, false
	}
	return cty.MapVal(elements), true
}

// Required reports whether v has no default.
func (v *Variable) Required() bool { return v.Default.Type() == cty.NilType }
