package funcs

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/tofu/budget"
)

var errTooDeep = budget.Exceeded("Templates include each other too deeply. TF_TEMPLATE_RECURSION_DEPTH sets the limit.")

// renderer renders the templates that are called from depth other templates.
type renderer struct {
	dir       folder
	functions table
	depth     int
}

func templateFunctions(dir folder, functions table, depth int) table {
	r := renderer{dir, functions, depth}
	return table{
		"templatefile": r.function("path", func(path string) (name, text string, err error) {
			text, err = dir.text(path)
			return path, text, err
		}),
		"templatestring": r.function("data", func(text string) (string, string, error) {
			return "the template", text, nil
		}),
	}
}

// function returns a function that renders what load makes of its first argument.
// Its variables are boxed, for the context of the call, which holds the budget.
func (r renderer) function(first string, load func(string) (name, text string, err error)) function.Function {
	return defineDynamic(params{
		raw(first, cty.String), param("vars", boxed()),
	}, nil, func(args []cty.Value) (cty.Value, error) {
		vars := args[1].EncapsulatedValue().(*argument)
		unboxed := params{param(first, cty.String), param("vars", cty.DynamicPseudoType)}
		render := defineDynamic(unboxed, nil, func(args []cty.Value) (cty.Value, error) {
			name, text, err := load(args[0].AsString())
			if err != nil {
				return cty.NilVal, argError(0, err)
			}
			return r.render(vars.ctx, name, text, args[1])
		})
		return WithSafeErrors(render).Call([]cty.Value{args[0], vars.value})
	})
}

func (r renderer) render(caller *hcl.EvalContext, name, text string, vars cty.Value) (cty.Value, error) {
	if err := r.checkDepth(); err != nil {
		return cty.NilVal, err
	}
	outer, within := budget.Render(caller, text)
	if !within {
		return cty.DynamicVal, nil
	}
	outer.Functions = r.functions
	if t := vars.Type(); !t.IsMapType() && !t.IsObjectType() {
		return cty.NilVal, function.NewArgErrorf(1, "a map or an object is required, not %s", t.FriendlyName())
	}
	template, diags := budget.ParseTemplate(text, hcl.Range{Filename: name, Start: hcl.InitialPos})
	if diags.HasErrors() {
		return cty.NilVal, templateError(diags)
	}
	scope := outer.NewChild()
	scope.Variables, scope.Functions = vars.AsValueMap(), table{}
	publish(scope.Functions, templateFunctions(r.dir, r.functions, r.depth+1))
	for name := range scope.Variables {
		if !hclsyntax.ValidIdentifier(name) {
			return cty.NilVal, function.NewArgErrorf(1, "%q cannot be the name of a template's variable", name)
		}
	}
	for _, reference := range template.Variables() {
		if _, given := scope.Variables[reference.RootName()]; !given {
			return cty.NilVal, function.NewArgErrorf(1, "it lacks %q, which %s uses in line %d",
				reference.RootName(), name, reference.SourceRange().Start.Line)
		}
	}
	v, diags := template.Value(scope)
	if diags.HasErrors() {
		return cty.NilVal, templateError(diags)
	}
	return v, nil
}

func (r renderer) checkDepth() error {
	limit := 1024
	if text := os.Getenv("TF_TEMPLATE_RECURSION_DEPTH"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("TF_TEMPLATE_RECURSION_DEPTH is %q, which is not a number", text)
		}
	}
	if r.depth > limit {
		return errTooDeep
	}
	return nil
}

// templateError tells the first fault. A runaway recursion is told once, not at each level.
func templateError(diags hcl.Diagnostics) error {
	if err := budget.Cause(diags); err != nil {
		return err
	}
	d := diags[0]
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok &&
		errors.Is(call.FunctionCallError(), errTooDeep) {
		return errTooDeep
	}
	if d.Subject == nil {
		return d
	}
	return fmt.Errorf("%s line %d: %s: %s", d.Subject.Filename, d.Subject.Start.Line, d.Summary,
		strings.TrimSuffix(d.Detail, "."))
}
