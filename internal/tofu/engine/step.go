package engine

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// step carries out one operation, and records its outcome.
func (a *applier) step(ctx context.Context, op *operation) error {
	it := op.item
	switch {
	case op.destroys:
		return a.destroy(ctx, it)
	case it.Deposed == plan.Replaced:
		return a.remove(ctx, it, "")
	case it.Action == plan.Forget:
		return a.remove(ctx, it, it.Deposed)
	case it.Action == plan.Read:
		return a.readLate(ctx, it)
	}
	return a.write(ctx, it)
}

func (a *applier) remove(ctx context.Context, it *item, deposed string) error {
	if deposed == "" {
		a.setCurrent(it.Addr, it.null())
	}
	return a.Recorder.Record(ctx, state.Edit{Addr: it.Addr, Deposed: deposed})
}

func (a *applier) destroy(ctx context.Context, it *item) error {
	deposed := it.Deposed + it.deposedAs
	if it.prior.Value.IsNull() {
		return a.remove(ctx, it, deposed)
	}
	if err := a.attachLate(ctx, it); err != nil {
		return err
	}
	if err := a.openBeforeDestroy(it); err != nil {
		return err
	}
	if err := a.provisionDestroy(ctx, it); err != nil {
		return err
	}
	planned := provider.Object{Value: it.null(), Private: it.planned.Private}
	if it.Action == plan.Replace {
		planned.Private = it.prior.Private
	}
	got, err := it.adapter.Apply(ctx, a.remote(it), Step{
		Change: it.Change, Prior: it.prior.Value, Planned: planned, Config: it.null(),
	})
	if err != nil {
		return err
	}
	if !got.Value.IsNull() {
		return providerFault("Provider did not destroy the object", errors.New("it still returns a value"))
	}
	return a.remove(ctx, it, deposed)
}

// lateSettings reports whether only the apply knows the settings of the item's provider.
func (it *item) lateSettings() bool { return it.LateProvider || it.link != nil && it.link.ephemeral }

// attachLate connects such an item.
func (a *applier) attachLate(ctx context.Context, it *item) error {
	if !it.lateSettings() {
		return nil
	}
	from, err := it.scope.Provider(it.Provider)
	if err != nil {
		return err
	}
	return a.attach(ctx, it, from)
}

// stale reports whether the item was planned on values that the apply has since settled or changed.
func (it *item) stale() bool {
	return !it.Config.IsWhollyKnown() || it.lateSettings() || it.writeOnly || it.needsChange()
}

// needsChange reports whether the apply does anything to what the item needs.
func (it *item) needsChange() bool {
	return slices.ContainsFunc(it.Needs, func(c *plan.Change) bool { return c.Action != plan.Keep })
}

// reconfigure evaluates the item's arguments again, over what has been applied.
func (a *applier) reconfigure(ctx context.Context, it *item) (cty.Value, []cty.Path, error) {
	i, err := instanceIn(it.scope, it)
	if err != nil {
		return cty.NilVal, nil, err
	}
	config, marks, err := a.configure(ctx, it, i)
	if err == nil && !config.IsWhollyKnown() {
		err = stillUnknown()
	}
	if err == nil {
		err = a.validate(ctx, it, config)
	}
	return config, marks, err
}

func stillUnknown() *fault.Fault {
	return fault.New(fault.Configuration, "Arguments are still unknown",
		"They depend on something that this run did not make.").
		Then("Add it to the targets, and run again.")
}

func instanceIn(root *eval.Scope, it *item) (*eval.Instance, error) {
	i, err := root.Instance(it.Addr)
	if i == nil && err == nil {
		err = fault.New(fault.Configuration, "Instance left the configuration during the apply",
			"Its count or for_each now gives other keys.").
			Then("Run again.")
	}
	return i, err
}

func (a *applier) readLate(ctx context.Context, it *item) error {
	if it.block.Check != nil && a.runsChecks() { // It is read with its check block, after all changes.
		return nil
	}
	config, marks, err := a.reconfigure(ctx, it)
	if err == nil {
		err = a.read(ctx, it, config, marks)
	}
	if err != nil && it.block.Check != nil {
		_, err = a.unreadable(unavailable(err))
		return err
	}
	if err == nil {
		err = a.stageRead(it)
	}
	if err != nil {
		return err
	}
	return a.recheck(it)
}

func (a *applier) stageRead(it *item) error {
	o, err := it.encode(it.prior, it.priorMarks, false)
	if err != nil {
		return err
	}
	a.Recorder.Stage(state.Edit{Addr: it.Addr, Object: o})
	a.setCurrent(it.Addr, mark(it.prior.Value, it.priorMarks))
	return nil
}

