package schema_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/schema"
)

type attributes = map[string]*schema.Attribute

var (
	inner = &schema.Block{Attributes: attributes{
		"a": {Type: cty.String, Required: true},
		"k": {Type: cty.String, Optional: true, Sensitive: true, WriteOnly: true},
	}}
	// older is what the older SDK can declare.
	older = &schema.Block{
		Attributes: attributes{
			"n":   {Type: cty.Number, Optional: true},
			"nic": {Type: cty.List(inner.Type()), Optional: true, Computed: true},
		},
		Blocks: map[string]*schema.NestedBlock{
			"list":   {Block: inner, Nesting: schema.List, MaxItems: 2},
			"set":    {Block: inner, Nesting: schema.Set},
			"map":    {Block: inner, Nesting: schema.Map},
			"single": {Block: inner, Nesting: schema.Single},
			"group": {
				Block:   &schema.Block{Attributes: attributes{"a": {Type: cty.String, Optional: true}}},
				Nesting: schema.Group,
			},
			"loose": {
				Block:   &schema.Block{Attributes: attributes{"a": {Type: cty.DynamicPseudoType, Optional: true}}},
				Nesting: schema.List,
			},
		},
	}
	ports = &schema.NestedBlock{Block: inner, Nesting: schema.List}
	newer = &schema.Block{Attributes: attributes{
		"ports": {Type: ports.Type(), Nested: ports, Optional: true},
		"nic":   older.Attributes["nic"],
	}}
)

func decode(t *testing.T, b *schema.Block, text string) (cty.Value, hcl.Diagnostics) {
	t.Helper()
	file, diags := hclsyntax.ParseConfig([]byte(strings.ReplaceAll(text, ";", "\n")), "main.tf", hcl.InitialPos)
	if strings.HasPrefix(text, "{") {
		file, diags = hcljson.Parse([]byte(text), "main.tf.json")
	}
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return b.Decode(file.Body, &hcl.EvalContext{Variables: map[string]cty.Value{
		"unknown": cty.UnknownVal(cty.List(cty.String)), "secret": cty.StringVal("s").Mark("sensitive"),
	}})
}

