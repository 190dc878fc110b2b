package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// Work is a plan together with what is needed to apply it.
type Work struct {
	Plan *plan.Plan

	engine      *Engine
	goal        Goal
	targets     targetSet
	own, needed map[string]bool  // the targets' blocks, and those that they depend on
	base        *state.State     // the goal's state after the moves
	moved       map[string]route // of each moved instance, by its new address
	root        *eval.Scope
	tracer      *eval.Tracer // made only for the order of a roll

	mu        sync.Mutex
	items     map[string]*item // by Change.Key
	failures  map[string]failure
	now       map[string]cty.Value // what is known to be newer than base, marked; null if gone
	dataEdits []state.Edit         // of data sources that have moved, or have left the configuration
	warn      func(*fault.Fault)
}

// failure is an instance that could not be planned.
type failure struct {
	addr addr.Target
	err  error
	// hard is set for a managed object, whose dependents fail with it. A failed
	// read fails only those whose arguments it leaves unknown.
	hard     bool
	upstream []*eval.Instance
}

// Inspect returns a Work that plans nothing, to read outputs off a state with no provider.
func (e *Engine) Inspect(s *state.State) *Work {
	w := &Work{
		Plan: &plan.Plan{}, engine: e, base: s, moved: map[string]route{},
		items: map[string]*item{}, failures: map[string]failure{}, now: map[string]cty.Value{},
	}
	w.warn = func(f *fault.Fault) { w.Plan.Warnings = append(w.Plan.Warnings, f) }
	return w
}

// Plan works out what the goal takes. It changes nothing. An error refuses the
// whole plan; what fails one instance alone is among the plan's Failures.
func (e *Engine) Plan(ctx context.Context, g Goal) (*Work, error) {
	defer context.AfterFunc(ctx, e.end)()
	w := e.Inspect(g.State)
	w.goal, w.targets = g, newTargetSet(g.Targets)
	w.own, w.needed = w.targets.blocks(e.Program.Config)
	w.move()
	var err error
	switch g.Mode {
	case Forget:
		w.root = w.view(w.current, true)
	case Destroy:
		w.root = w.view(func(i *eval.Instance) (cty.Value, error) { return w.reread(ctx, i) }, true)
	default:
		world := func(i *eval.Instance) (cty.Value, error) { return w.planInstance(ctx, i) }
		w.root = e.root(eval.Options{World: world, Budget: w.planBudget(), Bystanders: g.Bystanders}, true)
		err = w.planTargets(ctx)
	}
	after := w.view(w.expected, true)
	if err == nil {
		err = errors.Join(w.checkMoves(after), w.planRemovals(ctx, after))
	}
	if err == nil {
		err = w.addMoves()
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// Past the budget every evaluation fails, so all other faults may be its echoes.
	if err := cmp.Or(w.root.Budget.Err(), after.Budget.Err(), err); err != nil {
		return nil, fault.All(err).Sorted().Err()
	}
	w.assemble()
	if slices.ContainsFunc(w.Plan.Changes, (*plan.Change).Changes) {
		err = errors.Join(w.checkOrder(), w.checkOutputs(after))
	}
	return w, err
}

// planTargets pulls every targeted instance, and so all that they depend on.
func (w *Work) planTargets(ctx context.Context) error {
	err := eval.Each(w.goal.Targets, func(_ int, t addr.Target) error {
		found, err := w.root.Find(t)
		if isUnavailable(err) {
			w.fail(failure{addr: t, err: err, hard: true})
			return nil
		}
		return errors.Join(err, eval.Each(found, func(_ int, i *eval.Instance) error {
			_, err := i.Value()
			return err
		}))
	})
	if err == nil && w.targets.everything() {
		err = errors.Join(w.root.Complete(), w.checkImports(), w.checkUnused(ctx), w.planChecks())
	} else if err == nil {
		w.checkHosts(ctx, false)
	}
	return errors.Join(err, w.root.Validate())
}

func (w *Work) fail(f failure) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures[f.addr.String()] = f
}

func (w *Work) failure(a addr.Instance) (failure, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f, ok := w.failures[a.String()]
	return f, ok
}

func (w *Work) item(a addr.Instance) *item {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.items[a.String()]
}

func (w *Work) add(it *item) {
	it.Sensitive = union(it.priorMarks, it.marks)
	if it.Deposed == "" {
		w.setCurrent(it.Addr, mark(it.prior.Value, it.priorMarks))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.items[it.Key()] = it
}

func (w *Work) setCurrent(a addr.Instance, v cty.Value) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.now[a.String()] = v
}

