package impactrows

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// Guest is a row with a place to run. Its texts reach the configuration as values, never as source.
type Guest struct {
	Row
	Type string // the resource type
	Base string // what Before is laid over

	Node, Store, Bridge string
	Hostname, Note      string // its name and its description begin with these, also after the change
	VMID                int
	SpareVMID           int    // for the row that changes vm_id
	Over                string // laid over Base, in the same form
}

// Address returns the address of the guest's resource.
func (g Guest) Address() string { return g.Type + "." + g.Name }

// Value returns the resource's arguments, as they are before or after the change.
func (g Guest) Value(changed bool) (cty.Value, error) {
	layers := []string{g.Base, g.Over, g.Before}
	if changed {
		layers = append(layers, g.After)
	}
	v := cty.EmptyObjectVal
	for _, layer := range layers {
		over, err := g.Object(layer)
		if err != nil {
			return cty.NilVal, err
		}
		v = overlay(v, over)
	}
	return v, nil
}

// Object evaluates one layer.
func (g Guest) Object(layer string) (cty.Value, error) {
	scope := &hcl.EvalContext{
		Functions: map[string]function.Function{"merge": stdlib.MergeFunc},
		Variables: map[string]cty.Value{
			"node": cty.StringVal(g.Node), "store": cty.StringVal(g.Store), "bridge": cty.StringVal(g.Bridge),
			"hostname": cty.StringVal(g.Hostname), "note": cty.StringVal(g.Note),
			"vmid": cty.NumberIntVal(int64(g.VMID)), "spare_vmid": cty.NumberIntVal(int64(g.SpareVMID)),
		},
	}
	named, err := evaluate(parts, scope)
	if err != nil {
		return cty.NilVal, err
	}
	maps.Copy(scope.Variables, named.AsValueMap())
	return evaluate(layer, scope)
}

func evaluate(layer string, scope *hcl.EvalContext) (cty.Value, error) {
	var v cty.Value
	expr, diags := hclsyntax.ParseExpression([]byte("{"+layer+"}"), "row", hcl.InitialPos)
	if !diags.HasErrors() {
		v, diags = expr.Value(scope)
	}
	if diags.HasErrors() {
		return cty.NilVal, fmt.Errorf("%s: %w", layer, diags)
	}
	return v, nil
}

// Config returns a resource for each guest, as it is before or after its change.
func Config(guests []Guest, changed bool) ([]byte, error) {
	file := hclwrite.NewEmptyFile()
	for _, g := range guests {
		v, err := g.Value(changed)
		if err != nil {
			return nil, err
		}
		fill(file.Body().AppendNewBlock("resource", []string{g.Type, g.Name}).Body(), v)
	}
	return file.Bytes(), nil
}

func overlay(under, over cty.Value) cty.Value {
	if under == cty.NilVal || !under.Type().IsObjectType() || !over.Type().IsObjectType() {
		return over
	}
	merged := map[string]cty.Value{}
	maps.Copy(merged, under.AsValueMap())
	for name, v := range over.AsValueMap() {
		if merged[name] = overlay(merged[name], v); v.IsNull() {
			delete(merged, name)
		}
	}
	return cty.ObjectVal(merged)
}

// fill writes objects, and lists of them, as blocks.
func fill(body *hclwrite.Body, v cty.Value) {
	attributes := v.AsValueMap()
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		blocks := []cty.Value{attributes[name]}
		if blocks[0].Type().IsTupleType() {
			blocks = blocks[0].AsValueSlice()
		}
		if !blocks[0].Type().IsObjectType() {
			body.SetAttributeValue(name, attributes[name])
			continue
		}
		for _, block := range blocks {
			fill(body.AppendNewBlock(name, nil).Body(), block)
		}
	}
}
