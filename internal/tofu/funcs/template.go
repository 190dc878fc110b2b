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
)

var errTooDeep = errors.New("templates include each other too deeply; TF_TEMPLATE_RECURSION_DEPTH sets the limit")

// renderer renders the templates that are called from depth other templates.
type renderer struct {
	dir       folder
	functions table
	depth     int
}

func templateFunctions(dir folder, functions table, depth int) table {
	r := renderer{dir, functions, depth}
	vars := param("vars", cty.DynamicPseudoType)
	return table{
		"templatefile": loose(params{param("path", cty.String), vars}, nil, func(args []cty.Value) (cty.Value, error) {
			text, err := dir.text(args[0].AsString())
			if err != nil {
				return cty.NilVal, function.NewArgError(0, err)
			}
			return r.render(args[0].AsString(), text, args[1])
		}),
		"templatestring": loose(params{param("data", cty.String), vars}, nil, func(args []cty.Value) (cty.Value, error) {
			return r.render("the template", args[0].AsString(), args[1])
		}),
	}
}

func (r renderer) render(name, text string, vars cty.Value) (cty.Value, error) {
	if err := r.checkDepth(); err != nil {
		return cty.NilVal, err
	}
	if t := vars.Type(); !t.IsMapType() && !t.IsObjectType() {
		return cty.NilVal, function.NewArgErrorf(1, "a map or an object is required, not %s", t.FriendlyName())
	}
	template, diags := hclsyntax.ParseTemplate([]byte(text), name, hcl.InitialPos)
	if diags.HasErrors() {
		return cty.NilVal, templateError(diags)
	}
	scope := (&hcl.EvalContext{Functions: r.functions}).NewChild()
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
	d := diags[0]
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok && errors.Is(call.FunctionCallError(), errTooDeep) {
		return errTooDeep
	}
	if d.Subject == nil {
		return d
	}
	return fmt.Errorf("%s line %d: %s: %s", d.Subject.Filename, d.Subject.Start.Line, d.Summary, strings.TrimSuffix(d.Detail, "."))
}
