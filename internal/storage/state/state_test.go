package state_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// unfamiliar has something that we do not understand at every level, and every field that we do.
const unfamiliar = `{"version":4,"terraform_version":"1.99.0","serial":7,"lineage":"a-lineage","future":{"a":[1,2]},
"outputs":{"old":{"value":["x"],"type":["list","string"],"deprecated":"use new"},"token":{"value":"s3cret","type":"string","sensitive":true}},
"resources":[
 {"mode":"data","type":"local_file","name":"d","provider":"provider[\"registry.terraform.io/hashicorp/local\"]",
  "instances":[{"index_key":0,"schema_version":0,"attributes":{"big":12345678901234567890123},"sensitive_attributes":[]}]},
 {"module":"module.vm[\"a\"]","mode":"managed","type":"vm","name":"this","each":"map","instances":[
  {"index_key":"k,:\"\\","status":"tainted","provider":"provider[\"registry.opentofu.org/bpg/proxmox\"].server[\"pve\"]","schema_version":2,
   "attributes":{"id":"100","text":"} ] \\\" \u003c"},
   "sensitive_attributes":[[{"type":"get_attr","value":"disk"},{"type":"index","value":{"value":0,"type":"number"}}]],
   "private":"bnVsbA==","dependencies":["data.local_file.d"],"create_before_destroy":true,"identity":{"id":1},"skip_destroy":true},
  {"index_key":"k,:\"\\","deposed":"00aa11bb","provider":"provider[\"registry.opentofu.org/bpg/proxmox\"].server[\"old\"]","schema_version":0,
   "attributes_flat":{"id":"99"},"sensitive_attributes":[]}]},
 {"mode":"ephemeral","type":"x","name":"y","instances":[{"anything":true}]}],
"check_results":[{"object_kind":"var","config_addr":"var.vms","status":"pass","objects":null}]}`

func decode(t testing.TB, text string) *state.State {
	t.Helper()
	s, err := state.Decode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func encode(t testing.TB, s *state.State) string {
	t.Helper()
	text, err := s.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func tree(t *testing.T, text string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func TestAStateComesBackIntact(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"indented": unfamiliar, "with a BOM and CRLF": "\ufeff" + strings.ReplaceAll(unfamiliar, "\n", "\r\n")} {
		got := encode(t, decode(t, text))
		if diff := cmp.Diff(tree(t, unfamiliar), tree(t, got)); diff != "" || strings.Count(got, "\n") != 1 {
			t.Errorf("%s: want one line, with no difference:\n%s", name, diff)
		}
	}
}

func TestAChangedObjectKeepsWhatWeDoNotUnderstand(t *testing.T) {
	t.Parallel()
	s := decode(t, unfamiliar)
	before := s.Clone()
	changed := *s.Objects()[1]
	changed.Tainted = false
	s.Apply(state.Edit{Addr: changed.Addr, Object: &changed})
	if diff := cmp.Diff(tree(t, strings.Replace(unfamiliar, `"status":"tainted",`, "", 1)), tree(t, encode(t, s))); diff != "" {
		t.Error(diff)
	}
	if !before.Get(changed.Addr).Tainted || len(before.Diff(s)) != 1 {
		t.Error("the edit reached a clone")
	}
}

func TestTerraformsRegistryIsReadAsOurs(t *testing.T) {
	t.Parallel()
	if got := decode(t, unfamiliar).Objects()[0].Provider.Provider.String(); got != "registry.opentofu.org/hashicorp/local" {
		t.Errorf("got %s", got)
	}
}

func vm(name string) *state.Object {
	return &state.Object{
		Addr: addr.Instance{
			Module:   addr.Module{{Name: "vm", Key: addr.StringKey(name)}},
			Resource: addr.Resource{Mode: addr.Managed, Type: "vm", Name: "this"},
		},
		Provider:     addr.ProviderConfig{Provider: addr.Provider{Host: addr.DefaultRegistry, Namespace: "bpg", Type: "proxmox"}},
		Attributes:   json.RawMessage(`{"a":1,"b":"<"}`),
		Sensitive:    []cty.Path{cty.GetAttrPath("a"), cty.GetAttrPath("b")},
		Dependencies: []string{"x.a", "x.b"},
	}
}

func TestObjectsAreComparedByMeaning(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*state.Object)
		equal  bool
	}{
		"spacing, order and escapes": {func(o *state.Object) { o.Attributes = json.RawMessage(`{ "b":"\u003c", "a":1 }`) }, true},
		"order of paths":             {func(o *state.Object) { o.Sensitive[0], o.Sensitive[1] = o.Sensitive[1], o.Sensitive[0] }, true},
		"order of dependencies":      {func(o *state.Object) { o.Dependencies = []string{"x.b", "x.a"} }, true},
		"empty private data":         {func(o *state.Object) { o.Private = []byte{} }, true},
		"the other registry":         {func(o *state.Object) { o.Provider.Provider.Host = "registry.terraform.io" }, true},
		"an attribute":               {func(o *state.Object) { o.Attributes = json.RawMessage(`{"a":2,"b":"<"}`) }, false},
		"a path":                     {func(o *state.Object) { o.Sensitive = o.Sensitive[:1] }, false},
		"the provider's key":         {func(o *state.Object) { o.Provider.Alias, o.Provider.Key = "server", addr.StringKey("b") }, false},
		"taint":                      {func(o *state.Object) { o.Tainted = true }, false},
		"private data":               {func(o *state.Object) { o.Private = []byte("x") }, false},
		"the schema's version":       {func(o *state.Object) { o.SchemaVersion = 1 }, false},
	} {
		a, b := vm("a"), vm("a")
		c.change(b)
		if a.Equal(b) != c.equal || (a.Fingerprint() == b.Fingerprint()) != c.equal {
			t.Errorf("%s: Equal and Fingerprint should both say %t", name, c.equal)
		}
	}
}

