package lifecycle

import (
	"context"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
)

// A write to a running guest may leave some of itself pending, whether it fails or not. So an update's record
// has what was pending before it, and is closed only once what it left has been read and is owed as a restart.

// Leftover names what a change has left out of force on its guest, which runs.
func (a *Adapter) Leftover(it *review.Item) []string { return a.recordsOf(it.Key()).left.Phrases() }

// leftover is what a guest has left of our writes, and the process that has it.
type leftover struct {
	operation.Leftover
	refused bool // among it is a card that Proxmox could not plug, and that the guest would not start with
	status  api.Status
	pending []api.Waiting
}

// readLeftover returns what is left of a write, and of those before it that the guest is owed a restart for.
func (in *instance) readLeftover(
	ctx context.Context, ref api.Ref, write *operation.Baseline, succeeded bool, owed *operation.Operation,
) (now leftover, err error) {
	pending, err := in.pve.Pending(ctx, ref)
	if err != nil {
		return now, err
	}
	all := write.Left(pending, succeeded)
	if owed != nil {
		all = owed.With(all)
	}
	if all.Empty() {
		return now, nil
	}
	if now.status, err = in.pve.Status(ctx, ref); err != nil || !now.status.Running() {
		return now, err
	}
	config, err := in.pve.Config(ctx, ref)
	if err != nil {
		return now, err
	}
	now.pending = pending
	now.Leftover = all.Remaining(pending, config)
	now.refused = len(now.Refused(pending)) > 0
	if owed != nil && owed.Node == ref.Node && owed.StartedAnew(now.status) && !now.refused {
		now.Cards = nil // a start plugs every card
	}
	return now, nil
}

// owe returns a guest's restart with a leftover in it. It makes one if the guest has none, and a restart
// that has had its start is owed anew.
func (in *instance) owe(
	op *operation.Operation, g guest.Guest, id guest.Identity, now leftover,
) *operation.Operation {
	if op == nil {
		op = &operation.Operation{Record: journal.Operation{Kind: operation.Restart}, Detail: in.detail(g, id)}
		op.Step = operation.Owed
		op.OnlyLeft = true
	}
	op.Undo = op.Undo.WithPending(now.Keys, now.pending) // a write that called for no restart has kept no way back
	op.OnlyLeft = op.OnlyLeft || op.Step == operation.Up || op.NotBack && op.StartedAnew(now.status)
	if op.OnlyLeft && op.Step != operation.Write {
		op.NoteProcess(g.Node, now.status)
	}
	op.Digest = ""
	op.SetLeftover(now.Leftover)
	return op
}

// account reads what the write has left, and records that as owed. g says where the guest is by now.
func (r *updater) account(ctx context.Context, g guest.Guest, succeeded bool) (leftover, error) {
	if r.change.Baseline == nil {
		return leftover{}, nil
	}
	var now leftover
	err := r.persist(ctx, g, func() (err error) {
		now, err = r.readLeftover(ctx, g.Ref(), r.change.Baseline, succeeded, r.owed)
		return err
	})
	if err != nil {
		return now, unanswered(g, "read what is pending on", err)
	}
	r.left = now.Leftover
	switch {
	case !now.Empty():
		r.owed = r.owe(r.owed, g, r.change.Identity, now)
		r.staysOwed = !r.item.Restarts()
		r.mustRestart = r.mustRestart || r.item.Restarts() && impact.MayRestart(r.after)
	case r.owed != nil && !r.owed.Empty():
		r.owed.SetLeftover(now.Leftover)
	default:
		return now, nil
	}
	return now, r.write(ctx, r.owed, r.address)
}

// notInForce tells of a leftover for which this run does not restart the guest.
func notInForce(g guest.Guest, left operation.Leftover) *fault.Fault {
	next := "The next run for it plans that restart, which vms_restart=allow does."
	if !impact.MayRestart(g) {
		next = "Its reboot_after_update is false, so reboot it in Proxmox."
	}
	if len(left.Cards) > 0 {
		next = "If Proxmox refused the network's bridge or VLAN, mend that or take the edit back first. " + next
	}
	return fault.New(fault.Remote, "Change is not in force", "%s runs, and a restart is owed for %s.",
		label(g), strings.Join(left.Phrases(), ", ")).Then("%s", next)
}

// unreadWrite returns the update of an earlier run that did not get to read what it left, if there is one.
func (r *records) unreadWrite() *operation.Operation {
	i := slices.IndexFunc(r.settles, func(op *operation.Operation) bool { return op.Baseline != nil })
	if i < 0 {
		return nil
	}
	return r.settles[i]
}

// surveyWrite does for such an update what its own run would have.
func (a *Adapter) surveyWrite(ctx context.Context, it *review.Item) {
	own := a.recordsOf(it.Key())
	write := own.unreadWrite()
	g := guest.Read(it.Addr.Resource.Type, it.Before)
	if !g.Started || it.Server == review.OtherServer {
		return
	}
	var now leftover
	in, err := a.through(ctx, it.Provider, it.Key())
	if err == nil {
		now, err = in.readLeftover(ctx, g.Ref(), write.Baseline, false, own.owed)
	}
	if err != nil { // it stays unsettled, which the run warns of
		own.unsettle(write)
		return
	}
	if !now.Empty() {
		own.owed = in.owe(own.owed, g, write.Identity, now)
		own.unrecorded = true
	}
}
