package provider_test

import (
	"testing"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/provider"
)

func TestTerraformData(t *testing.T) {
	const typ = "terraform_data"
	ctx := t.Context()
	p, b := must(provider.Builtin().Start(ctx)), must(provider.Builtin().Schema(ctx)).Resource(addr.Managed, typ).Block
	now := provider.Object{Value: cty.NullVal(b.Type())}
	for _, step := range []struct {
		name            string
		input, triggers cty.Value
		same, replaces  bool
	}{
		{"create", cty.StringVal("a"), cty.True, false, false},
		{"nothing", cty.StringVal("a"), cty.True, true, false},
		{"input of another type", cty.TupleVal([]cty.Value{cty.Zero}), cty.True, false, false},
		{"trigger", cty.StringVal("a"), cty.False, false, true},
	} {
		config := with(b, map[string]cty.Value{"input": step.input, "triggers_replace": step.triggers})
		planned := ok(p.Plan(ctx, typ, now, change.Proposed(b, now.Value, config), config))
		if planned.Value.RawEquals(now.Value) != step.same || len(planned.RequiresReplace) > 0 != step.replaces {
			t.Errorf("%s: planned %#v", step.name, planned)
		}
		next := ok(p.Apply(ctx, typ, now.Value, planned.Object, config))
		if !next.Value.GetAttr("output").RawEquals(step.input) ||
			!now.Value.IsNull() && next.Value.GetAttr("id") == now.Value.GetAttr("id") == step.replaces {
			t.Errorf("%s: from %#v to %#v", step.name, now.Value, next.Value)
		}
		now.Value = ok(p.Upgrade(ctx, typ, 0, must(ctyjson.Marshal(next.Value, b.Type())), nil))
	}

	_, err := p.Validate(ctx, addr.Managed, typ, with(b, map[string]cty.Value{"output": cty.True}))
	_ = onlyFault(t, err, fault.Configuration)
	moved := ok(p.Move(ctx, addr.Provider{}, "null_resource", 0, []byte(`{"id":"7","triggers":{"a":"b"}}`), nil, typ))
	want := with(b, map[string]cty.Value{
		"id": cty.StringVal("7"), "triggers_replace": cty.ObjectVal(map[string]cty.Value{"a": cty.StringVal("b")}),
	})
	if !moved.Value.RawEquals(want) {
		t.Errorf("a null_resource became %#v", moved.Value)
	}
}
