package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// planManaged plans a resource instance that the configuration has.
func (w *Work) planManaged(ctx context.Context, it *item, i *eval.Instance, config cty.Value, marks []cty.Path) error {
	it.stored, it.CreateFirst = w.base.Get(it.Addr), it.block.CreateFirst
	protected, err := i.PreventsDestroy()
	if err == nil {
		err = i.PullProvisioners()
	}
	if err != nil {
		return err
	}
	trigger, err := w.triggerOf(i)
	if err != nil {
		return err
	}
	if trigger != nil {
		it.TriggeredBy = trigger.Change
	}
	imp, err := w.importOf(i)
	if err != nil {
		return err
	}
	if err := w.failedUpstream(i); err != nil {
		return err
	}
	return w.engine.inSlot(ctx, func() error {
		if err := w.locate(ctx, it, config, imp); err != nil {
			return unavailable(it.origin().place(err))
		}
		if w.goal.Mode == Adopt && !it.prior.Value.IsNull() {
			it.Config, it.planned, it.marks = config, it.prior, it.priorMarks
			return nil
		}
		if !it.prior.Value.IsNull() && !it.tainted {
			extended, err := it.adapter.Extend(ctx, w.remote(it), it.prior, config)
			if err != nil {
				return unavailable(it.origin().place(err))
			}
			it.prior, it.Before = extended, extended.Value
		}
		if err := w.decide(ctx, it, config, marks, trigger != nil || w.firedEarlier(it)); err != nil {
			return it.origin().place(err)
		}
		if it.Action == plan.Replace && it.block.SkipDestroy {
			it.supersede()
		}
		return it.protect(protected)
	})
}

// protect notes what prevent_destroy has come to.
func (it *item) protect(protected cty.Value) error {
	decided := protected.IsKnown() && !protected.IsNull()
	if !decided && it.Destroys() {
		return it.origin().place(fault.Config(it.block.PreventDestroy.Range(), "Invalid prevent_destroy",
			"The object is to be replaced, so it must be true or false, and known before the apply."))
	}
	it.Protected = decided && protected.True()
	return nil
}

