package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/fault"
)

func TestMasking(t *testing.T) {
	const token, key = "root@pam!ci=5f0c2a1e-7b3d", "first line of a private key\nsecond line of a private key\n"
	for name, tc := range map[string]struct{ secret, text, want string }{
		"within a word":    {"long-secret", "xlong-secretx", "x*x"},
		"a token's secret": {token, "bad token root@pam!ci: 5f0c2a1e-7b3d", "bad token root@pam!ci: *"},
		"a whole token":    {token, "PVEAPIToken=root@pam!ci=5f0c2a1e-7b3d.", "PVEAPIToken=*."},
		"in a query":       {"p@ss w/rd&", "?password=p%40ss+w%2Frd%26", "?password=*"},
		"in a URL's login": {"p@ss w/rd&", "postgres://u:p%40ss%20w%2Frd&@db", "postgres://u:*@db"},
		"in JSON":          {"a\"b<c>\\def", `{"k":"a\"b\u003cc\u003e\\def"}`, `{"k":"*"}`},
		"in Go's quotes":   {"a\"b<c>\\def", `"a\"b<c>\\def"`, `"*"`},
		"one line of many": {key, "> second line of a private key", "> *"},
		"overlapping":      {"abcdabcd", "abcdabcdabcd!", "*!"},
		"short":            {"disk", "disk of os_disk_gb and disks", "* of os_disk_gb and disks"},
		"an address":       {"192.0.2.1", "192.0.2.11/24 via 192.0.2.1.", "192.0.2.11/24 via *."},
		"tiny":             {"a", "a cat at postgres://u:a@db", "a cat at postgres://u:*@db"},
		"empty":            {"", "u:@db password=", "u:@db password="},
	} {
		var m Masker
		m.Add(tc.secret)
		if got := strings.ReplaceAll(m.Text(tc.text), "(sensitive)", "*"); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestSecretsAreLearntWhileTextIsMasked(t *testing.T) {
	var m Masker
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() {
			secret := fmt.Sprintf("secret-%02d", i)
			m.AddSensitive(secret)
			if got := m.Text(secret + " in the open"); got != "(sensitive) in the open" {
				t.Errorf("got %q", got)
			}
		})
	}
	all.Wait()
}

func TestACredentialStaysOneInAnyOrder(t *testing.T) {
	var m Masker
	m.Add("first")
	m.AddSensitive("first", "later", "plain")
	m.Add("later")
	want := []Match{{0, 5, true}, {6, 11, true}, {12, 17, false}}
	if diff := cmp.Diff(want, m.Find("first later plain")); diff != "" {
		t.Error(diff)
	}
}

func TestAResultsTextKeepsNoSecret(t *testing.T) {
	const s = "the-secret"
	original := fault.New(fault.Remote, s, s).Then(s).In(fault.Place{File: s})
	r := Result{
		Msg: s, Diff: s, Table: []string{s}, Warnings: []string{s}, Errors: fault.List{original},
		Hosts: map[string]Host{"a": {Msg: s}}, Changes: []Change{{Reasons: []string{s}, Notes: []string{s}}},
	}
	r.Changes[0].Details = []Detail{{Attribute: s, Note: s, Before: []any{s, int64(48151623)}, After: map[string]any{s: s}}}
	var m Masker
	m.Add(s, "48151623")
	m.Result(&r)
	text, err := json.Marshal(r)
	if err != nil || strings.Contains(string(text)+r.Diff, s) || strings.Contains(string(text), "48151623") || original.Summary != s {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestAResultsDataIsNotRewritten(t *testing.T) {
	const s = "postgres"
	data := func() Result {
		return Result{
			Commit: s, Digest: s, Outputs: map[string]any{s: s}, VMs: map[string]map[string]any{s: {"tags": []any{s}}},
			Hosts: map[string]Host{s: {VM: s}}, Errors: fault.List{{Address: s, VM: s}},
			Changes: []Change{{VM: s, Address: s, NeededBy: s, Before: s, After: s}},
		}
	}
	var m Masker
	m.Add(s)
	got := data()
	m.Result(&got)
	if diff := cmp.Diff(data(), got, cmp.AllowUnexported(Change{})); diff != "" {
		t.Error(diff)
	}
}