func TestDecode(t *testing.T) {
	const x, y = `{"a":"x","k":null}`, `{"a":"y","k":null}`
	for name, c := range map[string]struct {
		block             *schema.Block
		text, field, want string
	}{
		"converted":         {older, `n = "3"`, "n", `3`},
		"no list":           {older, ``, "list", `[]`},
		"no single":         {older, ``, "single", `null`},
		"no group":          {older, ``, "group", `{"a":null}`},
		"set drops twins":   {older, `set { a = "x" };set { a = "x" }`, "set", "[" + x + "]"},
		"map":               {older, `map "m" { a = "x" }`, "map", `{"m":` + x + "}"},
		"types that differ": {older, `loose { a = 1 };loose { a = "x" }`, "loose", `[{"a":1},{"a":"x"}]`},
		"dynamic keeps order": {
			older, `dynamic "list" {;for_each = ["x"];content { a = list.value };};list { a = "y" }`, "list",
			"[" + x + "," + y + "]",
		},
		"dynamic over unknown": {
			older, `dynamic "list" {;for_each = unknown;content { a = list.value };}`, "list", "unknown",
		},
		"attribute as blocks": {older, `nic { a = "x" };nic {}`, "nic", "[" + x + `,{"a":null,"k":null}]`},
		"attribute as dynamic": {
			older, `dynamic "nic" {;for_each = ["x"];content { a = nic.value };}`, "nic", "[" + x + "]",
		},
		"attribute as no dynamic": {older, `dynamic "nic" {;for_each = [];content { a = nic.value };}`, "nic", "null"},
		"attribute as no block":   {older, ``, "nic", "null"},
		"attribute emptied":       {older, `nic = []`, "nic", "[]"},
		"JSON block":              {older, `{"list": {"a": "x"}}`, "list", "[" + x + "]"},
		"JSON attribute":          {older, `{"nic": []}`, "nic", "[]"},
		"nested type":             {newer, `ports = [{ a = "x" }]`, "ports", "[" + x + "]"},
	} {
		t.Run(name, func(t *testing.T) {
			v, diags := decode(t, c.block, c.text)
			if diags.HasErrors() || v.Type().TestConformance(c.block.Type()) != nil {
				t.Fatalf("got %#v, %v", v, diags)
			}
			got := []byte("unknown")
			if field := v.GetAttr(c.field); field.IsKnown() {
				got, _ = ctyjson.SimpleJSONValue{Value: field}.MarshalJSON()
			}
			if string(got) != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestDecodeRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		block      *schema.Block
		text, want string
		line       int
	}{
		"unknown argument":      {older, `;m = 1`, "Unsupported argument", 2},
		"wrong type":            {older, `;n = "x"`, "Incorrect attribute value type", 2},
		"missing argument":      {older, `;list {}`, "Missing required argument", 2},
		"too many":              {older, `list { a = 1 };list { a = 1 };list { a = 1 }`, "Too many list blocks", 3},
		"two singles":           {older, `single { a = 1 };single { a = 1 }`, "Too many single blocks", 2},
		"label twice":           {older, `map "m" { a = 1 };map "m" { a = 1 }`, "Duplicate map block", 2},
		"argument and block":    {older, `nic = [];nic {}`, "Unsupported block type", 2},
		"block in a new schema": {newer, `nic {}`, "Unsupported block type", 1},
		"nested type lacks one": {newer, `ports = [{}]`, "Incorrect attribute value type", 1},
	} {
		t.Run(name, func(t *testing.T) {
			v, diags := decode(t, c.block, c.text)
			if len(diags) != 1 || diags[0].Summary != c.want || diags[0].Subject.Start.Line != c.line ||
				v.Type().TestConformance(c.block.Type()) != nil {
				t.Errorf("got %v, want %q on line %d", diags, c.want, c.line)
			}
		})
	}
}

func format(paths []cty.Path) string {
	var texts []string
	for _, path := range paths {
		texts = append(texts, change.Format(path))
	}
	return strings.Join(texts, " ")
}

func TestPaths(t *testing.T) {
	v, _ := decode(t, older, `list { a = secret };set {;a = 1;k = 2;};map "m" {;a = 1;k = 2;}`)
	if !v.GetAttr("list").Index(cty.Zero).GetAttr("a").HasMark("sensitive") {
		t.Errorf("the mark is lost in %#v", v)
	}
	if got, want := format(older.SensitivePaths(v)), `list[0].k map["m"].k set`; got != want {
		t.Errorf("sensitive: %s, want %s", got, want)
	}
	if got, want := format(older.WriteOnlyPaths(v)), `map["m"].k set`; got != want {
		t.Errorf("write-only: %s, want %s", got, want)
	}
	v, _ = decode(t, newer, `ports = [{ a = 1 }, null]`)
	if got, want := format(newer.SensitivePaths(v)), `ports[0].k`; got != want {
		t.Errorf("in a nested type: %s, want %s", got, want)
	}
}

func TestTypeIsLoadedOnceAndOnlyIfUsed(t *testing.T) {
	p, loads := schema.NewProvider(older), 0
	for _, typ := range []string{"b", "a"} {
		p.Define(addr.Managed, typ, func() *schema.Resource { loads++; return &schema.Resource{Block: inner} })
	}
	first := p.Resource(addr.Managed, "a")
	if p.Resource(addr.Managed, "a") != first || p.Resource(addr.Data, "a") != nil ||
		strings.Join(p.Types(addr.Managed), "") != "ab" || loads != 1 {
		t.Errorf("%d loads of %v", loads, p.Types(addr.Managed))
	}
}
