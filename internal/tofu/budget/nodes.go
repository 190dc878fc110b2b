package budget

import (
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	maxTurns = 100_000_000 // of loops inside one another: this refuses at once what the steps would in a while
	maxDepth = 20_000      // of metered expressions inside one another, through all templates
)

// metered is an expression that is evaluated by a rule which counts its cost. It embeds
// parentheses, the only way for another package's node to be walked into and unwrapped.
type metered struct {
	*hclsyntax.ParenthesesExpr
	rule rule
}

// rule evaluates e under m.
type rule func(m *meter, e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics)

func wrap(e hclsyntax.Expression, r rule) hclsyntax.Expression {
	return &metered{&hclsyntax.ParenthesesExpr{Expression: e, SrcRange: e.Range()}, r}
}

func (e *metered) UnwrapExpression() hcl.Expression { return e.Expression }

func (e *metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	m := meterOf(ctx)
	if m == nil {
		return e.constant(ctx)
	}
	m.depth++
	defer func() { m.depth-- }()
	if m.depth > maxDepth {
		m.refuse(e.Range(), "Expressions and templates are nested more than %d deep.", maxDepth)
	}
	if !m.running() {
		return cty.DynamicVal, nil
	}
	v, diags := e.rule(m, e.Expression, ctx)
	if !m.running() {
		return cty.DynamicVal, nil
	}
	return v, diags
}

// constant evaluates outside Budget.Run, as for a tfvars file or a variable's default.
// With no variables, only a loop can make more than is written, so a loop gets a budget of its own.
func (e *metered) constant(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if _, loops := e.Expression.(*hclsyntax.ForExpr); !loops {
		return e.Expression.Value(ctx)
	}
	v, diags, over := New().run(e.Range(), ctx, e.Value)
	if over != nil {
		return cty.DynamicVal, diagnostics(over, e.Range())
	}
	return v, diags
}

// whole counts all of a value that is put together, or is about to be read through.
func whole(m *meter, e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := e.Value(ctx)
	m.measure(v, e.Range())
	return v, diags
}

// surface counts a value without looking into its elements.
func surface(m *meter, e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := e.Value(ctx)
	m.measureSurface(v, e.Range())
	return v, diags
}

func (m *meter) measureSurface(v cty.Value, r hcl.Range) {
	if v.Type().IsPrimitiveType() {
		m.measure(v, r)
		return
	}
	n := lengthOf(v)
	if m.quick && n > quickLength {
		m.stop(notQuick)
	}
	m.produce(n, r)
}

// elements counts the turns of a loop over a collection before they are taken, each at that many steps.
func elements(steps int64) rule {
	return func(m *meter, e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		v, diags := e.Value(ctx)
		m.spend(lengthOf(v)*steps, e.Range())
		return v, diags
	}
}

// loop evaluates a for expression whose body has that many steps. If it is
// the outermost part of a value, it counts that value too.
func loop(steps int64, outermost bool) rule {
	return func(m *meter, e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		each, outer := *e.(*hclsyntax.ForExpr), m.turns
		collection := evaluate(each.CollExpr, ctx)
		each.CollExpr = collection
		n := lengthOf(collection.value)
		m.turns *= max(n, 1)
		defer func() { m.turns = outer }()
		if m.turns > maxTurns {
			m.refuse(e.Range(), "Loops inside one another take more than %d turns.", maxTurns)
		}
		if !m.spend(n*steps, e.Range()) {
			return cty.DynamicVal, nil
		}
		if outermost {
			return whole(m, &each, ctx)
		}
		return each.Value(ctx)
	}
}

// evaluated is an expression whose value has been computed already.
type evaluated struct {
	hclsyntax.Expression
	value cty.Value
	diags hcl.Diagnostics
}

func evaluate(e hclsyntax.Expression, ctx *hcl.EvalContext) *evaluated {
	v, diags := e.Value(ctx)
	return &evaluated{e, v, diags}
}

func (e *evaluated) Value(*hcl.EvalContext) (cty.Value, hcl.Diagnostics) { return e.value, e.diags }

// call counts a function's arguments, and what it will make of them, before it is called.
func call(m *meter, e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	c := *e.(*hclsyntax.FunctionCallExpr)
	name, r := strings.TrimPrefix(c.Name, "core::"), c.Range()
	args, values := make([]hclsyntax.Expression, len(c.Args)), make([]cty.Value, len(c.Args))
	for i, arg := range c.Args {
		done := evaluate(arg, ctx)
		args[i], values[i] = done, done.value
		// lookup does not read through its map, so that a lookup for each VM stays cheap.
		if (name != "lookup" || i > 0) && !m.measure(done.value, r) {
			return cty.DynamicVal, nil
		}
	}
	c.Args = args
	if !m.foresee(name, values, c.ExpandFinal, r) {
		return cty.DynamicVal, nil
	}
	if m.call == nil && strings.HasPrefix(name, "template") {
		m.call = &r
		defer func() { m.call = nil }()
	}
	if strings.HasPrefix(name, "file") && (strings.Contains(name, "sha") || strings.Contains(name, "md5")) {
		m.reading.Store(true)
		defer m.reading.Store(false)
	}
	v, diags := c.Value(ctx)
	for _, d := range diags {
		if extra, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok {
			if why, ok := errors.AsType[functionError](extra.FunctionCallError()); ok {
				m.refuse(r, "%s", why)
			}
		}
	}
	if name == "file" {
		m.budget.noteFile(int64(len(textOf(v))))
	}
	if strings.HasSuffix(name, "decode") {
		m.measure(v, r)
	} else if name != "lookup" {
		m.measureSurface(v, r)
	}
	return v, diags
}

// numberSteps is what writing out a number costs, in steps.
const numberSteps = 20

// template counts the text of all the parts before they are joined.
func template(m *meter, e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	t := *e.(*hclsyntax.TemplateExpr)
	parts, bytes := make([]hclsyntax.Expression, len(t.Parts)), 0
	for i, part := range t.Parts {
		done := evaluate(part, ctx)
		parts[i] = done
		if done.value.Type() == cty.String {
			bytes += len(textOf(done.value))
		} else if done.value.Type() == cty.Number {
			m.measure(done.value, part.Range())
			m.spend(numberSteps, part.Range())
		}
	}
	if !m.produce(int64(bytes/bytesPerPart), e.Range()) {
		return cty.DynamicVal, nil
	}
	t.Parts = parts
	return t.Value(ctx)
}
