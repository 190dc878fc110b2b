package eval

import (
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// Tracer tells which instances an instance really uses. A reference names a whole block, so evaluation pulls
// all of its instances, and only the values show that x[each.key].id takes one. The Tracer therefore evaluates
// with a mark on each instance's value, and looks at the marks that arrive.
type Tracer struct {
	Root *Scope

	mu     sync.Mutex
	uses   map[*Instance]*Use
	parts  map[*config.Node][]*config.Expr
	pulled map[*cell]groups
}

// Use is what one instance depends on, without looking past it.
type Use struct {
	Needed []*Instance // those that it is written to depend on
	Read   []*Instance // those of Needed whose values reach it, or that it names by key
	Pulled []*Group    // all that evaluating it pulls
	Err    error       // set if its references could not be evaluated, so that the lists may lack some
}

// Group is instances of one block. Many users share one.
type Group struct{ Members map[*Instance]bool }

type groups map[*config.Resource]*Group

// Trace returns a Tracer over a World that does no work.
func (p Program) Trace(o Options) *Tracer {
	o.Passive, o.Functions = true, withTracingTry(o.Functions)
	root := p.Root(o)
	root.tracing = true
	return &Tracer{
		Root: root, uses: map[*Instance]*Use{}, parts: map[*config.Node][]*config.Expr{}, pulled: map[*cell]groups{},
	}
}

// Use returns what i, an instance under t.Root, depends on.
func (t *Tracer) Use(i *Instance) *Use {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.uses[i] == nil {
		t.uses[i] = t.trace(i)
	}
	return t.uses[i]
}

// evidence is what the expressions of one instance show.
type evidence struct {
	all     *cell                     // has used all that they pull
	exact   map[*Instance]bool        // their values arrive, or their keys are written
	named   groups                    // their names arrive
	modules map[*Scope]bool           // likewise, for instances of a repeated module
	meant   map[*config.Resource]bool // they count even if no value of theirs arrives
	err     error
}

func (t *Tracer) trace(i *Instance) *Use {
	e := &evidence{
		all: &cell{}, exact: map[*Instance]bool{}, named: groups{},
		modules: map[*Scope]bool{}, meant: map[*config.Resource]bool{},
	}
	e.all.use(i.each.origin)
	e.name(i.scope, i.Block.Refs())
	each := i.each
	each.self = cty.DynamicVal
	t.evaluate(e, i.scope, each, t.partsOf(&i.Block.Node, i.Block.Expressions))

	provider, home := i.Block.Binding.Provider, i.scope
	for home.Module != provider.Module {
		home = home.parent
	}
	t.evaluate(e, home, repetition{value: cty.DynamicVal}, t.partsOf(&provider.Node, provider.Body.Parts))

	t.follow(e, i.scope, i.Block.DependsOn)
	for s := i.scope; s.parent != nil; s = s.parent {
		t.follow(e, s.parent, s.Module.Call.DependsOn)
	}
	triggers, err := i.triggers(e.all)
	e.fail(err)
	for _, trigger := range triggers {
		for _, other := range trigger.Instances {
			e.exact[other] = true
		}
	}

	use := &Use{Read: slices.Collect(maps.Keys(e.exact)), Err: e.err}
	use.Needed = slices.Clone(use.Read)
	shown := map[*config.Resource]bool{}
	for other := range e.exact {
		shown[other.Block] = true
		for s := other.scope; s != nil; s = s.parent {
			delete(e.modules, s)
		}
	}
	for block, group := range t.groupsOf(e.all) {
		use.Pulled = append(use.Pulled, group)
		if named := e.named[block]; named != nil {
			group, e.meant[block] = named, true
		}
		if shown[block] {
			continue
		}
		likely := e.likely(i, block, group)
		use.Needed = append(use.Needed, likely...)
		if e.named[block] != nil {
			use.Read = append(use.Read, likely...)
		}
	}
	slices.SortFunc(use.Needed, func(a, b *Instance) int { return a.Addr.Compare(b.Addr) })
	return use
}

func (t *Tracer) partsOf(n *config.Node, read func() []*config.Expr) []*config.Expr {
	if _, known := t.parts[n]; !known {
		t.parts[n] = read()
	}
	return t.parts[n]
}

func (e *evidence) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// name notes the blocks that refs name themselves.
func (e *evidence) name(s *Scope, refs []config.Ref) {
	for _, ref := range refs {
		if ref.Kind == config.RefResource {
			e.meant[s.Module.Resources[ref.Resource]] = true
		}
	}
}

func (t *Tracer) evaluate(e *evidence, s *Scope, each repetition, exprs []*config.Expr) {
	for _, expr := range exprs {
		own := &cell{}
		e.all.use(own)
		e.name(s, expr.Refs)
		ctx, err := s.context(expr.Refs, each, own)
		e.fail(err)
		if err != nil || len(t.groupsOf(own)) == 0 {
			continue
		}
		v, err := s.Budget.Value(expr.Expression, withIterators(ctx, expr))
		// An expression that stops at an unknown may drop the marks of what it did not get to.
		if err != nil || !e.take(v) && !v.IsWhollyKnown() {
			for block := range t.groupsOf(own) {
				e.meant[block] = true
			}
		}
	}
}

// withIterators makes the iterators of dynamic blocks unknown. Their for_each is an expression of its own.
func withIterators(ctx *hcl.EvalContext, e hcl.Expression) *hcl.EvalContext {
	for _, tr := range e.Variables() {
		if _, known := ctx.Variables[tr.RootName()]; !known {
			ctx.Variables[tr.RootName()] = cty.DynamicVal
		}
	}
	return ctx
}

// take notes where v's parts came from, and reports whether any came from an instance or a module.
func (e *evidence) take(v cty.Value) (found bool) {
	for mark := range tracesIn(v) {
		found = true
		switch from := mark.(type) {
		case *Instance:
			e.exact[from] = true
		case nameOf:
			if e.named[from.Block] == nil {
				e.named[from.Block] = &Group{Members: map[*Instance]bool{}}
			}
			e.named[from.Block].Members[from.Instance] = true
		case *Scope:
			e.modules[from] = true
		}
	}
	return found
}

// follow takes in a depends_on.
func (t *Tracer) follow(e *evidence, s *Scope, refs []config.Ref) {
	for _, ref := range refs {
		own := &cell{}
		e.all.use(own)
		_, err := s.context([]config.Ref{ref}, repetition{}, own)
		e.fail(err)
		switch {
		case err != nil:
		case ref.Key.IsZero():
			for block := range t.groupsOf(own) {
				e.meant[block] = true
			}
		case ref.Kind == config.RefResource:
			x, _ := s.instances(s.Module.Resources[ref.Resource], own)
			for _, other := range x.pick(ref.Key) {
				e.exact[other] = true
			}
		case ref.Kind == config.RefCall:
			x, _ := s.children(s.Module.Calls[ref.Name], own)
			for _, child := range x.pick(ref.Key) {
				e.modules[child] = true
			}
		}
	}
}

// likely returns the instances that the user is taken to depend on in a block of which no value reaches it:
// those in a module instance that it reads, or else those with its own key, or else all or none.
func (e *evidence) likely(user *Instance, block *config.Resource, group *Group) []*Instance {
	keys := []addr.Key{user.Addr.Key}
	for _, step := range user.Addr.Module {
		keys = append(keys, step.Key)
	}
	var inModule, sameKey []*Instance
	for other := range group.Members {
		for s := other.scope; s != nil; s = s.parent {
			if e.modules[s] {
				inModule = append(inModule, other)
				break
			}
		}
		// Two equal numbers are too often chance.
		key := other.Addr.InnermostKey()
		if _, named := key.AsString(); named && slices.Contains(keys, key) {
			sameKey = append(sameKey, other)
		}
	}
	switch {
	case len(inModule) > 0:
		return inModule
	case len(sameKey) > 0:
		return sameKey
	case e.meant[block]:
		return slices.Collect(maps.Keys(group.Members))
	}
	return nil
}

// groupsOf is like upstream, but shares what it finds, so that a block's users together cost no more than one.
func (t *Tracer) groupsOf(c *cell) groups {
	if found, known := t.pulled[c]; known {
		return found
	}
	found, owned := groups{}, map[*Group]bool{}
	own := func(block *config.Resource) *Group {
		if had := found[block]; !owned[had] {
			found[block] = &Group{Members: map[*Instance]bool{}}
			owned[found[block]] = true
			if had != nil {
				maps.Copy(found[block].Members, had.Members)
			}
		}
		return found[block]
	}
	c.mu.Lock()
	uses := c.uses
	c.mu.Unlock()
	for _, used := range uses {
		if i := used.instance; i != nil {
			own(i.Block).Members[i] = true
			continue
		}
		for block, group := range t.groupsOf(used) {
			if found[block] == nil {
				found[block] = group
			} else if found[block] != group {
				maps.Copy(own(block).Members, group.Members)
			}
		}
	}
	t.pulled[c] = found
	return found
}
