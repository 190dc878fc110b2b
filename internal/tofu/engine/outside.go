package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// scratch returns a Work that knows all that w has planned, and whose own planning is no part of w's plan.
func (w *Work) scratch() *Work {
	s := w.engine.Inspect(w.base)
	w.mu.Lock()
	defer w.mu.Unlock()
	s.moved, s.items, s.now = w.moved, maps.Clone(w.items), maps.Clone(w.now)
	return s
}

// Plans reports whether the plan has an instance, even if only as a failure.
func (w *Work) Plans(a addr.Instance) bool {
	_, failed := w.failure(a)
	return failed || w.item(a) != nil
}

// Preview tells, for each of some instances that the plan leaves out, whether it will have changes
// once the plan is applied. Where that can't be told, the error says why. Nothing enters the plan.
func (w *Work) Preview(ctx context.Context, instances []addr.Instance) (changes []bool, errs []error) {
	s, wanted := w.scratch(), map[string]bool{}
	for _, a := range instances {
		wanted[a.String()] = true
	}
	s.root = s.view(func(i *eval.Instance) (cty.Value, error) {
		switch {
		case wanted[i.Addr.String()] && w.base.Get(i.Addr) != nil:
			return s.planInstance(ctx, i)
		case w.Plans(i.Addr):
			return w.expected(i)
		}
		return s.reread(ctx, i)
	}, true)
	changes, errs = make([]bool, len(instances)), make([]error, len(instances))
	_ = eval.Each(instances, func(n int, a addr.Instance) error {
		changes[n], errs[n] = s.wouldChange(a)
		return nil
	})
	return changes, errs
}

func (w *Work) wouldChange(a addr.Instance) (bool, error) {
	if w.base.Get(a) == nil {
		return true, nil // No provider need start for that.
	}
	i, err := w.root.Instance(a)
	if i == nil {
		return false, err
	}
	if _, err := i.Value(); err != nil {
		return false, err
	}
	it := w.item(a)
	return it != nil && it.Action != plan.Keep, i.Failure()
}

// Trigger is a change of the plan that an object outside it has in its replace_triggered_by.
type Trigger struct {
	Change   *plan.Change
	Replaces addr.Instance
}

// SpentTriggers returns the replacements that the apply would call for, and that no later plan would have.
func (w *Work) SpentTriggers() (spent []Trigger) {
	changing := map[*config.Resource]bool{}
	for _, it := range w.items {
		if it.Action == plan.Update || it.Action == plan.Replace || it.supersedes != nil {
			changing[it.block] = true
		}
	}
	after := w.view(w.expected, true)
	for _, o := range w.base.Objects() {
		block := w.engine.Program.Config.Resource(o.Addr)
		named := func(s *config.Selector) bool { return changing[block.Module.Resources[s.Resource]] }
		if block == nil || o.Deposed != "" || w.item(o.Addr) != nil || !slices.ContainsFunc(block.Triggers, named) {
			continue
		}
		i, _ := after.Instance(o.Addr)
		if i == nil {
			continue
		}
		if by, _ := w.triggerOf(i); by != nil {
			spent = append(spent, Trigger{Change: by.Change, Replaces: o.Addr})
		}
	}
	return spent
}
