package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// updater carries out one update of a guest, or the rest of a restart that an earlier run began.
type updater struct {
	*instance
	step          engine.Step
	item          *review.Item
	before, after guest.Guest
	deferred      bool                 // the restart is deferred, and so left owed
	config        api.Config           // before the write
	change        *operation.Operation // the update's own record
	mustRestart   bool                 // the restart must be seen to happen, whatever the provider does
	unsure        bool                 // the guest may be off, and no fault has said so yet
}

// StillUp reports whether a change that failed is known to have left its guest running,
// so that other restarts may go on.
func (a *Adapter) StillUp(it *review.Item) bool { return a.recordsOf(it.Key()).stillUp }

// failedStillUp notes that a failure has left the guest running, and returns it.
func (r *updater) failedStillUp(err error) error {
	r.stillUp = true
	return err
}

// update records a restart before the write that calls for it, and closes it
// only when the guest is back. Once written, a change shows in no later plan.
func (in *instance) update(ctx context.Context, step engine.Step, it *review.Item) (provider.Object, error) {
	r := &updater{
		instance: in, step: step, item: it, before: in.guest(step.Prior), after: in.guest(step.Planned.Value),
		deferred: it.Restarts() && it.KeepUp, mustRestart: it.Owed || impact.Replugs(it),
	}
	if r.owed != nil {
		r.owed.NotBack = it.Down
		r.after.Started = r.after.Started || it.Owed // the review knows better than ignore_changes
	}
	if it.Reverts {
		return r.resumeRevert(ctx)
	}
	result, err := r.perform(ctx)
	if r.seen().Blocked {
		result, err = r.keepWritten(ctx, result, err)
	}
	result, err = r.goBack(ctx, result, err)
	switch {
	case err == nil:
	case r.unsure:
		err = errors.Join(err, mayBeOff(r.after, "Its restart was begun", "starts it"))
	case r.stillUp && r.owed != nil && r.owed.Step != operation.Owed && !r.owed.Record.Time.IsZero() && !it.Down:
		r.owed.Step = operation.Owed // if it is found off later, that was not our doing
		err = errors.Join(err, r.write(ctx, r.owed, r.address))
	}
	return result, err
}

func (r *updater) perform(ctx context.Context) (provider.Object, error) {
	if err := r.checkLate(ctx, r.step); err != nil {
		return unchanged(r.step), r.failedStillUp(err)
	}
	if err := r.recoverWayBack(ctx); err != nil {
		return unchanged(r.step), r.failedStillUp(err)
	}
	if err := r.replug(ctx); err != nil {
		return unchanged(r.step), r.failedStillUp(err)
	}
	if r.item.Down && !r.before.Started && r.after.Started {
		if err := r.clearHAError(ctx, r.before); err != nil {
			return unchanged(r.step), err
		}
	}
	if r.item.Action == plan.Keep {
		return r.finish(ctx, unchanged(r.step))
	}
	if err := r.prepare(ctx); err != nil {
		return unchanged(r.step), r.failedStillUp(err)
	}
	r.unsure = r.item.Restarts() && !r.deferred || r.item.Down && !r.before.Started
	result, err := r.send(ctx)
	if err != nil {
		result, err = r.recoverWrite(ctx, err)
	} else {
		r.unsure = false
		result.Value = r.heldToPlan(result.Value)
		_, err = r.account(ctx, r.guest(result.Value), true)
	}
	if err != nil {
		return result, err
	}
	result, err = r.finish(ctx, result)
	if err == nil {
		err = r.confirmReattached(ctx)
	}
	return result, err
}

