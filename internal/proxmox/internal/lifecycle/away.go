package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// The replace of a running guest has a restart's record beside that of its destroy and its create, at the step Away.
// Unlike any other it belongs to an address, where for a while there is no guest, and then another.
// It ends when whichever guest has that address is back.

// sortOutAway parts those records from the other operations.
func sortOutAway(all []*operation.Operation) (away, others []*operation.Operation) {
	for _, op := range all {
		if op.Is(operation.Restart) && op.Step == operation.Away {
			away = append(away, op)
		} else {
			others = append(others, op)
		}
	}
	return away, others
}

// awayFrom returns the address of such a record before the moves. A VMID alone may be another guest's by now.
func awayFrom(op *operation.Operation) addr.Instance {
	if op.Holder != nil && op.Compare(guest.HeldBy(op.Holder).Identity()) == guest.Proven {
		return op.Holder.Addr
	}
	at, _ := op.BeganAt()
	return at
}

// replacing takes a step with its guest on record as away, if it is the first step of a replace that takes one away.
func (in *instance) replacing(
	ctx context.Context, step engine.Step, take func(context.Context, engine.Step) (provider.Object, error),
) (provider.Object, error) {
	it := in.items[step.Change]
	first := it.Action == plan.Replace && step.Prior.IsNull() == it.CreateFirst
	if !first || !it.Running && !it.Down {
		return take(ctx, step)
	}
	old := in.guest(it.Before)
	if err := in.recordAway(ctx, old, in.guest(it.After)); err != nil {
		return unchanged(step), err
	}
	result, failure := take(ctx, step)
	if failure == nil || it.CreateFirst || it.Down {
		return result, failure
	}
	if now, err := (restart{in, in.away, old}).standing(ctx); err == nil && !now.down {
		failure = errors.Join(failure, in.endAway(ctx))
	}
	return result, failure
}

func (in *instance) recordAway(ctx context.Context, old, next guest.Guest) error {
	level := operation.Silent
	if in.judgesByAgent(next) {
		var err error
		if level, err = in.agentLevel(ctx, old); err != nil {
			return err
		}
	}
	op := &operation.Operation{Record: journal.Operation{Kind: operation.Restart, Reasons: []string{"its replace"}}}
	if in.owed != nil && in.owed.MayBeDown() {
		level = max(level, in.owed.Agent)
	}
	if in.away != nil {
		op, level = in.away, max(level, in.away.Agent)
	}
	op.Detail = in.detail(old, old.Identity())
	op.Step = operation.Away
	op.Agent = level
	if err := in.write(ctx, op, in.address); err != nil {
		return err
	}
	in.away = op
	return nil
}

// judgesByAgent reports whether a new guest is back only once its agent says as much as the old one's did.
// A blank VM has no system to run one, and vms_ready takes the place of that wait.
func (a *Adapter) judgesByAgent(g guest.Guest) bool {
	return a.opts.ReadyTimeout == 0 && !isBlank(g) && mayHaveAgent(g)
}

// pointAt makes a record that of the guest which has its address now.
func (a *Adapter) pointAt(op *operation.Operation, g guest.Guest) {
	op.Identity, op.Node, op.Name = g.Identity(), g.Node, g.Name
	if !a.judgesByAgent(g) {
		op.Agent = operation.Silent
	}
}

func (in *instance) endAway(ctx context.Context) error {
	op := in.away
	in.away = nil
	return in.close(ctx, op)
}

// Away reports whether an item's replace was begun, and has left no guest that was seen back.
func (a *Adapter) Away(it *review.Item) bool { return a.recordsOf(it.Key()).away != nil }

// standingAway is standing for a guest at the address of a replace. One that is gone is down, too.
func (r restart) standingAway(ctx context.Context) (standing, error) {
	s, err := r.in.look(ctx, r.guest)
	if err != nil || s.lacks(r.op.Identity) {
		return standing{off: true, down: true}, err
	}
	tasks, _ := r.in.pve.Running(ctx, s.ref) // with no list, a guest that runs is taken to stay up
	status, err := r.in.pve.Status(ctx, s.ref)
	if err != nil || !status.Running() {
		return standing{off: true, down: true}, err
	}
	now := standing{uptime: uptimeOf(status), going: slices.ContainsFunc(tasks, goingDown.MatchString)}
	now.down = now.going
	if !now.going && r.op.Agent > operation.Silent {
		g := r.guest
		g.Node = s.ref.Node
		said, silence := r.in.probe(ctx, g, fullProbe)
		now.down = said.level < r.op.Agent
		now.denial = denialBefore(r.op.Agent, silence)
	}
	return now, nil
}

