package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// planInstance is the World of a plan: it answers for an instance by planning it.
func (w *Work) planInstance(ctx context.Context, i *eval.Instance) (cty.Value, error) {
	if w.foreign(i.Addr) {
		return w.required(i)
	}
	it := newItem(i)
	value, err := w.planItem(ctx, it, i)
	if err != nil && i.Block.Check != nil {
		return w.unreadable(err)
	}
	if isUnavailable(err) {
		w.fail(failure{
			addr: addr.Target(i.Addr), err: err, hard: i.Addr.Resource.Mode == addr.Managed, upstream: i.Upstream(),
		})
	}
	if err != nil {
		return cty.DynamicVal, err
	}
	if i.Addr.Resource.Mode == addr.Ephemeral {
		return value, nil
	}
	it.upstream = i.Upstream()
	// Adoption makes nothing, so what does not exist yet stays out of the plan.
	if w.goal.Mode != Adopt || it.Action == plan.Keep {
		w.addSuperseded(it)
		w.add(it)
	}
	return value, nil
}

// reread is the World of a destroy, which asks only for what its providers' settings need. A data source
// is read afresh, since a stored token may have been replaced, but is no part of the plan.
// An ephemeral resource is opened.
func (w *Work) reread(ctx context.Context, i *eval.Instance) (cty.Value, error) {
	if i.Addr.Resource.Mode == addr.Managed {
		return w.current(i)
	}
	it := newItem(i)
	value, err := w.planItem(ctx, it, i)
	switch {
	case err != nil || i.Addr.Resource.Mode == addr.Ephemeral:
	case it.Action == plan.Read:
		return w.current(i)
	default:
		w.setCurrent(i.Addr, value) // The apply evaluates settings again if they have ephemeral values too.
	}
	return value, err
}

func newItem(i *eval.Instance) *item {
	return &item{Change: &plan.Change{Addr: i.Addr, Place: fault.At(i.Block.Range), Action: plan.Keep}, block: i.Block}
}

func (w *Work) planItem(ctx context.Context, it *item, i *eval.Instance) (cty.Value, error) {
	if i.Addr.Resource.Mode == addr.Ephemeral {
		return w.ephemeral(ctx, i)
	}
	config, marks, err := w.configure(ctx, it, i)
	if err == nil {
		err = checkPaths(i.Block, it.schema.Block)
	}
	if err == nil {
		err = w.engine.inSlot(ctx, func() error { return w.validate(ctx, it, config) })
	}
	if err != nil {
		return cty.NilVal, err
	}
	if i.Addr.Resource.Mode == addr.Data {
		err = w.planData(ctx, it, i, config, marks)
	} else {
		err = w.planManaged(ctx, it, i, config, marks)
	}
	if err != nil {
		return cty.NilVal, err
	}
	it.After, it.Config = it.planned.Value, it.schema.Block.WithoutWriteOnly(it.Config)
	it.Written = it.schema.Block.WithoutWriteOnly(config)
	if w.goal.Mode == Converge {
		if err := w.planCommands(it, i); err != nil {
			return cty.NilVal, err
		}
	}
	value := mark(it.After, it.marks)
	return value, i.Check(value)
}

// configure connects an item to its provider, and returns its arguments and their sensitive paths.
func (w *Work) configure(ctx context.Context, it *item, i *eval.Instance) (cty.Value, []cty.Path, error) {
	from, err := i.Provider()
	if err == nil {
		err = w.attach(ctx, it, from)
	}
	if err != nil && w.engine.loaded(i.Block.Binding.Provider.Source, i.Addr.Resource) == nil {
		err = errors.Join(w.engine.Program.Config.Unrequired(i.Block), err)
	}
	if err != nil {
		return cty.NilVal, nil, err
	}
	marked, err := w.arguments(ctx, it, i)
	if err != nil {
		return cty.NilVal, nil, err
	}
	if err := w.failedUpstream(i); err != nil {
		return cty.NilVal, nil, err
	}
	config, secrets := unmark(marked)
	if it.configMarks, err = w.admitEphemeral(it, marked, config, secrets); err != nil {
		return cty.NilVal, nil, err
	}
	return config, w.engine.sensitive(it, config, it.configMarks), nil
}

func (w *Work) validate(ctx context.Context, it *item, config cty.Value) error {
	warnings, err := it.link.Validate(ctx, it.Addr.Resource.Mode, it.Addr.Resource.Type, config)
	w.remote(it).warnAll(warnings)
	return it.origin().place(err)
}

// failedUpstream fails an instance that needs a managed object that failed.
func (w *Work) failedUpstream(i *eval.Instance) error {
	failed := slices.DeleteFunc(slices.Clone(i.Upstream()), func(other *eval.Instance) bool {
		f, _ := w.failure(other.Addr)
		return !f.hard
	})
	if needed, _ := w.sortUpstream(i.Addr, failed); len(needed) > 0 {
		f, _ := w.failure(needed[0].Addr)
		return f.err
	}
	return nil
}

func (w *Work) planData(ctx context.Context, it *item, i *eval.Instance, config cty.Value, marks []cty.Path) error {
	it.Config, it.stored = config, w.base.Get(it.Addr)
	if !config.IsWhollyKnown() || w.awaitsChange(i) {
		it.Action, it.planned.Value = plan.Read, change.PlannedData(it.schema.Block, config)
		it.marks = w.engine.sensitive(it, it.planned.Value, marks)
		return nil
	}
	if err := w.engine.inSlot(ctx, func() error { return w.read(ctx, it, config, marks) }); err != nil {
		return eval.Unavailable{Err: err}
	}
	it.Before = it.prior.Value
	return nil
}

func (w *Work) fetch(ctx context.Context, it *item, config cty.Value) (cty.Value, error) {
	if it.link.addr.Provider == addr.Builtin {
		return w.engine.RemoteState(ctx, it.Addr, config)
	}
	value, warnings, err := it.link.ReadData(ctx, it.Addr.Resource.Type, config)
	w.remote(it).warnAll(warnings)
	return value, err
}

// read reads a data source into the item.
func (w *Work) read(ctx context.Context, it *item, config cty.Value, marks []cty.Path) error {
	ctx, cancel := withReadLimit(ctx)
	defer cancel()
	value, err := w.fetch(ctx, it, config)
	if err == nil && (value.IsNull() || !value.IsWhollyKnown()) {
		err = fault.New(fault.Remote, "Provider returned no data", "Its answer is null or incomplete.").
			Then("Run again. If it stays so, it is a bug in the provider.")
	}
	if err != nil {
		return it.origin().place(explainTimeout(ctx, err))
	}
	it.prior.Value, it.priorMarks = value, w.engine.sensitive(it, value, marks)
	it.planned, it.marks = it.prior, it.priorMarks
	return nil
}