func TestTheProviderPutLastSpeaksForAResource(t *testing.T) {
	t.Parallel()
	s, first, second := state.New(), vm("a"), vm("a")
	first.Addr.Key, second.Addr.Key, second.Provider.Alias = addr.IntKey(10), addr.IntKey(2), "other"
	s.Apply(state.Edit{Addr: first.Addr, Object: first}, state.Edit{Addr: second.Addr, Object: second})
	objects := decode(t, encode(t, s)).Objects()
	if objects[0].Addr.Key != addr.IntKey(2) || objects[0].Provider.Alias != "other" || objects[1].Provider.Alias != "other" {
		t.Errorf("got %s", encode(t, s))
	}
}

func TestOnlyResourcesAndOutputsMakeStatesDiffer(t *testing.T) {
	t.Parallel()
	s := decode(t, unfamiliar)
	next := s.Clone()
	next.Apply(state.Edit{Addr: s.Objects()[0].Addr})
	outputs := next.Outputs()
	outputs["null"] = state.Output{Value: cty.UnknownVal(cty.String)}
	outputs["token"] = state.Output{Value: cty.StringVal("s3cret").Mark("sensitive"), Sensitive: true}
	if next.SetOutputs(outputs); next.Differs(s) {
		t.Error("a data source, a null output or a mark made a difference")
	}
	outputs["old"] = state.Output{Value: cty.SetVal([]cty.Value{cty.StringVal("x")})}
	if next.SetOutputs(outputs); !next.Differs(s) {
		t.Error("an output's new type made no difference")
	}
}

func TestBadStatesAreRefusedWithoutBeingQuoted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ old, new, want string }{
		{`"version":4`, `"version":3`, "format 3"},
		{`"version":4,`, ``, "not a state"},
		{`"s3cret"`, `s3cret`, "stops being JSON at byte"},
		{`"s3cret","type":"string"`, `"s3cret","type":"number"`, `"token": the value does not fit`},
		{`"tainted"`, `"odd"`, `status: "odd"`},
		{`"index_key":0`, `"index_key":0.5`, "index_key"},
		{`"deposed":"00aa11bb",`, ``, "appears twice"},
		{`"name":"d","provider"`, `"name":"d","other"`, "names no provider"},
		{`"get_attr"`, `"splat"`, "neither get_attr nor index"},
	} {
		_, err := state.Decode([]byte(strings.Replace(unfamiliar, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("with %s: got %v, want %q", c.new, err, c.want)
		}
	}
}

// FuzzDecode holds that whatever is read can be written, and means the same when it is read again, whole or edit by edit.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		unfamiliar, `{"version":4}`, `null`, `[]`, `"`, `{"version":4,"resources":[null]}`, `{"version":4,"outputs":{"a":null}}`,
		`{"version":4,"outputs":{"a":{"value":[{"type":"string","value":"a"},{"type":"bool","value":true}],"type":["list","dynamic"]}}}`,
		`{"version":4,"resources":[{"mode":"managed","type":"a","name":"b","provider":"provider[\"a/b\"]","instances":[{},{"index_key":1}]}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := state.Decode(data)
		if err != nil {
			return
		}
		text := encode(t, s)
		again := decode(t, text)
		if encode(t, again) != text || !again.SameOutputs(s) || len(again.Objects()) != len(s.Objects()) {
			t.Fatalf("it changed on the way: %s", text)
		}
		for _, edit := range state.New().Diff(again) {
			var read state.Edit
			text, err := json.Marshal(edit)
			if err != nil {
				t.Fatal(err)
			}
			if json.Unmarshal(text, &read) == nil && read.Addr.Equal(edit.Addr) && !read.Object.Equal(edit.Object) {
				t.Fatalf("an edit changed on the way: %s", text)
			}
		}
	})
}

func fleetOf(n int) *state.State {
	s := state.New()
	attributes := fmt.Appendf(nil, `{%s"id":"1"}`, bytes.Repeat([]byte(`"an_attribute":[{"of":null}],`), 130))
	for i := range n {
		o := vm(fmt.Sprint("vm", i))
		o.Attributes = attributes
		s.Apply(state.Edit{Addr: o.Addr, Object: o})
	}
	return s
}

func BenchmarkDecode2000(b *testing.B) {
	text := encode(b, fleetOf(2000))
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		decode(b, text)
	}
}

func BenchmarkEncode2000AfterAnEdit(b *testing.B) {
	s := decode(b, encode(b, fleetOf(2000)))
	for b.Loop() {
		s.Apply(state.Edit{Addr: vm("new").Addr, Object: vm("new")})
		encode(b, s.Clone())
	}
}

func TestAttributesByNameFollowsAnEdit(t *testing.T) {
	t.Parallel()
	s, err := state.Decode([]byte(`{"version": 4, "resources": [{"mode": "managed", "type": "a", "name": "b",
		"provider": "provider[\"registry.opentofu.org/x/a\"]", "instances": [{"attributes": {"k": ["a,\"b", {"c": 1}]}}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	o := *s.Objects()[0]
	if got, err := o.AttributesByName(); err != nil || len(got) != 1 || string(got["k"]) != `["a,\"b",{"c":1}]` {
		t.Errorf("as read: %s, %v", got, err)
	}
	o.Attributes = []byte(`{ "k" : 2 }`)
	if got, err := o.AttributesByName(); err != nil || string(got["k"]) != "2" {
		t.Errorf("as edited: %s, %v", got, err)
	}
	o.Attributes = []byte(`{"k": "`)
	if got, err := o.AttributesByName(); err == nil {
		t.Errorf("broken JSON gave %s", got)
	}
}
