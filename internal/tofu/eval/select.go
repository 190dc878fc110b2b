package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// Find returns the instances that the configuration has within a target. It
// evaluates only what decides which exist. Call it on the root.
func (s *Scope) Find(t addr.Target) ([]*Instance, error) {
	if depth := len(s.Addr); depth < len(t.Module) {
		step := t.Module[depth]
		if call := s.Module.Calls[step.Name]; call != nil {
			return s.findIn(call, step.Key, t)
		}
		return nil, nil
	}
	var found []*Instance
	for _, r := range s.blocksIn(t) {
		x, err := s.instances(r, &cell{})
		if err != nil {
			return nil, err
		}
		if x.unknown != nil {
			return nil, x.unknown
		}
		found = append(found, x.pick(t.Key)...)
	}
	if !t.IsModule() {
		return found, nil
	}
	for _, name := range config.Names(s.Module.Calls) {
		inner, err := s.findIn(s.Module.Calls[name], addr.Key{}, t)
		if err != nil {
			return nil, err
		}
		found = append(found, inner...)
	}
	return found, nil
}

// blocksIn returns those of s's own blocks that lie within a target that has led to s.
func (s *Scope) blocksIn(t addr.Target) []*config.Resource {
	if t.IsModule() {
		return s.Module.SortedResources()
	}
	if r := s.Module.Resources[t.Resource]; r != nil {
		return []*config.Resource{r}
	}
	return nil
}

func (s *Scope) findIn(call *config.Call, key addr.Key, t addr.Target) ([]*Instance, error) {
	x, err := s.children(call, &cell{})
	if err != nil {
		return nil, err
	}
	if x.unknown != nil {
		return nil, x.unknown
	}
	var found []*Instance
	for _, child := range x.pick(key) {
		inner, err := child.Find(t)
		if err != nil {
			return nil, err
		}
		found = append(found, inner...)
	}
	return found, nil
}

// Instance returns the instance at exactly that address, or nil if the configuration has none. Call it on the root.
func (s *Scope) Instance(a addr.Instance) (*Instance, error) {
	found, err := s.Find(addr.Target(a))
	for _, i := range found {
		if i.Addr.Equal(a) {
			return i, nil
		}
	}
	return nil, err
}

// Trigger is one entry of replace_triggered_by, evaluated.
type Trigger struct {
	Instances []*Instance
	Path      cty.Path // nil if any update or replacement counts
}

// Triggers returns what i's replace_triggered_by names, having pulled its values.
func (i *Instance) Triggers() ([]Trigger, error) { return i.triggers(i.cell) }

func (i *Instance) triggers(from *cell) ([]Trigger, error) {
	var triggers []Trigger
	for _, sel := range i.Block.Triggers {
		target, path, err := i.scope.resolve(sel, i.each, from)
		if err != nil {
			return nil, err
		}
		block := i.scope.Module.Resources[sel.Resource]
		if _, err := i.scope.resource(block, from); err != nil {
			return nil, err
		}
		x, _ := i.scope.instances(block, from)
		picked := x.pick(target.Key)
		if len(picked) == 0 && !target.Key.IsZero() {
			return nil, fault.Config(sel.Range, "Invalid replace_triggered_by", "There is no %s.", target)
		}
		triggers = append(triggers, Trigger{Instances: picked, Path: path})
	}
	return triggers, nil
}

// resolve evaluates a selector's keys. The address is relative to s.
func (s *Scope) resolve(sel *config.Selector, each repetition, from *cell) (addr.Instance, cty.Path, error) {
	out := addr.Instance{Resource: sel.Resource}
	ctx, err := s.context(sel.Refs, each, from)
	if err != nil {
		return out, nil, err
	}
	var faults fault.List
	key := func(e hcl.Expression) addr.Key {
		if e == nil {
			return addr.Key{}
		}
		v, err := s.Budget.Value(e, ctx)
		if err != nil {
			faults.Add(err)
			return addr.Key{}
		}
		key, err := addr.KeyOf(v)
		if err != nil {
			faults.Add(fault.Config(e.Range(), "Invalid key",
				"It must be a string or a whole number that is known, and not sensitive."))
		}
		return key
	}
	for n, step := range sel.Module {
		out.Module = out.Module.Child(step.Name, key(sel.Keys[n]))
	}
	out.Key = key(sel.Keys[len(sel.Module)])
	var path cty.Path
	for _, part := range sel.Rest {
		if part.Key == nil {
			path = path.GetAttr(part.Name)
		} else {
			path = path.Index(keyValue(key(part.Key)))
		}
	}
	return out, path, faults.Err()
}

// Import is one instance of an import block.
type Import struct {
	To       addr.Instance
	ID       string // "" if it has an Identity
	Identity cty.Value
	Range    hcl.Range
}

// Imports evaluates an import block. Call it on the root.
func (s *Scope) Imports(block *config.Import) ([]Import, error) {
	return remember(s, block, &cell{}, func(c *cell) ([]Import, error) {
		all, err := s.importRepetitions(block, c)
		if err != nil {
			return nil, err
		}
		var imports []Import
		for _, each := range all {
			to, _, err := s.resolve(block.To, each, c)
			if err != nil {
				return nil, err
			}
			imp := Import{To: to, Range: block.Range}
			if block.ID != nil {
				imp.ID, err = s.importID(block.ID, each, c)
			} else {
				imp.Identity, err = s.importIdentity(block.Identity, each, c)
			}
			if err != nil {
				return nil, err
			}
			imports = append(imports, imp)
		}
		return imports, nil
	})
}

func (s *Scope) importID(e *config.Expr, each repetition, from *cell) (string, error) {
	id, err := s.value(e, each, from)
	if err != nil {
		return "", err
	}
	id, err = convert.Convert(id, cty.String)
	if err != nil || id.IsMarked() || !id.IsKnown() || id.IsNull() || id.AsString() == "" {
		return "", fault.Config(e.Range(), "Invalid import id",
			"It must be text that is known before the apply, not empty and not sensitive.")
	}
	return id.AsString(), nil
}

func (s *Scope) importIdentity(e *config.Expr, each repetition, from *cell) (cty.Value, error) {
	identity, err := s.value(e, each, from)
	if err == nil && (identity.ContainsMarked() || !identity.IsWhollyKnown() || identity.IsNull()) {
		err = fault.Config(e.Range(), "Invalid import identity",
			"It must be an object that is known before the apply, and not sensitive.")
	}
	return identity, err
}

// importRepetitions is like repetitions, but an import's for_each may be a tuple too.
func (s *Scope) importRepetitions(block *config.Import, from *cell) ([]repetition, error) {
	if block.ForEach != nil {
		if v, err := s.value(block.ForEach, repetition{}, from); err == nil && v.Type().IsTupleType() &&
			v.IsKnown() && !v.IsNull() && !v.IsMarked() {
			var all []repetition
			for n, value := range v.AsValueSlice() {
				all = append(all, repetition{key: addr.IntKey(n), value: value})
			}
			return all, nil
		}
	}
	all, unknown, err := s.repetitions(config.Repeat{ForEach: block.ForEach}, from)
	if unknown != nil {
		return nil, unknown
	}
	return all, err
}
