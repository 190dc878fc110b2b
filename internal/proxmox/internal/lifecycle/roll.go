package lifecycle

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// A rebuilt guest looks like any other, so only the journal can keep a rerun from erasing its disks twice.
// The rebuilds of one run, or of one play's batches, are a roll: all are on record before the first begins,
// and they are closed together. A run that meets any of an open roll takes that whole roll for its own.

var stages = map[operation.Step]review.Stage{
	operation.Swap: review.Swapping, operation.Swapped: review.Swapped, operation.Finished: review.Finished,
}

// SurveyDisks marks the items that are to be rebuilt, and gives each what the journal has of a rebuild or a carry.
func (a *Adapter) SurveyDisks(r *review.Review, policy review.Policy) {
	planned := map[string]*review.Item{}
	for _, it := range r.Items {
		if it.Guest && it.Deposed == "" {
			planned[it.Key()] = it
		}
	}
	for _, op := range a.exchanges {
		it := planned[a.addressOf(op)]
		if op.Is(operation.Carry) {
			a.surveyCarry(r, it, op)
		} else {
			a.surveyRebuild(r, it, op)
		}
	}
	for _, it := range r.Items {
		if !it.Guest {
			continue
		}
		if it.Deposed == "" && policy.Rebuilds != nil && policy.Rebuilds(it.Addr) {
			r.Refusals.Add(askRebuild(it))
		}
		// A template that is replaced along with its clones has no data of theirs.
		if it.Rebuild != nil || it.Destroys() && !guest.Read(it.Addr.Resource.Type, it.Before).Template {
			it.KeepDisks = policy.KeepDisks
		}
		if len(it.KeepDisks) > 0 && !guest.IsAny(it.Addr.Resource) { // No check would ever look at its disks.
			r.Refusals.Add(fault.New(fault.Guard, "Disk can't be kept",
				"%s would be destroyed, and no disk of a %s can be kept.", it.Name(), it.Addr.Resource.Type).
				Then("To destroy it all the same, run with an empty vms_keep_disks."))
		}
	}
	for _, op := range a.exchanges {
		it := planned[a.addressOf(op)]
		if open := openRebuild(op); op.Is(operation.Rebuild) && op.Holder != nil && open.Stage != review.Finished &&
			(it == nil || it.Rebuild == nil && !a.leaves(it)) {
			name := cmp.Or(a.opts.Names.VM(op.Holder.Addr), op.Holder.Addr.String())
			r.Rebuilds = append(r.Rebuilds, review.UnfinishedRebuild{Name: name, Item: it, OpenRebuild: open})
		}
	}
}

// addressOf returns where an operation's guest is, or is to be, after the moved blocks.
func (a *Adapter) addressOf(op *operation.Operation) string {
	at, _ := op.Addr()
	return a.opts.Configuration.Destination(at).String()
}

// leaves reports whether the guest that the state has for an item is gone afterwards.
func (a *Adapter) leaves(it *review.Item) bool {
	return it.Destroys() || it.Action == plan.Forget || it.Action == plan.Create
}

func (a *Adapter) surveyRebuild(r *review.Review, it *review.Item, op *operation.Operation) {
	switch {
	case op.Holder == nil: // it outlives a lost state, for the adoption that follows, unless there is nothing to finish
		if stage := stages[op.Step]; stage == review.Due || stage == review.Finished {
			a.end(op)
		}
	case it == nil || a.opts.Mode == engine.Adopt || isOnlyMoved(it):
	case a.leaves(it):
		a.abandon(r, it, op)
	default:
		own := a.recordsOf(it.Key())
		if own.rebuilding != nil { // It is on record twice, after a crash while it changed its address.
			if own.rebuilding.Record.Time.After(op.Record.Time) {
				own.rebuilding, op = op, own.rebuilding
			}
			a.end(own.rebuilding)
		}
		own.rebuilding, it.OpenRebuild = op, new(openRebuild(op))
	}
}

func isOnlyMoved(it *review.Item) bool { return it.Action == plan.Keep && it.Before.IsNull() }

func openRebuild(op *operation.Operation) review.OpenRebuild {
	open := review.OpenRebuild{
		Who: op.Record.Who, Time: op.Record.Time, Stage: stages[op.Step], UUID: op.UUID,
		Source: op.Disks.Source, Keep: op.Disks.Keep, Erases: op.Disks.Erases, Moving: op.Disks.Moving != nil,
	}
	for _, d := range op.Disks.Swaps {
		open.Disks = append(open.Disks, review.NewDisk{Drive: d.Name, Replaces: d.Old, Made: d.Volume})
	}
	return open
}

// abandon has an operation end with the change that takes its guest out of the state.
func (a *Adapter) abandon(r *review.Review, it *review.Item, op *operation.Operation) {
	own := a.recordsOf(it.Key())
	own.abandons = append(own.abandons, op)
	if op.Disks.Helper != nil {
		r.Warnings.Add(staysBehind(it, op))
	}
}

// staysBehind tells of the helper of an operation that is given up.
func staysBehind(it *review.Item, op *operation.Operation) *fault.Fault {
	helper := op.Disks.Helper
	f := fault.New(fault.State, "A helper VM stays behind",
		"The rebuild of %s is given up. VMID %d on %s, if it was made, has only new disks for it.",
		it.Name(), helper.VMID, helper.Node).
		Then("Remove that VM in Proxmox.")
	if op.Is(operation.Carry) {
		f = fault.New(fault.State, "A helper VM stays behind",
			"The replace of %s is given up, and VMID %d on %s may still hold its kept disks: %s.",
			it.Name(), helper.VMID, helper.Node, keptPlaces(op)).
			Then("Reassign what you need from that VM in Proxmox, and then remove it.")
	}
	f.VM = it.VM
	return f
}

