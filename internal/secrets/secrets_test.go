package secrets

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plain"
)

const token = "5f0c2a1e-7b3d-4c59-9e86-0d41a7c3b2f8"

func parse(t *testing.T, text string) cty.Value {
	t.Helper()
	var v ctyjson.SimpleJSONValue
	if err := v.UnmarshalJSON([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return v.Value
}

func instance(t *testing.T, address string) addr.Instance {
	t.Helper()
	at, err := addr.ParseInstance(address)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func stateOf(t *testing.T, address, attributes string, sensitive ...cty.Path) *state.State {
	t.Helper()
	s, at := state.New(), instance(t, address)
	object := &state.Object{Addr: at, Attributes: json.RawMessage(attributes), Sensitive: sensitive}
	s.Apply(state.Edit{Addr: at, Object: object})
	return s
}

func anything(addr.Instance) bool { return true }

func TestAFactIsWithheldOnlyOnEvidence(t *testing.T) {
	for name, tc := range map[string]struct {
		variable, fact string // as JSON
		withheld       bool
	}{
		"a password within a name":     {`"postgres"`, `"postgres-primary.invalid"`, false},
		"a password that is a tag":     {`"postgres"`, `["web", "postgres"]`, false},
		"a password that is a name":    {`"postgres-primary"`, `"postgres-primary"`, false},
		"a long domain":                {`"internal.corp.example.com"`, `"db.internal.corp.example.com"`, false},
		"an address":                   {`"2001:db8::1"`, `"http://[2001:db8::1]/"`, false},
		"a plain field of an object":   {`{"zone": "Europe/Berlin", "password": "x"}`, `"Europe/Berlin"`, false},
		"a user beside a password":     {`{"credentials": {"user": "root@pam"}}`, `"root@pam"`, false},
		"a key that is a name":         {`"postgres"`, `{"postgres": 1}`, false},
		"a number":                     {`{"password": 2048}`, `{"memory": 2048}`, false},
		"a password under its name":    {`"postgres"`, `{"db_password": "postgres"}`, true},
		"a password that is no name":   {`{"password": "P@ssw0rd"}`, `"login with P@ssw0rd"`, true},
		"the same, escaped for a URL":  {`"P@ssw0rd"`, `"postgres://u:P%40ssw0rd@db"`, true},
		"the secret half of a token":   {`{"tokens": {"pve": "a@pve!b=` + token + `"}}`, `[["` + token + `"]]`, true},
		"a token in a key":             {`"` + token + `"`, `{"` + token + `": true}`, true},
		"another value under its name": {`"postgres"`, `{"password": "postgres-primary"}`, false},
	} {
		k := New(&report.Masker{})
		k.LearnVariable("backup", parse(t, tc.variable))
		if got := k.In("fact", plain.Value(parse(t, tc.fact)), anything); got != tc.withheld {
			t.Errorf("%s: withheld is %v", name, got)
		}
	}
}

func TestACopyIsFollowedOnlyWhereItCanGo(t *testing.T) {
	const dynamic = `{"type": ["object", {"pin": "number", "host": "string", "word": "string"}],
		"value": {"pin": 12, "host": "192.0.2.1", "word": "hunter"}}`
	k, login := New(&report.Masker{}), instance(t, "terraform_data.login")
	attributes := `{"id": "x", "input": ` + dynamic + `, "output": ` + dynamic + `}`
	k.LearnState(stateOf(t, login.String(), attributes, cty.GetAttrPath("input")))

	value := plain.Value(parse(t, `{"id": "x", "output": {"pin": 12, "host": "192.0.2.1", "word": "hunter"}}`))
	const hidden = plain.Sensitive
	want := map[string]any{"id": "x", "output": map[string]any{"pin": hidden, "host": hidden, "word": hidden}}
	if diff := cmp.Diff(want, k.Hide(login, value, nil)); diff != "" {
		t.Error(diff)
	}
	if !k.In("o", "it is hunter", login.Equal) {
		t.Error("the copy is not found in what comes from its resource")
	}
	if k.In("o", "it is hunter", instance(t, "terraform_data.other").Equal) || k.In("o", "hunter", nil) {
		t.Error("the copy is found in what does not come from its resource")
	}
	if k.In("o", []any{"192.0.2.1", "192.0.2.11", int64(12), map[string]any{"node_name": "hunter"}}, login.Equal) {
		t.Error("an address, a small number or a node is taken for the copy")
	}
}

func TestACopyUnderANameIsNotShownUnlessItCouldBeOne(t *testing.T) {
	for secret, want := range map[string]string{"a-secret-for-a-test": plain.Sensitive, "postgres": "postgres"} {
		k, login := New(&report.Masker{}), instance(t, "terraform_data.login")
		attributes := `{"input": "` + secret + `", "output": "` + secret + `"}`
		k.LearnState(stateOf(t, login.String(), attributes, cty.GetAttrPath("input")))
		got := k.Hide(instance(t, "terraform_data.other"), map[string]any{"name": secret}, login.Equal)
		if diff := cmp.Diff(map[string]any{"name": want}, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAGuestCopiesNoPassword(t *testing.T) {
	const vm = "proxmox_virtual_environment_vm.db"
	const attributes = `{"description": "postgres", "initialization": [{"user_account": [{"password": "postgres"}]}]}`
	path := cty.GetAttrPath("initialization").IndexInt(0).GetAttr("user_account").IndexInt(0).GetAttr("password")
	masker := &report.Masker{}
	k := New(masker)
	k.LearnState(stateOf(t, vm, attributes, path))
	value := map[string]any{"description": "postgres"}
	if diff := cmp.Diff(value, k.Hide(instance(t, vm), value, anything)); diff != "" {
		t.Error(diff)
	}
	if got := masker.Text("bad password postgres"); got != "bad password (sensitive)" {
		t.Errorf("got %q", got)
	}
}

func TestEachShapeOfAStoredPathIsLearnt(t *testing.T) {
	in := cty.GetAttrPath("in")
	for name, tc := range map[string]struct {
		attributes string
		path       cty.Path
		want       string
	}{
		"a key of a map":   {`{"in": {"k": "hidden", "l": "open"}}`, in.IndexString("k"), "* open"},
		"an index":         {`{"in": ["open", "hidden"]}`, in.IndexInt(1), "* open"},
		"a member of sets": {`{"in": [{"k": "hidden"}]}`, in.Index(parse(t, `{"k": "hidden"}`)).GetAttr("k"), "* open"},
		"the whole object": {`{"in": "hidden"}`, cty.Path{}, "* open"},
		"a path too long":  {`{"in": "hidden"}`, in.GetAttr("k"), "* open"},
		"a missing key":    {`{"in": {"l": "open"}}`, in.IndexString("k").IndexInt(0), "hidden open"},
		"a null":           {`{"in": null, "l": "open"}`, in.GetAttr("k"), "hidden open"},
		"no object":        {`"open"`, in, "hidden open"},
	} {
		for _, address := range []string{"t_a.a", "proxmox_virtual_environment_vm.a"} {
			masker := &report.Masker{}
			New(masker).LearnState(stateOf(t, address, tc.attributes, tc.path))
			if got := starred(masker, "hidden open"); got != tc.want {
				t.Errorf("%s of %s: got %q, want %q", name, address, got, tc.want)
			}
		}
	}
}

func TestASensitiveOutputThatHoldsAGuestLeavesItsSettingsInTheText(t *testing.T) {
	const guest = `{"name": "web01.example.com", "node_name": "pve1"}`
	s := stateOf(t, "proxmox_virtual_environment_vm.a", guest)
	s.SetOutputs(map[string]state.Output{
		"word":  {Value: cty.StringVal("hunter"), Sensitive: true},
		"open":  {Value: cty.StringVal("not-a-secret-at-all")},
		"hosts": {Value: parse(t, `{"vm": `+guest+`, "pw": "swordfish", "join": "code-1234-5678"}`), Sensitive: true},
	})
	masker := &report.Masker{}
	New(masker).LearnState(s)
	got := starred(masker, "web01.example.com pve1 not-a-secret-at-all hunter swordfish code-1234-5678")
	if want := "web01.example.com pve1 not-a-secret-at-all * * *"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnotherStatesSecretsCountAsCopies(t *testing.T) {
	other := stateOf(t, "terraform_data.a", `{"input": "copied", "output": "copied"}`, cty.GetAttrPath("input"))
	other.SetOutputs(map[string]state.Output{"o": {Value: parse(t, `{"word": "hunter"}`), Sensitive: true}})
	k, remote := New(&report.Masker{}), instance(t, "data.terraform_remote_state.net")
	k.LearnRemote(remote, other)
	for _, secret := range []string{"copied", "hunter"} {
		if !k.In("o", secret, remote.Equal) || k.In("o", secret, nil) {
			t.Errorf("%s is not withheld from exactly what the data source feeds", secret)
		}
	}
}

func starred(masker *report.Masker, text string) string {
	return strings.ReplaceAll(masker.Text(text), plain.Sensitive, "*")
}
