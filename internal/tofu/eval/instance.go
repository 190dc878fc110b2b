package eval

import (
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/funcs"
)

// Instance is one instance of a resource or data block.
type Instance struct {
	Addr  addr.Instance
	Block *config.Resource

	scope   *Scope
	each    repetition
	cell    *cell
	value   cty.Value
	failure error
}

// Decoder turns a body into a value, as a provider's schema does.
type Decoder interface {
	Decode(hcl.Body, *hcl.EvalContext) (cty.Value, hcl.Diagnostics)
}

func (s *Scope) instances(r *config.Resource, from *cell) (*expansion[*Instance], error) {
	return expand(s, &r.Node, r.Repeat, r.DependsOn, from, func(each repetition) *Instance {
		i := &Instance{
			Addr: addr.Instance{Module: s.Addr, Resource: r.Addr, Key: each.key}, Block: r, scope: s, each: each,
		}
		i.each.subject = i.Addr
		i.cell = &cell{instance: i, uses: []*cell{each.origin}}
		return i
	})
}

func (s *Scope) resource(r *config.Resource, from *cell) (cty.Value, error) {
	return remember(s, r, from, func(c *cell) (cty.Value, error) {
		if s.Keys != nil && r.Addr.Mode != addr.Ephemeral && (r.Count != nil || r.ForEach != nil) {
			return s.withKeys(r, s.Keys(s.Addr, r.Addr))
		}
		x, err := s.instances(r, c)
		if err != nil {
			return cty.DynamicVal, err
		}
		return x.gather(func(i *Instance) (cty.Value, error) {
			c.use(i.cell)
			return i.Value()
		})
	})
}

// withKeys returns the value of a repeated block that has the instances with those keys. A gap in a count is unknown.
func (s *Scope) withKeys(r *config.Resource, keys []addr.Key) (cty.Value, error) {
	var list []cty.Value
	named := map[string]cty.Value{}
	for _, key := range keys {
		v, err := s.World(&Instance{Addr: addr.Instance{Module: s.Addr, Resource: r.Addr, Key: key}, Block: r})
		if err != nil {
			return cty.DynamicVal, err
		}
		if name, ok := key.AsString(); ok {
			named[name] = v
		}
		if n, ok := key.AsInt(); ok && n < maxCount {
			for len(list) <= n {
				list = append(list, cty.DynamicVal)
			}
			list[n] = v
		}
	}
	if r.Count != nil {
		return cty.TupleVal(list), nil
	}
	return cty.ObjectVal(named), nil
}

// Value asks the World for i, once. What is Unavailable is unknown, and no error.
func (i *Instance) Value() (cty.Value, error) {
	i.cell.once.Do(func() {
		i.value, i.cell.err = i.scope.World(i)
		if u := (Unavailable{}); errors.As(i.cell.err, &u) {
			i.value, i.failure, i.cell.err = cty.DynamicVal, u.Err, nil
		}
		if i.Addr.Resource.Mode == addr.Ephemeral && i.cell.err == nil {
			i.value = i.value.Mark(funcs.Ephemeral)
		}
		if i.scope.tracing && i.cell.err == nil {
			i.value = withTrace(i, i.value)
		}
	})
	return i.value, i.cell.err
}

// Failure returns why i was Unavailable, or nil. Value must have returned.
func (i *Instance) Failure() error { return i.failure }

// Upstream returns the instances whose values i has used so far, without looking past them.
func (i *Instance) Upstream() []*Instance { return i.cell.upstream() }

// Config checks i's preconditions and returns its arguments, with their marks.
// It is Unavailable if a value that could not be read leaves either unknown.
func (i *Instance) Config(d Decoder) (cty.Value, error) {
	if err := i.check(i.Block.Preconditions, "Resource precondition failed", i.each); err != nil {
		return cty.DynamicVal, err
	}
	return i.scope.decode(i.Block.Range, i.Block.Body, d, i.each, i.cell)
}

// Check checks i's postconditions against its value.
func (i *Instance) Check(self cty.Value) error {
	each := i.each
	each.self = self
	return i.check(i.Block.Postconditions, "Resource postcondition failed", each)
}

func (i *Instance) check(conditions []config.Condition, summary string, each repetition) error {
	open, err := i.scope.check(conditions, summary, each, i.cell)
	if err != nil {
		return err
	}
	return open
}

func (s *Scope) decode(at hcl.Range, body *config.Body, d Decoder, each repetition, from *cell) (cty.Value, error) {
	ctx, err := s.context(body.Refs, each, from)
	if err != nil {
		return cty.DynamicVal, err
	}
	v, err := s.Budget.Run(at, ctx, func(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		return d.Decode(body.Body, ctx)
	})
	if err != nil {
		return cty.DynamicVal, About(s.subject(each), err)
	}
	s.Budget.AddObject() // Only now: instances that merely wait their turn must not make room for the others.
	if from.unavailable() == nil {
		return v, nil
	}
	plain, _ := v.UnmarkDeep()
	for _, name := range config.Names(body.ByName) {
		if plain.Type().HasAttribute(name) && !plain.GetAttr(name).IsWhollyKnown() {
			own := &cell{}
			_, _ = s.context(body.ByName[name], each, own) // It succeeded above.
			if why := s.unavailableTo(each, own); why != nil {
				return cty.DynamicVal, why
			}
		}
	}
	return v, nil
}

// Awaited returns the instances whose pending changes make a data source wait
// for the apply: those that it names itself, and those under a depends_on of its own or of its modules.
func (i *Instance) Awaited() []*Instance {
	if len(i.Block.Preconditions)+len(i.Block.Postconditions) > 0 {
		return i.Upstream()
	}
	named := slices.DeleteFunc(slices.Clone(i.Block.Body.Refs), func(r config.Ref) bool {
		return r.Kind != config.RefResource
	})
	var found []*Instance
	s, refs := i.scope, append(named, i.Block.DependsOn...)
	for {
		for _, ref := range refs {
			found = append(found, s.named(ref)...)
		}
		if s.parent == nil {
			return found
		}
		s, refs = s.parent, s.Module.Call.DependsOn
	}
}

// named returns the instances that a reference stands for. They have all been evaluated before.
func (s *Scope) named(ref config.Ref) []*Instance {
	own := &cell{}
	if ref.Kind != config.RefResource {
		_, _ = s.context([]config.Ref{ref}, repetition{}, own)
		return own.upstream()
	}
	x, err := s.instances(s.Module.Resources[ref.Resource], own)
	if err != nil {
		return nil
	}
	return x.items
}
