package config

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/funcs"
)

// Inputs returns the root module's variables. It is called only if a module's source uses one.
type Inputs func(root *Module) (map[string]cty.Value, error)

// sourceEvaluator evaluates what a module's source may use, before the tree is complete.
type sourceEvaluator struct {
	root      *Module
	workspace string
	inputs    func() (map[string]cty.Value, error)
	locals    map[*Local]*cty.Value // nil while it is being computed
	arguments map[*Variable]cty.Value
	budget    *budget.Budget
}

func (e *sourceEvaluator) source(call *Call) (string, error) {
	v, err := e.value(call.source, call.Module)
	if err != nil {
		return "", err
	}
	v, err = convert.Convert(v, cty.String)
	if err != nil || v.IsMarked() || !v.IsKnown() || v.IsNull() {
		return "", fault.Config(call.source.Range(), "Invalid source",
			"It must be text that is known before the plan, and neither sensitive nor ephemeral.")
	}
	return v.AsString(), nil
}

func (e *sourceEvaluator) value(expr *Expr, m *Module) (cty.Value, error) {
	names := map[string]map[string]cty.Value{}
	for _, ref := range expr.Refs {
		v, err := e.pull(ref, m)
		if err != nil {
			return v, err
		}
		if names[ref.Root] == nil {
			names[ref.Root] = map[string]cty.Value{}
		}
		names[ref.Root][ref.Name] = v
	}
	ctx := &hcl.EvalContext{Variables: map[string]cty.Value{}}
	for root, members := range names {
		ctx.Variables[root] = cty.ObjectVal(members)
	}
	// Most sources are plain text, and need no table.
	if v, err := e.budget.Value(expr.Expression, ctx); err == nil {
		return v, nil
	}
	ctx.Functions = funcs.Table(funcs.Options{Dir: e.root.Dir, Planning: true})
	return e.budget.Value(expr.Expression, ctx)
}

func (e *sourceEvaluator) pull(ref Ref, m *Module) (cty.Value, error) {
	switch {
	case ref.Kind == RefVariable && m.Variables[ref.Name] != nil:
		return e.variable(m.Variables[ref.Name])
	case ref.Kind == RefVariable:
		return cty.NilVal, undeclared("variable", ref.Name, Names(m.Variables), ref.Range)
	case ref.Kind == RefLocal && m.Locals[ref.Name] != nil:
		return e.local(m.Locals[ref.Name])
	case ref.Kind == RefLocal:
		return cty.NilVal, undeclared("local value", ref.Name, Names(m.Locals), ref.Range)
	case ref.Kind == RefPath:
		return m.PathValue(ref.Name, e.root), nil
	case ref.Kind == RefWorkspace:
		return cty.StringVal(e.workspace), nil
	}
	return cty.NilVal, fault.Config(ref.Range, "Invalid source",
		"A module's source depends on this, but can use only variables, locals, path and the workspace.")
}

func (e *sourceEvaluator) local(l *Local) (cty.Value, error) {
	if known, begun := e.locals[l]; known != nil {
		return *known, nil
	} else if begun {
		return cty.NilVal, fault.Config(l.Range, "Cycle", "%s needs itself.", l.label).
			Then("Remove one of the references.")
	}
	e.locals[l] = nil
	v, err := e.value(l.Value, l.Module)
	delete(e.locals, l)
	if err == nil {
		e.locals[l] = &v
	}
	return v, err
}

func (e *sourceEvaluator) variable(v *Variable) (value cty.Value, err error) {
	switch call := v.Module.Call; {
	case call == nil:
		var inputs map[string]cty.Value
		inputs, err = e.inputs()
		value = inputs[v.Name]
	case call.Args[v.Name] != nil:
		value, err = e.argument(v, call.Args[v.Name])
	case v.Required():
		err = missingArgument(v)
	default:
		value = v.Default
	}
	if err == nil && v.Sensitive {
		value = value.Mark(funcs.Sensitive)
	}
	if err == nil && v.Ephemeral {
		value = value.Mark(funcs.Ephemeral)
	}
	return value, err
}

// argument returns what a module block gives v. It is computed once, as each level of modules may use it many times.
func (e *sourceEvaluator) argument(v *Variable, arg *Expr) (cty.Value, error) {
	if value, ok := e.arguments[v]; ok {
		return value, nil
	}
	value, err := e.value(arg, v.Module.Call.Module)
	if err == nil {
		value, err = v.Argument(e.budget, value, arg.Range())
	}
	if err == nil {
		e.arguments[v] = value
	}
	return value, err
}

// PathValue returns what path.NAME means in m.
func (m *Module) PathValue(name string, root *Module) cty.Value {
	return cty.StringVal(map[string]string{"module": m.Rel, "root": ".", "cwd": filepath.ToSlash(root.Dir)}[name])
}
