package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/schema"
)

// Builtin returns the provider of terraform_data, which needs no process. It
// has the schema of terraform_remote_state too, but leaves reading that to its caller.
func Builtin() Plugin { return builtin{} }

// builtin is both the Plugin and its instances, as it has no state.
type builtin struct{}

const dataType = "terraform_data"

var dataResource = &schema.Resource{Block: &schema.Block{
	Description: "Holds a value in the state, and is replaced when another value changes.",
	Attributes: map[string]*schema.Attribute{
		"id":     {Type: cty.String, Computed: true, Description: "Unique to this instance."},
		"input":  {Type: cty.DynamicPseudoType, Optional: true, Description: "The value to hold."},
		"output": {Type: cty.DynamicPseudoType, Computed: true, Description: "The input, once applied."},
		"triggers_replace": {
			Type: cty.DynamicPseudoType, Optional: true, Description: "A change of this value replaces the instance.",
		},
	},
}}

var remoteState = &schema.Resource{Block: &schema.Block{
	Description: "Reads the outputs of another configuration's state.",
	Attributes: map[string]*schema.Attribute{
		"backend": {Type: cty.String, Required: true, Description: "Where that state is kept: local, pg, s3 or http."},
		"config":  {Type: cty.DynamicPseudoType, Optional: true, Description: "The arguments of that backend."},
		"defaults": {
			Type: cty.DynamicPseudoType, Optional: true, Description: "Values for the outputs that the state lacks.",
		},
		"outputs":   {Type: cty.DynamicPseudoType, Computed: true, Description: "The outputs of its root module."},
		"workspace": {Type: cty.String, Optional: true, Description: "The workspace to read, if not the default one."},
	},
}}

var builtinSchema = sync.OnceValue(func() *schema.Provider {
	s := schema.NewProvider(&schema.Block{})
	s.Functions = builtinFunctions
	s.Define(addr.Managed, dataType, func() *schema.Resource { return dataResource })
	s.Define(addr.Data, "terraform_remote_state", func() *schema.Resource { return remoteState })
	return s
})

func (builtin) Schema(context.Context) (*schema.Provider, error) { return builtinSchema(), nil }
func (b builtin) Start(context.Context) (Provider, error)        { return b, nil }
func (builtin) Warm(int)                                         {}
func (builtin) Close()                                           {}

func (builtin) Configure(context.Context, cty.Value) (fault.List, error) { return nil, nil }

func (builtin) Validate(_ context.Context, mode addr.Mode, typ string, config cty.Value) (fault.List, error) {
	r := builtinSchema().Resource(mode, typ)
	if r == nil {
		return nil, unknownType(typ, builtinSchema(), mode)
	}
	var errs fault.List
	for _, name := range slices.Sorted(maps.Keys(r.Block.Attributes)) {
		var f *fault.Fault
		if value := config.GetAttr(name); r.Block.Attributes[name].Computed && !value.IsNull() {
			f = fault.New(fault.Configuration, "Attribute is read-only", "%s sets %q itself.", typ, name).
				Then("Remove the argument.")
		} else if r == remoteState && value.IsKnown() {
			f = checkRemoteArgument(name, value)
		}
		if f != nil {
			f.Cause = PathError{Path: cty.GetAttrPath(name)}
			errs.Add(f)
		}
	}
	return nil, errs.Err()
}

func checkRemoteArgument(name string, value cty.Value) *fault.Fault {
	switch t := value.Type(); {
	case name == "backend" && value.IsNull():
		return fault.New(fault.Configuration, "Missing required argument", "backend is null.").
			Then("Set it to local, pg, s3 or http.")
	case name == "backend" && !slices.Contains([]string{"local", "pg", "s3", "http"}, value.AsString()):
		return fault.New(fault.Configuration, "Not supported",
			"A terraform_remote_state in the backend %.100q is not supported by fleet.vms; "+
				"only local, pg, s3 and http are.", value.AsString()).
			Then("Pass those values in as variables.")
	case (name == "config" || name == "defaults") && !value.IsNull() && !t.IsObjectType() && !t.IsMapType():
		return fault.New(fault.Configuration, "Invalid "+name, "It is a %s.", t.FriendlyName()).
			Then("Write it as { NAME = VALUE }.")
	}
	return nil
}

