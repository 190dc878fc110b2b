package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// A revert as the end of an update, under the lock. The guest's restart stays
// open beside it, so that all runs count the guest as down until it is back.

// Reverted returns the operations that have ended with an item's revert. Close them once its outcome is stored.
func (a *Adapter) Reverted(it *review.Item) []journal.Operation {
	if own := a.recordsOf(it.Key()); own.reverted {
		return recordsIn(own.settles)
	}
	return nil
}

// openRevert returns the revert that an earlier run did not finish, if there is one.
func (r *records) openRevert() *operation.Operation {
	if i := slices.IndexFunc(r.settles, func(op *operation.Operation) bool { return op.Is(operation.Revert) }); i >= 0 {
		return r.settles[i]
	}
	return nil
}

// surveyRevert has an item finish an open revert in place of its change. A destroy or a stop ends that instead.
func (a *Adapter) surveyRevert(it *review.Item) {
	op := a.recordsOf(it.Key()).openRevert()
	runsOn := guest.Read(it.Addr.Resource.Type, it.After).Started || it.Owed
	if op == nil || it.Destroys() || it.Before.IsNull() || it.Server == review.OtherServer || !runsOn {
		return
	}
	it.Reverts, it.Owed, it.Down = true, true, true
	it.Impact = it.Impact.Worse(review.ImpactStart)
	if it.Running {
		it.Restart = review.Now
		it.Impact = it.Impact.Worse(review.ImpactRestart)
	}
	it.Reasons = slices.DeleteFunc(it.Reasons, func(r review.Reason) bool {
		return r.Kind == review.RestartOwed || r.Kind == review.LeftDown
	})
	it.Reasons = slices.Insert(it.Reasons, 0, review.Reason{Kind: review.RevertOpen})
}

// awaitReady has vms_ready judge a guest that is back from its restart, while it can still go back.
func (r *updater) awaitReady(ctx context.Context, v cty.Value) (err error) {
	if !r.onTrial() || r.owed.Undo == nil || r.owed.Undo.Empty() && r.item.Action == plan.Keep {
		return nil
	}
	r.remote.Aside(func() { err = r.supervisor.AwaitReady(ctx, r.item, v) })
	return unreadySetback(ctx, r.guest(v), err)
}

// unreadySetback marks the failure of a wait for vms_ready, unless it is Proxmox that did not answer or allow.
func unreadySetback(ctx context.Context, g guest.Guest, err error) error {
	if err == nil || ctx.Err() != nil || api.IsDenied(err) || api.IsUnreachable(err) || errors.Is(err, api.ErrGivenUp) {
		return err
	}
	f := fault.All(err)[0]
	return asSetback(f, true, fmt.Sprintf("%s did not become ready on its new settings: %s", label(g), f.Detail))
}

// goBack begins a revert if that is the answer to an update's failure. Else it returns what it is given.
func (r *updater) goBack(ctx context.Context, result provider.Object, failure error) (provider.Object, error) {
	cause, ok := errors.AsType[*setback](failure)
	switch {
	case !ok || ctx.Err() != nil || !r.ranBefore() || r.owed == nil || r.owed.Undo == nil:
		return result, failure
	case cause.started && (!r.policy.Reverts || r.item.KeepUp):
		return result, failure
	}
	v := r.newRevert(newRevert(r.owed, cause.why))
	if err := v.look(ctx); err != nil {
		return result, errors.Join(failure, err)
	}
	if !v.hasWork() {
		return result, v.impossible(failure)
	}
	r.supervisor.Reverting(ctx, r.item.Name())
	if err := v.record(ctx); err != nil {
		return result, errors.Join(failure, err)
	}
	r.settle(v.op)
	result, err := r.finishRevert(ctx, v)
	return result, errors.Join(err, otherThanSetback(failure))
}

// resumeRevert finishes the revert of an earlier run. The change is not tried again in this one.
func (r *updater) resumeRevert(ctx context.Context) (provider.Object, error) {
	v := r.newRevert(r.openRevert())
	if err := v.look(ctx); err != nil {
		return unchanged(r.step), v.outcome(err, nil)
	}
	if v.status.Running() && len(v.way.Writes) > 0 && r.item.KeepUp {
		return unchanged(r.step), fault.New(fault.Guard, "Revert is unfinished",
			"%s still runs on the settings that an earlier run began to take back.", label(r.before)).
			Then("Run it with vms_restart=allow, from a machine other than that guest.")
	}
	return r.finishRevert(ctx, v)
}

func (r *updater) newRevert(op *operation.Operation) *revert {
	record := func(ctx context.Context) error {
		r.rememberAside(ctx, op.Undo.Aside)
		return r.write(ctx, op, r.address)
	}
	return &revert{instance: r.instance, op: op, guest: r.before, record: record}
}

// finishRevert carries out a revert that is on record, and returns the guest as it then is. It always fails.
func (r *updater) finishRevert(ctx context.Context, v *revert) (provider.Object, error) {
	r.unsure, r.stillUp, r.left = false, false, operation.Leftover{}
	r.say(v.guest, "putting its old settings back")
	failure := r.recordTakenBack(ctx, v)
	if failure == nil {
		failure = v.run(ctx)
	}
	if failure != nil && !isRefusedStart(failure) {
		return unchanged(r.step), v.outcome(failure, nil)
	}
	result, err := r.readReverted(ctx, v)
	if err != nil { // the revert stays open, so that the next run stores the guest
		return unchanged(r.step), errors.Join(v.outcome(failure, nil), err)
	}
	if failure != nil { // its restart stays open, since it is off by our doing
		r.reverted = true
		return result, v.outcome(failure, nil)
	}
	var unready error
	result.Value, unready = r.awaitReverted(ctx, v, result.Value)
	if ctx.Err() != nil {
		return result, errors.Join(v.outcome(nil, nil), ctx.Err())
	}
	r.reverted = true
	return result, v.outcome(nil, unready)
}

// recordTakenBack makes the guest's restart one that only its next start is owed for.
// Another host's run may have closed it since the revert began.
func (r *updater) recordTakenBack(ctx context.Context, v *revert) error {
	if r.owed == nil {
		r.owed = &operation.Operation{Record: journal.Operation{Kind: operation.Restart}}
	}
	r.owed.Detail = r.detail(v.guest, v.op.Identity)
	r.owed.Step, r.owed.Agent, r.owed.NotBack = operation.Up, v.op.Agent, true
	r.owed.NoteProcess(v.guest.Node, v.status)
	r.owed.Record.Reasons = []string{"a revert"}
	return r.write(ctx, r.owed, r.address)
}

// awaitReverted waits for a guest as after any restart, and closes its restart if its agent is back.
func (r *updater) awaitReverted(ctx context.Context, v *revert, value cty.Value) (cty.Value, error) {
	g := r.guest(value)
	value, err := r.awaitAgent(ctx, value, v.op.Agent, agentTimeout(g))
	if errors.Is(err, api.ErrTimeout) {
		return value, fault.New(fault.Remote, "", "Its guest agent did not answer within %s.", agentTimeout(g))
	}
	if err != nil {
		return value, unanswered(g, "ask the guest agent of", err)
	}
	if err := r.close(ctx, r.owed); err != nil {
		return value, err
	}
	r.remote.Aside(func() { err = r.supervisor.AwaitReady(ctx, r.item, value) })
	return value, err
}