func (w *Work) warning(f *fault.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.warn(f)
}

func (w *Work) foreign(a addr.Instance) bool {
	return w.goal.Foreign != nil && !w.targets.contains(a) && w.goal.Foreign(a)
}

// assemble turns the items into the plain plan.
func (w *Work) assemble() {
	w.deleteLate()
	p := w.Plan
	for _, key := range slices.Sorted(maps.Keys(w.items)) {
		it := w.items[key]
		needed, bystanders := w.sortUpstream(it.Addr, it.upstream)
		it.Needs, it.bystanders = w.changesOf(needed), w.changesOf(bystanders)
		p.Changes = append(p.Changes, it.Change)
	}
	for _, c := range p.Changes {
		if w.targets.contains(c.Addr) {
			w.setNeededBy(c.Needs, c.Addr.String())
		}
	}
	for _, c := range p.Changes { // What no target needs is there because something refers to its block.
		w.setNeededBy(w.items[c.Key()].bystanders, cmp.Or(c.NeededBy, c.Addr.String()))
	}
	w.sortFailures()
	p.Warnings = p.Warnings.Sorted()
}

// sortUpstream parts what an instance refers to into what it needs, and its bystanders.
func (w *Work) sortUpstream(user addr.Instance, upstream []*eval.Instance) (needed, bystanders []*eval.Instance) {
	if w.goal.Bystanders == nil || w.goal.Mode != Converge {
		return upstream, nil
	}
	isBystander := w.goal.Bystanders(user)
	for _, other := range upstream {
		if !w.foreign(other.Addr) && isBystander(other.Addr) {
			bystanders = append(bystanders, other)
		} else {
			needed = append(needed, other)
		}
	}
	return needed, bystanders
}

func (w *Work) changesOf(instances []*eval.Instance) (changes []*plan.Change) {
	for _, i := range instances {
		if it := w.items[i.Addr.String()]; it != nil {
			changes = append(changes, it.Change)
		}
	}
	return changes
}

// sortFailures puts what failed into the plan. A failed read that failed no target is only a warning.
func (w *Work) sortFailures() {
	var reads fault.List
	told := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(w.failures)) {
		f := w.failures[key]
		w.setNeededBy(w.changesOf(f.upstream), key)
		if !f.hard && !w.targets.contains(f.addr.Instance()) {
			reads.Add(f.err)
			continue
		}
		w.Plan.Failures = append(w.Plan.Failures, plan.Failure{Addr: f.addr, Err: f.err})
		for _, cause := range fault.All(f.err) {
			told[cause.Address] = true
		}
	}
	w.Plan.Warnings = append(w.Plan.Warnings, slices.DeleteFunc(reads, func(f *fault.Fault) bool {
		return told[f.Address]
	})...)
}

// setNeededBy notes on changes, and on all that they need, which target drew them into the plan.
func (w *Work) setNeededBy(changes []*plan.Change, target string) {
	for _, needed := range changes {
		if needed.NeededBy == "" && !w.targets.contains(needed.Addr) {
			needed.NeededBy = target
			w.setNeededBy(needed.Needs, target)
		}
	}
}

// remote returns the Remote for an item.
func (w *Work) remote(it *item) *Remote {
	return &Remote{
		Addr: it.Addr, Provider: it.link.addr, Settings: it.link.settings, Schema: it.schema.Block, link: it.link,
		slots: w.engine.slots,
		warn: func(f *fault.Fault) {
			where := it.origin()
			where.link = nil // A warning stays in the provider's words.
			w.warning(fault.All(where.place(f))[0])
		},
	}
}

// attach connects an item to a provider instance.
func (w *Work) attach(ctx context.Context, it *item, from *eval.Provider) (err error) {
	if it.link, err = w.engine.connect(ctx, from); err != nil {
		return err
	}
	for _, f := range it.link.warnings {
		w.warning(f)
	}
	it.adapter = w.goal.Adapters[it.Addr.Resource.Type]
	if it.adapter == nil {
		it.adapter = Direct{}
	}
	if w.goal.Watch != nil {
		it.adapter = w.goal.Watch(it.adapter)
	}
	it.Provider = from.Addr
	if it.schema == nil {
		it.LateProvider = !it.link.settings.IsWhollyKnown()
		return it.use(it.link.schema, from.Addr.Provider)
	}
	return nil
}
