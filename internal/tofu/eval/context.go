package eval

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/funcs"
)

// referent is one thing that an expression names, with all that it reads of it.
type referent struct {
	config.Ref
	outputs  []string // of a call; one "" asks for all
	value    cty.Value
	function function.Function // in place of a value, for a provider's function
}

func (s *Scope) referentsOf(refs []config.Ref) []*referent {
	var referents []*referent
	for _, ref := range refs {
		i := slices.IndexFunc(referents, func(w *referent) bool {
			return w.Root == ref.Root && w.Name == ref.Name && w.Resource == ref.Resource
		})
		if i < 0 {
			i = len(referents)
			referents = append(referents, &referent{Ref: ref})
		}
		if ref.Kind == config.RefCall {
			referents[i].outputs = append(referents[i].outputs, s.Module.Calls[ref.Name].Output(ref))
		}
	}
	return referents
}

// context pulls the values that refs name. Those that may keep a provider busy are pulled at once.
func (s *Scope) context(refs []config.Ref, each repetition, from *cell) (*hcl.EvalContext, error) {
	referents := s.referentsOf(refs)
	var slow []*referent
	for _, w := range referents {
		if !s.Passive && (w.Kind == config.RefResource || w.Kind == config.RefCall) {
			slow = append(slow, w)
		} else if err := s.pull(w, each, from); err != nil {
			return nil, err
		}
	}
	if err := Each(slow, func(_ int, w *referent) error { return s.pull(w, each, from) }); err != nil {
		return nil, err
	}
	names, functions := tree{}, map[string]function.Function{}
	for _, w := range referents {
		switch {
		case w.Kind == config.RefFunction:
			functions[w.Root] = w.function
		case w.Kind == config.RefSelf:
			names.put(w.value, w.Root)
		case w.Root == "data" || w.Root == "resource" || w.Root == "ephemeral":
			names.put(w.value, w.Root, w.Resource.Type, w.Resource.Name)
		default:
			names.put(w.value, w.Root, w.Name)
		}
	}
	ctx := &hcl.EvalContext{Variables: names.values(), Functions: s.Functions}
	if len(functions) > 0 {
		maps.Copy(functions, s.Functions)
		ctx.Functions = functions
	}
	return ctx, nil
}

func (s *Scope) pull(w *referent, each repetition, from *cell) (err error) {
	switch w.Kind {
	case config.RefVariable:
		w.value, err = s.variable(s.Module.Variables[w.Name], from)
	case config.RefLocal:
		local := s.Module.Locals[w.Name]
		w.value, err = remember(s, local, from, func(c *cell) (cty.Value, error) {
			return s.value(local.Value, repetition{}, c)
		})
	case config.RefResource:
		w.value, err = s.resource(s.Module.Resources[w.Resource], from)
	case config.RefCall:
		w.value, err = s.call(s.Module.Calls[w.Name], w.outputs, from)
	case config.RefEach, config.RefCount:
		from.use(each.origin)
		w.value = keyValue(each.key)
		if w.Name == "value" {
			w.value = each.value
		}
	case config.RefSelf:
		w.value = each.self
	case config.RefPath:
		w.value = s.Module.PathValue(w.Name, s.Config.Root)
	case config.RefWorkspace:
		w.value = cty.StringVal(s.Workspace)
	case config.RefApplying:
		w.value = cty.BoolVal(s.Applying).Mark(funcs.Ephemeral)
	case config.RefFunction:
		w.function, err = s.function(w.Ref, from)
	}
	return err
}

func keyValue(key addr.Key) cty.Value {
	if n, ok := key.AsInt(); ok {
		return cty.NumberIntVal(int64(n))
	}
	text, _ := key.AsString()
	return cty.StringVal(text)
}

// tree gathers dotted names into nested objects. Its members are trees or values.
type tree map[string]any

func (t tree) put(v cty.Value, path ...string) {
	if len(path) == 1 {
		t[path[0]] = v
		return
	}
	inner, ok := t[path[0]].(tree)
	if !ok {
		inner = tree{}
		t[path[0]] = inner
	}
	inner.put(v, path[1:]...)
}

func (t tree) values() map[string]cty.Value {
	out := make(map[string]cty.Value, len(t))
	for name, member := range t {
		if inner, ok := member.(tree); ok {
			out[name] = cty.ObjectVal(inner.values())
		} else {
			out[name] = member.(cty.Value)
		}
	}
	return out
}