// askRebuild has an item rebuilt, unless the roll that the run takes over has done that. It returns why it can't be.
func askRebuild(it *review.Item) error {
	g := guest.Read(it.Addr.Resource.Type, it.Before)
	var why, next string
	switch {
	case it.Action == plan.Delete || it.Action == plan.Forget: // A guard tells of that.
		return nil
	case it.Action == plan.Create:
		why, next = "it does not exist", "Make it with vms_state=present."
	case it.Action == plan.Replace:
		why = "the plan replaces it"
		next = "Run with vms_state=present and vms_allow=" + it.Handle() + ":replace. " +
			"That gives it new disks too, and heeds vms_keep_disks."
	case it.Reverts && (it.OpenRebuild == nil || it.OpenRebuild.Stage != review.Swapped):
		why = "an earlier run has not finished putting its old settings back"
		next = "First run for it with vms_state=present."
	case g.Container:
		why = "it is a container, whose root disk Proxmox fills only when it makes one"
		next = "Destroy it, and make it again."
	case !guest.IsVM(it.Addr.Resource) || g.Template:
		why, next = "only a "+guest.VMType+" that is no template can be", "Leave it out of this run."
	}
	if why != "" {
		f := fault.New(fault.Guard, "VM can't be rebuilt", "%s is to be rebuilt, but %s.", it.Name(), why).
			Then("%s", next)
		f.VM, f.Address = it.VM, it.Addr.String()
		return f
	}
	source, open := sourceOfDisks(it.Written), it.OpenRebuild
	if open != nil {
		open.Outdated = !open.Moving && outdates(source, open.Source)
	}
	if open != nil && open.Stage == review.Finished && !open.Outdated {
		it.WasRebuilt = true
		return nil
	}
	it.Rebuild = &review.Rebuild{Source: source, Swapped: open != nil && open.Stage == review.Swapped && !open.Outdated}
	impact.Rebuilding(it)
	return nil
}

// openRoll puts the run's rebuilds on record. A run that rebuilds nothing gives up on those of its guests that were
// never begun. It leaves the finished ones, since the command that asked for them may yet be run again.
func (a *Adapter) openRoll(ctx context.Context, items []*review.Item) error {
	a.roll = cmp.Or(a.policy.Play, rand.Text())
	met := map[string]bool{}
	for _, it := range items {
		op := a.recordsOf(it.Key()).rebuilding
		switch {
		case op == nil:
		case it.Rebuild != nil || it.WasRebuilt:
			met[op.Disks.Roll] = true
		case it.OpenRebuild.Stage == review.Due:
			a.end(op)
			if op.Disks.Helper != nil {
				a.opts.Log.Warn(staysBehind(it, op))
			}
		}
	}
	for _, op := range a.exchanges {
		if op.Is(operation.Rebuild) && met[op.Disks.Roll] && op.Disks.Roll != a.roll && !slices.Contains(a.ended, op) {
			op.Disks.Roll = a.roll
			if err := a.write(ctx, op, op.Record.Address); err != nil {
				return err
			}
		}
	}
	for _, it := range items {
		if err := a.enrol(ctx, it); err != nil {
			return err
		}
	}
	return nil
}

// enrol records that an item's rebuild is due, if it has one.
func (a *Adapter) enrol(ctx context.Context, it *review.Item) error {
	own := a.recordsOf(it.Key())
	if it.Rebuild == nil || own.rebuilding != nil && own.rebuilding.Step != operation.Finished {
		return nil
	}
	in, err := a.through(ctx, it.Provider, it.Key())
	if err != nil {
		return err
	}
	if own.rebuilding == nil {
		own.rebuilding = &operation.Operation{Record: journal.Operation{Kind: operation.Rebuild}}
		a.exchanges = append(a.exchanges, own.rebuilding)
	}
	g := guest.Read(guest.VMType, it.Before)
	op := own.rebuilding
	op.Detail = in.detail(g, g.Identity())
	op.Step, op.Disks = operation.Due, &operation.Disks{Roll: a.roll, Keep: it.KeepDisks}
	return a.write(ctx, op, it.Key())
}

// FinishedRoll returns the records of the run's rebuilds if all of them are finished, and else none.
func (a *Adapter) FinishedRoll() []journal.Operation {
	var own []*operation.Operation
	for _, op := range a.exchanges {
		if op.Is(operation.Rebuild) && op.Disks.Roll == a.roll && !slices.Contains(a.ended, op) {
			own = append(own, op)
		}
	}
	if slices.ContainsFunc(own, func(op *operation.Operation) bool { return op.Step != operation.Finished }) {
		return nil
	}
	return recordsIn(own)
}

// catchUpOnDisks waits for what an earlier run's rebuild or carry has left under way on a stored guest.
func (in *instance) catchUpOnDisks(ctx context.Context, g guest.Guest) error {
	for _, op := range in.exchanges {
		if op.Step == operation.Due || op.Step == operation.Finished || in.addressOf(op) != in.address {
			continue
		}
		if err := errors.Join(in.awaitMove(ctx, op), in.awaitTasks(ctx, g, time.Now())); err != nil {
			return err
		}
	}
	return nil
}
