package fleet

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const standard = `module.vm["{name}"]`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// value evaluates HCL in which unknown and secret stand for such strings.
func value(source string) cty.Value {
	expr, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
	if diags.HasErrors() {
		panic(diags)
	}
	v, diags := expr.Value(&hcl.EvalContext{Variables: map[string]cty.Value{
		"unknown": cty.UnknownVal(cty.String), "secret": cty.StringVal("192.0.2.99/24").Mark("sensitive"),
	}})
	if diags.HasErrors() {
		panic(diags)
	}
	return v
}

// guest returns a change of a VM at its usual address.
func guest(vm string, c plan.Change, effect ...review.Effect) *review.Item {
	c.Addr = must(addr.ParseInstance(`module.vm["` + vm + `"].proxmox_virtual_environment_vm.this`))
	it := &review.Item{Change: &c, VM: vm, Cause: c.Cause}
	if len(effect) > 0 {
		it.Effect = effect[0]
	}
	it.Guest = true
	return it
}

func planOf(items ...*review.Item) *review.Review { return &review.Review{Items: items} }

// says fails the test unless err has the words in it; with no words, unless it is nil.
func says(t *testing.T, err error, words string) {
	t.Helper()
	if (err == nil) != (words == "") || (err != nil && !strings.Contains(err.Error(), words)) {
		t.Errorf("got %v\nwant %q", err, words)
	}
}
