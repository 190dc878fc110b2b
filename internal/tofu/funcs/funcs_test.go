package funcs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/funcs"
)

// What each function returns is judged by tofu itself, in tests/compare. These
// are the promises that its console cannot show.

func evaluate(t *testing.T, o funcs.Options, text string) (cty.Value, hcl.Diagnostics) {
	t.Helper()
	expr, diags := hclsyntax.ParseExpression([]byte(text), "test", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return expr.Value(&hcl.EvalContext{Functions: funcs.Table(o), Variables: map[string]cty.Value{
		"failed": cty.DynamicVal,
		"secret": cty.StringVal("hunter2(%").Mark(funcs.Sensitive),
	}})
}

func TestNoErrorQuotesASecretOrAStack(t *testing.T) {
	t.Parallel()
	o, failures := funcs.Options{Dir: t.TempDir(), Planning: true}, 0
	for name := range funcs.Table(o) {
		if strings.Contains(name, "::") {
			continue
		}
		for _, args := range []string{
			`secret`, `[secret]`, `secret, secret`, `secret, 1`, `secret, 1, 1`, `secret, {}`, `{}, secret`,
			`"%d", secret`, `"10.0.0.0/8", secret`, `"a", "/${secret}/", "b"`, `"$${tonumber(a)}", { a = secret }`,
			`tonumber(secret)`, `-1, 0.5`} {
			_, diags := evaluate(t, o, name+"("+args+")")
			for _, d := range diags {
				failures++
				if strings.Contains(d.Error(), "hunter2") || strings.Contains(d.Error(), "goroutine") {
					t.Errorf("%s(%s): %s", name, args, d)
				}
			}
		}
	}
	if failures < 500 {
		t.Errorf("only %d calls failed", failures)
	}
}

func TestAFailedReadIsNeverTakenForAnAbsentValue(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		`try(failed.vms[0].node, "default")`, `try([for vm in failed.vms : vm.node][0], "default")`, `can(failed.vms)`,
		`lookup(failed, "a", "default")`, `lookup({ a = failed }, "a", "default")`, `coalesce(null, failed, "default")`,
		`try(merge({ b = 1 }, failed).a, "default")`, `one(matchkeys(["x"], ["a"], [failed]))`,
		`contains([failed], "a")`,
	} {
		if v, diags := evaluate(t, funcs.Options{}, text); v.IsKnown() || diags.HasErrors() {
			t.Errorf("%s = %#v, %v; want unknown", text, v, diags)
		}
	}
}

func TestValues(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "odd [name]")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "loop"), []byte(`${templatefile("loop", {})}`), 0o600); err != nil {
		t.Fatal(err)
	}
	o := funcs.Options{Dir: dir, Planning: true, PlanTime: time.Date(2026, 1, 2, 4, 0, 0, 0, time.FixedZone("", 3600))}
	for text, want := range map[string]cty.Value{
		`lookup({ a = "pve1", b = failed }, "a", "default")`: cty.StringVal("pve1"),
		`lookup({ b = failed }, "a", "default")`:             cty.StringVal("default"),
		`plantimestamp()`:                                    cty.StringVal("2026-01-02T03:00:00Z"),
		`timestamp()`:                                        cty.UnknownVal(cty.String),
		`uuid()`:                                             cty.UnknownVal(cty.String),
		`bcrypt("a")`:                                        cty.UnknownVal(cty.String),
		`one(fileset(".", "*"))`:                             cty.StringVal("loop"),
	} {
		got, diags := evaluate(t, o, text)
		if diags.HasErrors() || got.IsKnown() != want.IsKnown() || (want.IsKnown() && !got.RawEquals(want)) {
			t.Errorf("%s = %#v, %v; want %#v", text, got, diags, want)
		}
	}
	if _, diags := evaluate(t, o, `templatefile("loop", {})`); !strings.Contains(diags.Error(), "too deeply") ||
		len(diags.Error()) > 300 {
		t.Errorf("a template that includes itself: %.400s", diags)
	}
}