// replan plans again with the values that were unknown, and holds the provider to its first plan.
func (a *applier) replan(ctx context.Context, it *item, s *Step) ([]cty.Path, error) {
	config, marks, err := a.reconfigure(ctx, it)
	if err != nil {
		return nil, err
	}
	prior := it.prior
	if s.Prior.IsNull() {
		prior = provider.Object{Value: s.Prior}
	}
	planned, sent, err := it.propose(ctx, a.remote(it), prior, config)
	if err != nil {
		return nil, err
	}
	err = change.CheckKept(it.schema.Block, it.planned.Value, planned.Value)
	if err == nil && !s.Prior.IsNull() {
		var forcing []cty.Path
		forcing, err = it.forcing(s.Prior, planned)
		if len(forcing) > 0 {
			err = errors.New(change.Format(forcing[0]) + " now forces a replacement")
		}
	}
	s.Planned, s.Config = planned.Object, sent
	if !s.Prior.IsNull() {
		marks = it.ignoreMarks(marks)
	}
	return marks, providerFault("The change is no longer the one that was planned", err)
}

func (a *applier) write(ctx context.Context, it *item) (err error) {
	s, marks := Step{Change: it.Change, Prior: it.prior.Value, Planned: it.planned, Config: it.Config}, it.marks
	if it.Action == plan.Replace {
		s.Prior = it.null()
	}
	s.Written = func() (cty.Value, error) {
		config, _, err := a.reconfigure(ctx, it)
		return config, err
	}
	if it.Action != plan.Keep && it.stale() {
		marks, err = a.replan(ctx, it, &s)
	} else {
		err = a.attachLate(ctx, it)
	}
	if err == nil {
		err = a.openAhead(it, it.scope)
	}
	if err != nil {
		return err
	}
	got := it.prior
	if a.resumes(it) || it.Unfinished || !same(s.Prior, s.Planned.Value) {
		got, err = it.adapter.Apply(ctx, a.remote(it), s)
	}
	if got.Value.IsNull() {
		if err == nil {
			err = providerFault("Provider returned no object", errors.New("it reported success, but gave no value"))
		}
		return err
	}
	if err == nil && !got.Value.IsWhollyKnown() {
		err = providerFault("Provider returned an incomplete object", errors.New("a value is still unknown"))
	} else if err == nil && !got.Legacy && !s.Planned.Legacy {
		err = providerFault("Provider departed from its plan",
			change.CheckKept(it.schema.Block, s.Planned.Value, got.Value))
	}
	if err != nil && same(s.Prior, got.Value) {
		got.Private = it.prior.Private // The plan's belongs to a change that was not made.
	}
	// Store before looking at err: a create that fails halfway can still
	// return an object, and the next run must know that it exists.
	provisions := len(it.createProvisioners()) > 0
	tainted := provisions || err != nil && s.Prior.IsNull() && !errors.Is(err, ErrWhole)
	stored, storeErr := a.store(ctx, it, got, marks, tainted)
	err = errors.Join(err, storeErr)
	if err == nil && provisions {
		err = a.provision(ctx, it, *stored)
	}
	if err != nil {
		return err
	}
	return a.recheck(it)
}

// provision runs the commands of an object that was just stored as tainted, and then takes the taint off.
func (a *applier) provision(ctx context.Context, it *item, o state.Object) error {
	if err := a.Made(ctx, it.Change); err != nil {
		return err
	}
	if err := a.provisionCreated(ctx, it); err != nil {
		return err
	}
	o.Tainted = false
	return a.Recorder.Record(ctx, state.Edit{Addr: it.Addr, Object: &o})
}

func (a *applier) store(
	ctx context.Context, it *item, got provider.Object, marks []cty.Path, tainted bool,
) (*state.Object, error) {
	got.Value = change.Normalize(it.schema.Block, cty.UnknownAsNull(got.Value))
	got.Value = sharing(got.Value, it.planned.Value)
	marks = a.engine.sensitive(it, got.Value, marks)
	o, err := it.encode(got, marks, tainted)
	if err != nil {
		return nil, err
	}
	if it.Action == plan.Create || it.Action == plan.Replace {
		o = o.WithoutIdentity()
	}
	edits := []state.Edit{{Addr: it.Addr, Object: o}}
	if it.Action == plan.Replace && it.CreateFirst {
		old, _, err := it.priorEdit()
		if err != nil {
			return nil, err
		}
		key := make([]byte, 4)
		_, _ = rand.Read(key)
		it.deposedAs = hex.EncodeToString(key)
		edits = append(edits, state.Edit{Addr: it.Addr, Deposed: it.deposedAs, Object: old.Object})
	}
	it.written, it.writtenMarks = &got, marks
	a.setCurrent(it.Addr, mark(got.Value, marks))
	return o, a.Recorder.Record(ctx, edits...)
}

// recheck checks the conditions that may have been unknown in the plan.
func (a *applier) recheck(it *item) error {
	if it.block == nil || it.After.IsNull() || len(it.block.Preconditions)+len(it.block.Postconditions) == 0 {
		return nil
	}
	i, err := instanceIn(it.scope, it)
	if err == nil && it.Action == plan.Keep && it.Addr.Resource.Mode == addr.Managed && it.stale() {
		_, err = i.Config(it.schema.Block)
	}
	if err != nil {
		return err
	}
	return i.Check(a.Value(it.Addr))
}