// AwaitReplacement returns once the new guest of a replace, whose value is now, is back as far as Proxmox can tell.
func (a *Adapter) AwaitReplacement(ctx context.Context, it *review.Item, now cty.Value) error {
	own := a.recordsOf(it.Key())
	if own.away == nil {
		return nil
	}
	in, err := a.through(ctx, it.Provider, it.Key())
	if err != nil {
		return err
	}
	in.records = own
	g := guest.Read(it.Addr.Resource.Type, now)
	a.pointAt(own.away, g)
	if g.Started && !g.Template && own.away.Agent > operation.Silent {
		_, err = restart{in, own.away, g}.awaitBack(ctx)
	}
	switch {
	case err == nil:
		return in.endAway(ctx)
	case api.IsDenied(err):
		err = notSeenBack(g, it.Handle(), err)
	case errors.Is(err, api.ErrTimeout):
		err = fault.New(fault.Remote, "VM did not come back",
			"%s was replaced and started, but its guest agent did not say as much as the old one's within %s.",
			label(g), agentTimeout(g)).
			Then("Look at its console. If it only boots slowly, raise its agent.timeout (the starter's agent_timeout). "+
				"If it is to have no agent, set vms_ready. To go on without it, consent with vms_allow=%s:down.",
				it.Handle())
	case ctx.Err() != nil:
		return err
	default:
		err = unanswered(g, "look at the new", err)
	}
	// The create itself is done, and this record carries the rest.
	return errors.Join(err, in.write(ctx, own.away, in.address), in.close(ctx, own.settles...))
}

// assignAway gives an item the record of a replace that an earlier run began at its address, if there is one.
func (a *Adapter) assignAway(it *review.Item, own *records) {
	unread := it.Action == plan.Keep && it.Before.IsNull()
	if it.Deposed != "" || unread || a.opts.Mode == engine.Adopt {
		return
	}
	for _, op := range a.aways {
		if a.opts.Configuration.Destination(awayFrom(op)).Equal(it.Addr) {
			a.end(own.away) // It is on record twice, as after a crash while it changed its address.
			own.away = op
			a.assigned = append(a.assigned, op)
		}
	}
}

// surveyAway finds out whether the guest of such an item is still down.
func (a *Adapter) surveyAway(ctx context.Context, it *review.Item, policy review.Policy) {
	own := a.recordsOf(it.Key())
	op, g := own.away, guest.Read(it.Addr.Resource.Type, it.Before)
	if it.Action == plan.Delete || it.Action == plan.Forget { // that ends it
		return
	}
	it.InReplace = true
	if g.Exists {
		a.pointAt(op, g)
	}
	if it.Supported && (it.Action == plan.Keep || it.Action == plan.Update) {
		a.leaveToRestart(own)
		return
	}
	down := true
	if in, err := a.through(ctx, it.Provider, it.Key()); err == nil && g.Exists {
		now, _ := restart{in, op, g}.standingAway(ctx)
		down = now.down
	}
	if down && policy.Excuses(it.Addr, it.VM) {
		it.Excused = true
		down = false
	}
	if !down {
		a.end(op)
		own.away = nil
		return
	}
	it.Down = true
	if it.Changes() {
		it.Reasons = append(it.Reasons, review.Reason{Kind: review.LeftAway})
	}
}

// leaveToRestart is for a guest that stays: the new one, or the old one if the edit was undone.
// All that is left to do is a restart's last step.
func (a *Adapter) leaveToRestart(own *records) {
	op := own.away
	own.away = nil
	if own.owed == nil {
		op.Step = operation.Up
		own.owed = op
	} else {
		own.owed.Agent = max(own.owed.Agent, op.Agent)
		own.unrecorded = true
		a.end(op)
	}
	own.owed.NotBack = true
}

// awayOutside adds the guests outside the plan whose replaces were begun, and returns the looks that bear on it.
func (a *Adapter) awayOutside(
	ctx context.Context, r *review.Review, policy review.Policy, paces bool,
) (looks []func()) {
	for _, op := range a.aways {
		if slices.Contains(a.assigned, op) {
			continue
		}
		from := awayFrom(op)
		at := a.opts.Configuration.Destination(from)
		op.Holder = a.opts.State.Get(from)
		if op.Holder == nil {
			op.Holder = a.opts.State.Get(at)
		}
		o := &review.Outsider{Addr: at, VM: a.opts.Names.VM(at)}
		_, configured := a.opts.Configuration.ProviderOf(at)
		switch excused := policy.Excuses(at, o.VM); {
		case op.Holder == nil && (excused || !configured):
			o.Excused = excused
			a.end(op)
		case !paces && !excused:
			continue
		case op.Holder == nil: // Only its own run can finish it.
			o.Down = true
		default:
			a.pointAt(op, guest.HeldBy(op.Holder))
			looks = append(looks, func() {
				a.surveyOutsider(ctx, o, op, policy)
				o.Owed = false
			})
		}
		r.Outsiders = append(r.Outsiders, o)
	}
	return looks
}