// prepare makes the last checks, and the records. It writes nothing to Proxmox.
func (r *updater) prepare(ctx context.Context) error {
	it := r.item
	if r.deferred && it.NeedsOff {
		return fault.New(fault.Guard, "Restart can't be held back", "%s must be switched off for this change: %s.",
			label(r.before), strings.Join(report.Reasons(it.Reasons), "; ")).
			Then("Run it with vms_restart=allow, from a machine other than that guest.")
	}
	var err error
	if r.config, err = r.pve.Config(ctx, r.before.Ref()); err != nil {
		return unanswered(r.before, "read", err)
	}
	id := guest.Identify(r.before.Ref(), r.config)
	if r.before.Identity().Compare(id) == guest.Disproven {
		return exchanged(r.before)
	}
	if err := r.checkDisks(); err != nil {
		return err
	}
	if err := r.prepareDisks(ctx); err != nil {
		return err
	}
	// The write itself may change what proves the guest.
	id.MACs = slices.Compact(slices.Sorted(slices.Values(append(id.MACs, r.after.MACs()...))))
	if planned := r.after.Value.Get("smbios", "uuid").Text(); planned != r.before.Value.Get("smbios", "uuid").Text() {
		id.UUID = ""
	}
	detail := r.detail(r.before, id)
	if r.before.Started {
		pending, err := r.pve.Pending(ctx, r.before.Ref())
		if err != nil {
			return unanswered(r.before, "read what is pending on", err)
		}
		detail.Baseline = operation.NewBaseline(pending, r.config)
		detail.Baseline.InForce = impact.InForce(r.remote.Addr.Resource.Type, r.step.Prior, r.step.Planned.Value)
	}
	if it.Restarts() {
		if err := r.recordRestart(ctx, id); err != nil {
			return err
		}
	} else {
		r.beginWayBack()
	}
	r.change, err = r.begin(ctx, operation.Update, detail)
	return err
}

// checkDisks refuses to let the provider detach a disk that no plan has shown.
func (r *updater) checkDisks() error {
	if r.before.Container || r.step.Prior.GetAttr("disk").RawEquals(r.step.Planned.Value.GetAttr("disk")) {
		return nil
	}
	shown := slices.Concat(interfaces(r.step.Prior), interfaces(r.step.Planned.Value), r.item.Detaches)
	if _, unseen, _ := compare(shown, attached(r.config)); len(unseen) > 0 {
		return fault.New(fault.Guard, "Disk would be detached",
			"%s has a disk at %s that is not in its configuration, "+
				"and the provider detaches such disks when it changes another. Nothing was written to it.",
			label(r.before), strings.Join(unseen, " and ")).
			Then("Add that disk to the configuration, or detach it in Proxmox.")
	}
	return nil
}

// recordRestart records the restart that the write will call for.
func (r *updater) recordRestart(ctx context.Context, id guest.Identity) error {
	if r.owed == nil {
		r.owed = &operation.Operation{Record: journal.Operation{Kind: operation.Restart}}
	}
	op := r.owed
	op.Identity = id
	op.Name = r.before.Name
	r.beginWayBack()
	op.Digest = ""
	if !r.item.Owed { // nothing else calls for the restart, so it lapses if this write never happens
		op.Digest = r.config.Get("digest")
		op.Pending = false
	}
	needsOne := impact.Judge(r.remote.Addr.Resource.Type, r.step.Prior, r.step.Planned.Value).Restart
	op.OnlyLeft = op.OnlyLeft && r.item.Owed && !needsOne && !impact.Replugs(r.item)
	for _, reason := range r.item.Reasons {
		text := report.Reason(reason)
		if !op.OnlyLeft && reason.Kind != review.RestartOwed && !slices.Contains(op.Record.Reasons, text) {
			op.Record.Reasons = append(slices.Clip(op.Record.Reasons), text)
		}
	}
	if r.deferred {
		return r.restart(r.before).record(ctx, operation.Owed)
	}
	return r.restart(r.before).record(ctx, operation.Write)
}

func (r *updater) restart(g guest.Guest) *restart { return &restart{r.instance, r.owed, g} }

// finish brings the guest back from its restart, or leaves that owed.
func (r *updater) finish(ctx context.Context, result provider.Object) (provider.Object, error) {
	g := r.guest(result.Value)
	lapsed := r.owed != nil && r.owed.OnlyLeft && r.owed.Empty() // nothing calls for a restart any more
	if lapsed {
		r.deferred = r.deferred && r.item.Down
		r.staysOwed = false
	}
	stayedUp := lapsed && r.before.Started && g.Started && !r.item.Down && !r.item.Restarts()
	var err error
	switch {
	case r.staysOwed && g.Started:
		return r.keepOwed(ctx, result)
	case r.deferred && g.Started:
		result.Value = r.withAddresses(result.Value, r.step.Prior, r.asking(ctx, fullProbe))
		return result, r.leaveOwed(ctx, g)
	case !r.after.Started:
	case r.owed != nil && !stayedUp:
		if result.Value, err = r.comeBack(ctx, result.Value); err == nil {
			err = r.awaitReady(ctx, result.Value)
		}
	case r.before.Started && !r.unfinished: // The commands of a create need what it was waiting for.
		result.Value = r.withAddresses(result.Value, r.step.Prior, r.asking(ctx, fullProbe))
	default:
		result.Value, err = r.awaitAddresses(ctx, result.Value)
	}
	if err == nil {
		err = r.close(ctx, r.owed)
	}
	return result, err
}

