package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/schema"
)

var builtinFunctions = map[string]*schema.Function{
	"decode_tfvars": {Params: []function.Parameter{{Name: "content", Type: cty.String}}, Result: cty.DynamicPseudoType},
	"encode_tfvars": {Params: []function.Parameter{{Name: "input", Type: cty.DynamicPseudoType}}, Result: cty.String},
	"encode_expr":   {Params: []function.Parameter{{Name: "expr", Type: cty.DynamicPseudoType}}, Result: cty.String},
}

func (builtin) Functions(context.Context) (map[string]*schema.Function, error) {
	return builtinFunctions, nil
}

func (builtin) Call(_ context.Context, name string, _ *schema.Function, args []cty.Value) (cty.Value, error) {
	switch name {
	case "decode_tfvars":
		return decodeTFVars(args[0].AsString())
	case "encode_tfvars":
		return encodeTFVars(args[0])
	}
	return cty.StringVal(string(hclwrite.Format(hclwrite.TokensForValue(args[0]).Bytes()))), nil
}

func decodeTFVars(text string) (cty.Value, error) {
	body, diags := budget.ParseConfig([]byte(text), "content")
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	attrs, diags := body.JustAttributes()
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	values, within := map[string]cty.Value{}, budget.New()
	for name, attr := range attrs {
		var err error
		if values[name], err = within.Value(attr.Expr, &hcl.EvalContext{}); err != nil {
			return cty.NilVal, errors.New(err.Error()) // As a fault, it would pass for one of the provider itself.
		}
	}
	return cty.ObjectVal(values), nil
}

func encodeTFVars(object cty.Value) (cty.Value, error) {
	if !object.Type().IsObjectType() {
		return cty.NilVal, errors.New("it takes an object")
	}
	file := hclwrite.NewEmptyFile()
	for name, value := range object.Elements() {
		if !hclsyntax.ValidIdentifier(name.AsString()) {
			return cty.NilVal, fmt.Errorf("%q cannot be the name of a variable", name.AsString())
		}
		file.Body().SetAttributeValue(name.AsString(), value)
	}
	return cty.StringVal(string(file.Bytes())), nil
}
