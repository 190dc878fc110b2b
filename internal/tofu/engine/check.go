package engine

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// As in OpenTofu, a run for the whole configuration evaluates the check blocks once with its plan,
// and once more after its changes. Nothing that they find, or fail to read, is more than a warning.

const (
	checkFailed      = "Check failed"
	checkFailedAfter = checkFailed + " after the changes"
)

func (w *Work) runsChecks() bool { return w.targets.everything() && w.goal.Mode == Converge }

// planChecks evaluates the check blocks over the plan.
func (w *Work) planChecks() error {
	if !w.runsChecks() {
		return nil
	}
	failed, err := w.root.Checks(checkFailed, nil)
	for _, f := range failed {
		w.warning(f)
	}
	return err
}

// checkAgain evaluates the check blocks over what the apply has made.
func (a *applier) checkAgain(ctx context.Context) error {
	if ctx.Err() != nil || !slices.ContainsFunc(a.Plan.Changes, (*plan.Change).Changes) {
		return nil
	}
	if !a.runsChecks() {
		a.checkHosts(ctx, true)
		return nil
	}
	failed, err := a.root.Checks(checkFailedAfter, nil)
	for _, f := range failed {
		a.warning(f)
	}
	return err
}

// unreadable turns the failed read of a scoped data source into a warning, and its value into an unknown one.
func (w *Work) unreadable(err error) (cty.Value, error) {
	if !isUnavailable(err) {
		return cty.DynamicVal, err
	}
	for _, f := range fault.All(err) {
		w.warning(f)
	}
	return cty.DynamicVal, nil
}

// readScoped reads a check block's data source after all changes.
func (a *applier) readScoped(ctx context.Context, i *eval.Instance) (cty.Value, error) {
	it := newItem(i)
	it.stored = a.base.Get(it.Addr)
	config, marks, err := a.configure(ctx, it, i)
	if err != nil || !config.IsWhollyKnown() {
		return a.unreadable(err)
	}
	if err := a.read(ctx, it, config, marks); err != nil {
		return a.unreadable(eval.Unavailable{Err: err})
	}
	return mark(it.prior.Value, it.priorMarks), a.stageRead(it)
}
