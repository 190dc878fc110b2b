package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

func TestMasking(t *testing.T) {
	for name, tc := range map[string]struct{ secret, text, want string }{
		"within a word":    {"long-secret", "xlong-secretx", "x*x"},
		"a token's secret": {"root@pam!ci=5f0c2a1e-7b3d", "bad token root@pam!ci: 5f0c2a1e-7b3d", "bad token root@pam!ci: *"},
		"a whole token":    {"root@pam!ci=5f0c2a1e-7b3d", "PVEAPIToken=root@pam!ci=5f0c2a1e-7b3d.", "PVEAPIToken=*."},
		"in a query":       {"p@ss w/rd&", "?password=p%40ss+w%2Frd%26", "?password=*"},
		"in a URL's login": {"p@ss w/rd&", "postgres://u:p%40ss%20w%2Frd&@db", "postgres://u:*@db"},
		"in JSON":          {"a\"b<c>\\def", `{"k":"a\"b\u003cc\u003e\\def"}`, `{"k":"*"}`},
		"in Go's quotes":   {"a\"b<c>\\def", `"a\"b<c>\\def"`, `"*"`},
		"one line of many": {"first line of a private key\nsecond line of a private key\n", "> second line of a private key", "> *"},
		"overlapping":      {"abcdabcd", "abcdabcdabcd!", "*!"},
		"short":            {"disk", "disk of os_disk_gb and disks", "* of os_disk_gb and disks"},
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
			m.AddValue(cty.TupleVal([]cty.Value{
				cty.StringVal("in the open"), cty.ListVal([]cty.Value{cty.StringVal(secret), cty.UnknownVal(cty.String)}).Mark("sensitive"),
			}))
			if got := m.Text(secret + " in the open"); got != "(sensitive) in the open" {
				t.Errorf("got %q", got)
			}
		})
	}
	all.Wait()
}

func TestAResultKeepsNoSecret(t *testing.T) {
	const s = "the-secret"
	original := fault.New(fault.Remote, s, s).Then(s).In(fault.Place{File: s})
	r := Result{
		Msg: s, Diff: s, Table: []string{s}, Warnings: []string{s}, Errors: fault.List{original},
		Outputs: map[string]any{"o": []any{map[string]any{"k": s}}}, VMs: map[string]map[string]any{"a": {"tags": []string{s}, "vm_id": int64(7)}},
		Hosts: map[string]Host{"a": {Msg: s}}, Changes: []Change{{Reasons: []string{s}, Notes: []string{s}, Before: s, After: s}},
	}
	var m Masker
	m.Add(s)
	m.Result(&r)
	text, err := json.Marshal(r)
	if err != nil || strings.Contains(string(text)+r.Diff, s) || r.VMs["a"]["vm_id"] != int64(7) || original.Summary != s {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestFaultsAreFolded(t *testing.T) {
	faults := fault.List{fault.New(fault.Guard, "VM would be replaced", "Why.").In(fault.Place{File: "prod.tfvars", Line: 14}).Then("Undo it.")}
	for i := range 40 {
		vm := fmt.Sprintf("vm%02d", i)
		faults = append(faults, &fault.Fault{Summary: "Node is down", VM: vm}, &fault.Fault{Summary: "Locked", Detail: vm + " is locked.", VM: vm})
	}
	texts := strings.Split(Errors(faults), "\n\n")
	if len(texts) != 3+mostInFull {
		t.Fatalf("got %q", texts)
	}
	for i, want := range map[int]string{
		0: "Error: VM would be replaced (prod.tfvars line 14)\nWhy.\nUndo it.", 1: "vm18, vm19 and 20 more.",
		2: "Error: Locked\nvm00 is locked.", 12: "There are 30 more of this kind, for vm10, vm11",
	} {
		if !strings.Contains(texts[i], want) {
			t.Errorf("got %q, want %q in it", texts[i], want)
		}
	}
}

func TestChangesAsText(t *testing.T) {
	cores := []review.Reason{{Subject: "cores", Before: "4", After: "8"}}
	changes := []Change{
		{VM: "id01", Action: "update", Impact: review.ImpactRestart, Reasons: Reasons(cores), reasons: cores, Notes: []string{"memory is pending"}, Status: Applied},
		{Address: "a.b[0]", Action: "create", Impact: review.ImpactCreate, NeededBy: "c.d", Status: Failed},
		ChangeOf(&review.Item{VM: "km01", Change: &plan.Change{Action: plan.Keep, ImportID: "pve1/100"}}, Applied),
	}
	got := append(Table(changes), Line(changes[0]), Diff(changes), Summary(changes), Summary(nil))
	want := []string{
		"id01    RESTART  cores 4 -> 8",
		"        note: memory is pending",
		"a.b[0]  CREATE   needed by c.d [failed]",
		"km01    IMPORT",
		"id01  RESTART  cores 4 -> 8",
		"id01: update (restart)\n  cores: 4 -> 8\n  note: memory is pending\na.b[0]: create\n  needed by c.d\nkm01: import\n",
		"Applied: 1 import, 1 restart. Failed: 1 create.",
		"No changes.",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