func (builtin) Upgrade(
	_ context.Context, typ string, version int64, attributes []byte, _ map[string]string,
) (cty.Value, fault.List, error) {
	t := dataResource.Block.Type()
	if typ != dataType {
		return cty.NullVal(t), nil, unknownType(typ, builtinSchema(), addr.Managed)
	}
	attributes, err := upgradable(dataResource, typ, version, attributes)
	if err != nil {
		return cty.NullVal(t), nil, err
	}
	v, err := ctyjson.Unmarshal(attributes, t)
	if err != nil {
		return cty.NullVal(t), nil, unreadable(typ, err)
	}
	return v, nil, nil
}

// Move takes over a null_resource, whose triggers become triggers_replace.
func (builtin) Move(
	_ context.Context, _ addr.Provider, fromType string, _ int64, attributes, _ []byte, typ string,
) (Object, fault.List, error) {
	none := Object{Value: cty.NullVal(dataResource.Block.Type())}
	if fromType != "null_resource" || typ != dataType {
		return none, nil, cannotMove(fromType, typ)
	}
	old, err := ctyjson.Unmarshal(attributes,
		cty.Object(map[string]cty.Type{"id": cty.String, "triggers": cty.Map(cty.String)}))
	if err != nil {
		return none, nil, unreadable(fromType, err)
	}
	fields := dataResource.Block.Empty().AsValueMap()
	if old.IsNull() {
		return none, nil, cannotMove(fromType, typ)
	}
	fields["id"] = old.GetAttr("id")
	if triggers := old.GetAttr("triggers"); !triggers.IsNull() {
		fields["triggers_replace"] = cty.ObjectVal(triggers.AsValueMap())
	}
	return Object{Value: cty.ObjectVal(fields)}, nil, nil
}

func (builtin) Read(_ context.Context, _ string, prior Object) (Object, fault.List, error) {
	return prior, nil, nil
}

func (builtin) Plan(_ context.Context, _ string, prior Object, proposed, _ cty.Value) (Planned, fault.List, error) {
	if proposed.IsNull() {
		return Planned{Object: Object{Value: cty.NullVal(dataResource.Block.Type())}}, nil, nil
	}
	var planned Planned
	fields := proposed.AsValueMap()
	input := fields["input"]
	differs := func(name string) bool { return !prior.Value.GetAttr(name).RawEquals(fields[name]) }
	switch {
	case prior.Value.IsNull() || differs("triggers_replace"):
		fields["id"], fields["output"] = cty.UnknownVal(cty.String).RefineNotNull(), cty.UnknownVal(input.Type())
		if input.IsNull() {
			fields["output"] = input
		}
		if !prior.Value.IsNull() {
			planned.RequiresReplace = []cty.Path{cty.GetAttrPath("triggers_replace")}
		}
	case differs("input"):
		fields["output"] = cty.UnknownVal(input.Type())
	}
	planned.Value = cty.ObjectVal(fields)
	return planned, nil, nil
}

func (builtin) Apply(
	_ context.Context, _ string, _ cty.Value, planned Object, _ cty.Value,
) (Object, fault.List, error) {
	if planned.Value.IsNull() {
		return Object{Value: cty.NullVal(dataResource.Block.Type())}, nil, nil
	}
	fields := planned.Value.AsValueMap()
	if !fields["output"].IsKnown() {
		fields["output"] = fields["input"]
	}
	if !fields["id"].IsKnown() {
		fields["id"] = cty.StringVal(uuid.NewString())
	}
	return Object{Value: cty.ObjectVal(fields)}, nil, nil
}

func (builtin) Import(_ context.Context, _, id string) (Object, fault.List, error) {
	fields := dataResource.Block.Empty().AsValueMap()
	fields["id"] = cty.StringVal(id)
	return Object{Value: cty.ObjectVal(fields)}, nil, nil
}

func (builtin) ReadData(_ context.Context, typ string, _ cty.Value) (cty.Value, fault.List, error) {
	return cty.NullVal(cty.DynamicPseudoType), nil, unknownType(typ, builtinSchema(), addr.Data)
}

func (builtin) Identity(context.Context, string) (*schema.Block, error) { return nil, nil }

func (builtin) ImportIdentity(_ context.Context, typ string, _ cty.Value) (Object, fault.List, error) {
	return Object{}, nil, fmt.Errorf("%s has no identity", typ)
}

func (builtin) Open(_ context.Context, typ string, _ cty.Value) (cty.Value, Lease, fault.List, error) {
	return cty.NullVal(cty.DynamicPseudoType), nil, nil, unknownType(typ, builtinSchema(), addr.Ephemeral)
}
