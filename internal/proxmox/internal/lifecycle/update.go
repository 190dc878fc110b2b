package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// revision is one update of a guest, or one owed restart.
type revision struct {
	*instance
	step          engine.Step
	item          *review.Item
	before, after guest.Guest
	hold          bool       // the restart is left owed
	config        api.Config // before the write
	debt          *debt      // the restart that is on record; nil if none
	insist        bool       // the restart must be seen to happen, whatever the provider does
}

// stillUp marks a failure that left the guest running, so that other restarts may go on.
type stillUp struct{ error }

func (s stillUp) Unwrap() error { return s.error }

// StillUp reports whether a change that failed with err is known to have left its guest running.
func StillUp(err error) bool { return errors.As(err, &stillUp{}) }

// update records a restart before the write that calls for it, and strikes it
// only when the guest is back. Once written, a change shows in no later plan.
func (in *instance) update(ctx context.Context, step engine.Step) (provider.Object, error) {
	c := in.items[step.Change]
	r := &revision{
		instance: in, step: step, item: c, before: in.guest(step.Prior), after: in.guest(step.Planned.Value),
		hold: c.Restarts() && c.KeepUp, insist: c.Owed,
	}
	if d, ok := in.debts[in.identity(r.before.VMID)]; ok && (c.Owed || !r.after.Started) {
		r.debt = &d
	}
	result := unchanged(step)
	if c.Action != plan.Keep {
		if err := r.prepare(ctx); err != nil {
			return result, stillUp{err}
		}
		var err error
		if result, err = r.write(ctx); err != nil {
			if result, err = r.recoverWrite(ctx, err); err != nil {
				return result, err
			}
		}
	}
	return r.finish(ctx, result)
}

// prepare makes the last checks, and the records. It writes nothing to Proxmox.
func (r *revision) prepare(ctx context.Context) error {
	c := r.item
	if r.hold && c.NeedsOff {
		return fault.New(fault.Guard, "Restart can't be held back", "%s must be switched off for this change: %s.",
			label(r.before), strings.Join(report.Reasons(c.Reasons), "; ")).Then("Run it with vms_restart=allow, from a machine other than that guest.")
	}
	var err error
	if r.config, err = r.pve.Config(ctx, r.before.Ref()); err != nil {
		return unanswered(r.before, "read", err)
	}
	if err := r.checkDisks(); err != nil {
		return err
	}
	if c.Restarts() {
		if err := r.incur(ctx); err != nil {
			return err
		}
	}
	return r.begin(ctx, plan.Update, claimOn(r.before))
}

// checkDisks refuses to let the provider detach a disk that no plan has shown.
func (r *revision) checkDisks() error {
	if r.before.Container || r.step.Prior.GetAttr("disk").RawEquals(r.step.Planned.Value.GetAttr("disk")) {
		return nil
	}
	shown := slices.Concat(interfaces(r.step.Prior), interfaces(r.step.Planned.Value), r.item.Detaches)
	if _, unseen, _ := compare(shown, attached(r.config)); len(unseen) > 0 {
		return fault.New(fault.Guard, "Disk would be detached", "%s has a disk at %s that is not in its configuration, "+
			"and the provider detaches such disks when it changes another. Nothing was written to it.", label(r.before), strings.Join(unseen, " and ")).
			Then("Add that disk to the entry, or detach it in Proxmox.")
	}
	return nil
}

// incur records the restart that the write will call for.
func (r *revision) incur(ctx context.Context) error {
	d := debt{Provider: r.remote.Provider.String(), VMID: r.before.VMID, Digest: r.config.Get("digest"), address: r.address}
	if r.debt != nil {
		d = *r.debt
		d.Digest = ""
	}
	for _, reason := range r.item.Reasons {
		if text := report.Reason(reason); reason.Kind != review.RestartOwed && !slices.Contains(d.reasons, text) {
			d.reasons = append(slices.Clip(d.reasons), text)
		}
	}
	r.debt = &d
	return r.record(ctx, r.before)
}

// record stores the debt with the guest as it runs now, by which a later start can be told.
func (r *revision) record(ctx context.Context, g guest.Guest) error {
	status, err := r.pve.Status(ctx, g.Ref())
	if err != nil {
		return unanswered(g, "read", err)
	}
	d := r.debt
	d.Node, d.PID, d.Uptime = g.Node, int(status.PID), int(status.Uptime)
	d.Agent = r.ask(ctx, g, fullProbe).agentLevel
	return r.owe(ctx, d)
}

// finish brings the guest back from its restart, or leaves that owed.
func (r *revision) finish(ctx context.Context, result provider.Object) (provider.Object, error) {
	g := r.guest(result.Value)
	var err error
	switch {
	case r.hold && g.Started:
		result.Value = r.withAddresses(result.Value, r.step.Prior, r.asking(ctx, fullProbe))
		return result, r.leaveOwed(ctx, g)
	case !r.after.Started:
	case r.debt != nil:
		result.Value, err = r.comeBack(ctx, result.Value)
	case r.before.Started:
		result.Value = r.withAddresses(result.Value, r.step.Prior, r.asking(ctx, fullProbe))
	default:
		result.Value, err = r.awaitAddresses(ctx, result.Value)
	}
	if err == nil && r.debt != nil {
		err = r.opts.Journal.Pay(ctx, r.debt.address)
	}
	return result, err
}

func (r *revision) leaveOwed(ctx context.Context, g guest.Guest) error {
	if r.step.Change.Action != plan.Keep || r.debt.Node != g.Node {
		// A migration gives the guest another node and process.
		pending, err := r.pve.Pending(ctx, g.Ref())
		r.debt.Pending, r.debt.Digest = err == nil && len(pending) > 0, ""
		if err := r.record(ctx, g); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deferred[r.address] = &deferral{r.instance, g, *r.debt}
	return nil
}

// comeBack restarts the guest unless that is done, and waits until its agent says as much as it did before.
func (r *revision) comeBack(ctx context.Context, v cty.Value) (cty.Value, error) {
	g, least := r.guest(v), r.debt.Agent
	if r.insist && r.before.Started && !r.pve.settled(ctx, *r.debt, g.Ref()) {
		if r.step.Change.Action == plan.Keep { // much may have happened since the debt was recorded
			if err := r.record(ctx, g); err != nil {
				return v, err
			}
			least = r.debt.Agent
		}
		if err := r.restart(ctx, g); err != nil {
			return v, err
		}
	} else if !g.Started {
		if err := r.start(ctx, g); err != nil {
			return v, err
		}
	}
	v, err := r.awaitAgent(ctx, with(v, attributes{"started": cty.True}), least)
	if errors.Is(err, errTimeout) {
		err = fault.New(fault.Remote, "VM did not come back", "%s was restarted and runs, but its guest agent, which answered before, did not within %s.",
			label(g), agentTimeout(g)).Then("Look at its console. If it only boots slowly, raise its agent_timeout.")
	}
	return v, err
}