// arguments evaluates an instance's arguments. If they wait for data sources
// alone, which no change can follow from, its object is refreshed in that time.
func (w *Work) arguments(ctx context.Context, it *item, i *eval.Instance) (cty.Value, error) {
	reached := i.Block.Reaches()
	managed := func(r *config.Resource) bool { return r.Addr.Mode == addr.Managed }
	if !managed(i.Block) || w.base.Get(it.Addr) == nil || len(reached) == 0 || slices.ContainsFunc(reached, managed) {
		return i.Config(it.schema.Block)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	it.stored, it.refreshed = w.base.Get(it.Addr), true
	done := make(chan error)
	go func() { done <- w.engine.inSlot(ctx, func() error { return w.refresh(ctx, it) }) }()
	value, err := i.Config(it.schema.Block)
	if err != nil {
		cancel()
	}
	it.refreshErr = <-done
	return value, err
}

// refresh reads the stored object as it is now.
func (w *Work) refresh(ctx context.Context, it *item) error {
	stored, err := w.upgrade(ctx, it)
	if err != nil {
		return err
	}
	it.Stored, it.StoredProvider, it.tainted = stored.Value, it.stored.Provider, it.stored.Tainted
	w.engine.sensitive(it, stored.Value, it.stored.Sensitive)
	if it.prior, err = it.adapter.Refresh(ctx, w.remote(it), stored); err != nil {
		return err
	}
	it.Stored, it.Refreshed = sharing(it.Stored, it.prior.Value), it.prior.Value
	it.Before, it.priorMarks = it.prior.Value, w.engine.sensitive(it, it.prior.Value, it.stored.Sensitive)
	return nil
}

func (w *Work) upgrade(ctx context.Context, it *item) (o provider.Object, err error) {
	var warnings fault.List
	s, typ := it.stored, it.Addr.Resource.Type
	if r, moved := w.moved[it.Addr.String()]; moved {
		it.MovedFrom = new(r.from())
	}
	if from := it.MovedFrom; from != nil && from.Resource.Type != typ {
		o, warnings, err = it.link.Move(ctx, s.Provider.Provider, from.Resource.Type,
			s.SchemaVersion, s.Attributes, s.Private, typ)
	} else {
		o.Private = s.Private
		o.Value, warnings, err = it.link.Upgrade(ctx, typ, s.SchemaVersion, s.Attributes, s.AttributesFlat)
	}
	w.remote(it).warnAll(warnings)
	if err == nil {
		o.Value = change.Normalize(it.schema.Block, o.Value)
	}
	return o, err
}

// locate finds the object as it is now: through the state, an import block or the adapter.
func (w *Work) locate(ctx context.Context, it *item, config cty.Value, imp *eval.Import) (err error) {
	if it.stored != nil {
		err = it.refreshErr
		if !it.refreshed {
			err = w.refresh(ctx, it)
		}
		if err != nil || (!it.tainted && !it.prior.Value.IsNull()) {
			return err
		}
	}
	var found provider.Object
	var id string
	if it.stored == nil && imp != nil {
		if found, id, err = w.importObject(ctx, it, imp); err != nil {
			return err
		}
	} else if found, id, err = it.adapter.Find(ctx, w.remote(it), config); err != nil || id == "" {
		return err
	} else if w.goal.Mode == Converge && !found.Value.IsNull() {
		it.Unfinished = slices.ContainsFunc(it.block.Provisioners, runsOnCreate)
	}
	it.prior, it.Before, it.tainted = found, found.Value, false
	if found.Value.IsNull() { // it is half made, and its create goes on from there
		return nil
	}
	it.ImportID = id
	it.priorMarks = w.engine.sensitive(it, found.Value, it.priorMarks)
	return nil
}

// decide has the provider plan, and picks the action.
func (w *Work) decide(ctx context.Context, it *item, config cty.Value, marks []cty.Path, triggered bool) error {
	prior := it.prior
	if it.tainted {
		prior = provider.Object{Value: it.null()}
	}
	planned, sent, err := it.propose(ctx, w.remote(it), prior, config)
	if err != nil {
		return err
	}
	if !prior.Value.IsNull() {
		if it.ForcedBy, err = it.forcing(prior.Value, planned); err != nil {
			return providerFault("Provider produced an invalid plan", err)
		}
	}
	switch {
	case it.prior.Value.IsNull():
		it.Action = plan.Create
		if it.stored != nil {
			it.Cause = plan.Vanished
		}
	case it.tainted:
		it.Action, it.Cause = plan.Replace, plan.Tainted
	case triggered || len(it.ForcedBy) > 0:
		it.Action = plan.Replace
		if triggered {
			it.Cause = plan.Triggered
		} else {
			it.KeptBy = w.keptBy(ctx, it, prior, config)
		}
		absent := provider.Object{Value: it.null(), Private: planned.Private}
		if planned, sent, err = it.propose(ctx, w.remote(it), absent, config); err != nil {
			return err
		}
	case prior.Value.RawEquals(planned.Value):
		planned.Value = prior.Value // one copy will do
	case !same(prior.Value, planned.Value):
		it.Action = plan.Update
	}
	if it.Action == plan.Keep || it.Action == plan.Update {
		marks = it.ignoreMarks(marks)
	}
	it.Config, it.planned = sent, planned.Object
	it.marks = w.engine.sensitive(it, planned.Value, marks)
	if it.Action == plan.Keep && it.ImportID == "" && !samePaths(it.priorMarks, it.marks) {
		it.Action = plan.Update
	}
	return nil
}

// forcing returns the paths that force a replacement. For a write-only one, only the provider can tell if it changes.
func (it *item) forcing(prior cty.Value, planned provider.Planned) ([]cty.Path, error) {
	paths, err := change.Forcing(prior, planned.Value, planned.RequiresReplace)
	writeOnly := slices.DeleteFunc(slices.Clone(planned.RequiresReplace), func(path cty.Path) bool {
		return !it.schema.Block.IsWriteOnly(path)
	})
	return union(paths, writeOnly), err
}

// ignoreMarks gives the values that ignore_changes keeps the sensitivity that they had.
func (it *item) ignoreMarks(marks []cty.Path) []cty.Path {
	ignored := func(path cty.Path) bool {
		return it.block.IgnoreAll || slices.ContainsFunc(it.block.Ignore, path.HasPrefix)
	}
	kept := slices.DeleteFunc(slices.Clone(it.priorMarks), func(path cty.Path) bool { return !ignored(path) })
	return union(kept, slices.DeleteFunc(slices.Clone(marks), ignored))
}

// propose returns the provider's plan, and the configuration that it was sent after ignore_changes was applied.
func (it *item) propose(
	ctx context.Context, r *Remote, prior provider.Object, config cty.Value,
) (provider.Planned, cty.Value, error) {
	b, written := it.block, config
	ignores := !prior.Value.IsNull() && (b.IgnoreAll || len(b.Ignore) > 0)
	if ignores {
		config = change.Ignore(it.schema.Block, prior.Value, config, b.Ignore, b.IgnoreAll)
	}
	planned, err := it.adapter.Plan(ctx, r, prior, config)
	switch {
	case err != nil:
	case !planned.Legacy:
		err = providerFault("Provider produced an invalid plan",
			change.CheckPlan(it.schema.Block, prior.Value, config, planned.Value))
	case ignores:
		planned.Value = change.Ignore(nil, prior.Value, planned.Value, b.Ignore, b.IgnoreAll)
	}
	if ignores { // No prior value stands in for a write-only one, and an update without it might erase a password.
		config = it.schema.Block.WithWriteOnlyOf(config, written)
	}
	return planned, config, err
}

// firedEarlier reports whether an earlier run used up the item's trigger. To take all triggers out calls that off.
func (w *Work) firedEarlier(it *item) bool {
	storedAt := cmp.Or(it.MovedFrom, &it.Addr)
	return len(it.block.Triggers) > 0 && w.goal.Fired[storedAt.String()]
}

// triggerOf returns the first thing in i's replace_triggered_by that changes, or nil.
// A create does not count, as in OpenTofu 1.11. From 1.12 it does, which would cost a user of 1.11 an object.
func (w *Work) triggerOf(i *eval.Instance) (*item, error) {
	triggers, err := i.Triggers()
	for _, t := range triggers {
		for _, other := range t.Instances {
			it := w.item(other.Addr)
			if it == nil || (it.Action != plan.Update && it.Action != plan.Replace && it.supersedes == nil) {
				continue
			}
			before, _ := hcl.ApplyPath(cmp.Or(it.supersedes, it).Before, t.Path, nil)
			after, _ := hcl.ApplyPath(it.After, t.Path, nil)
			if t.Path == nil || !before.RawEquals(after) {
				return it, nil
			}
		}
	}
	return nil, err
}