// keepOwed ends an update whose leftover needs a restart that the plan does not have, and so waits for another run.
func (r *updater) keepOwed(ctx context.Context, result provider.Object) (provider.Object, error) {
	if !r.left.Empty() {
		r.remote.Warn(notInForce(r.after, r.left))
	}
	if !r.item.Down {
		result.Value = r.withAddresses(result.Value, r.step.Prior, r.asking(ctx, fullProbe))
		return result, nil
	}
	var err error
	if result.Value, err = r.comeBack(ctx, result.Value); err != nil {
		return result, err
	}
	r.owed.Step = operation.Owed
	r.owed.NotBack = false
	return result, r.write(ctx, r.owed, r.address)
}

// leaveOwed records who is to do the restart: this run after its unlock, the play's last batch, or any later run.
func (r *updater) leaveOwed(ctx context.Context, g guest.Guest) error {
	op := r.owed
	step := operation.Owed
	if r.item.Restart == review.AfterUnlock {
		step = operation.Down
	}
	// A migration gives the guest another node and process.
	if r.item.Action != plan.Keep || op.Node != g.Node || op.Step != step || op.Play != r.item.Play {
		pending, err := r.pve.Pending(ctx, g.Ref())
		op.Pending, op.Digest, op.Play = err == nil && len(pending) > 0, "", r.item.Play
		if err := r.restart(g).record(ctx, step); err != nil {
			return r.failedStillUp(err)
		}
	}
	r.deferRestart(r.restart(g))
	return nil
}

// comeBack restarts the guest unless that is done, and waits until its agent says as much as it did before.
func (r *updater) comeBack(ctx context.Context, v cty.Value) (cty.Value, error) {
	g := r.guest(v)
	own := r.restart(g)
	bound := agentTimeout(g)
	var err error
	switch {
	case r.mustRestart && !r.staysOwed && r.before.Started && r.stillOwed(ctx, own):
		err = r.cycle(ctx, own)
	case !g.Started:
		err = r.start(ctx, g)
	case r.before.Started && !r.item.Restarts(): // an earlier run started it
		bound = own.leftToBoot(r.uptime)
	}
	if err != nil {
		return v, err
	}
	v, err = r.awaitAgent(ctx, with(v, attributes{"started": cty.True}), r.owed.Agent, bound)
	switch {
	case api.IsDenied(err):
		err = notSeenBack(g, r.item.Handle(), err)
	case errors.Is(err, api.ErrTimeout):
		f := fault.New(fault.Remote, "VM did not come back",
			"%s runs after its %s, but its guest agent, which answered before, did not within %s.",
			label(g), r.item.Outage(), agentTimeout(g)).
			Then("Look at its console. If it only boots slowly, raise its agent.timeout (the starter's agent_timeout). "+
				"To go on without it, consent with vms_allow=%s:down.", r.item.Handle())
		err = asSetback(f, true, silentAgent(g))
	default:
		return v, err
	}
	r.owed.Step = operation.Up
	r.owed.NotBack = true
	// The update itself is done, and the restart's record carries the rest.
	return v, errors.Join(err, r.write(ctx, r.owed, r.address), r.close(ctx, r.settles...))
}

// silentAgent says why a guest goes back to its old settings.
func silentAgent(g guest.Guest) string {
	return fmt.Sprintf("%s started on its new settings, but its guest agent, which answered before, did not within %s.",
		label(g), agentTimeout(g))
}

// stillOwed reports whether the guest has yet to be restarted. In doubt it has.
func (r *updater) stillOwed(ctx context.Context, own *restart) bool {
	now, err := own.standing(ctx)
	return err != nil || now.owed || now.off
}

// cycle shuts the guest down and starts it, which brings in all that is pending.
func (r *updater) cycle(ctx context.Context, own *restart) error {
	if r.item.Action == plan.Keep { // else the write has its record, and much may have happened since an older one
		own.op.OnTrial = r.onTrial()
		if err := own.record(ctx, operation.Down); err != nil {
			return r.failedStillUp(err)
		}
	}
	err := r.shutDown(ctx, own.guest)
	if api.IsDenied(err) {
		return r.failedStillUp(err)
	}
	if err != nil {
		r.unsure = true
		return err
	}
	r.left = operation.Leftover{}
	return r.start(ctx, own.guest)
}
