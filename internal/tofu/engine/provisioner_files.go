package engine

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/eval"
)

// OpenTofu evaluates a provisioner only when it runs, so its arguments may read a file that the apply makes.
// Beforehand it checks them with every reference unknown, which finds a path that is written out.

// allowingLateFiles evaluates a provisioner's arguments for the plan. If a file that may still come
// is all that they lack, what is read from files is unknown.
func (w *Work) allowingLateFiles(evaluate func(eval.Decoder) (cty.Value, error)) (cty.Value, error) {
	arguments, missing := evaluate(localExec)
	if missing == nil || isUnavailable(missing) {
		return arguments, missing
	}
	if _, err := evaluate(blinded(withoutReferences)); err != nil {
		return arguments, err
	}
	arguments, err := evaluate(blinded(withoutFiles))
	if err != nil {
		return arguments, err
	}
	for _, f := range fault.All(missing) {
		w.warning(fault.New(fault.Configuration, "Provisioner needs a file that can't be read yet", "%s", f.Detail).
			In(f.Place).Then("Unless this run makes that file first, the command fails and its object is tainted."))
	}
	return arguments, nil
}

// blinded decodes a local-exec provisioner with some of its context hidden.
type blinded func(full, hidden *hcl.EvalContext)

func (hide blinded) Decode(body hcl.Body, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	inner := ctx.NewChild()
	inner.Variables, inner.Functions = map[string]cty.Value{}, map[string]function.Function{}
	for outer := ctx; outer != nil; outer = outer.Parent() {
		hide(outer, inner)
	}
	return localExec.Decode(body, inner)
}

func withoutReferences(full, hidden *hcl.EvalContext) {
	for name, v := range full.Variables {
		if name != "path" && !v.Type().IsCapsuleType() {
			hidden.Variables[name] = cty.DynamicVal
		}
	}
}

func withoutFiles(full, hidden *hcl.EvalContext) {
	for name := range full.Functions {
		if bare := strings.TrimPrefix(name, "core::"); strings.HasPrefix(bare, "file") || bare == "templatefile" {
			hidden.Functions[name] = eval.UnknownFunction
		}
	}
}
