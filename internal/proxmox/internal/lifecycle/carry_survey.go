package lifecycle

import (
	"fmt"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// surveyCarry gives an open carry to the item at its address, if the run can finish it there.
func (a *Adapter) surveyCarry(r *review.Review, it *review.Item, op *operation.Operation) {
	if it == nil || a.opts.Mode == engine.Adopt || isOnlyMoved(it) {
		a.leaveCarry(r, op)
		return
	}
	if it.Action == plan.Forget {
		a.abandon(r, it, op)
		return
	}
	own := a.recordsOf(it.Key())
	if own.carrying != nil { // It is on record twice, after a crash while it changed its address.
		if own.carrying.Record.Time.After(op.Record.Time) {
			own.carrying, op = op, own.carrying
		}
		a.end(own.carrying)
	}
	own.carrying = op
	it.Carry = &review.Carry{Node: op.Node, Successor: successor(it, own), Placeholders: op.Disks.Erases}
	if move := op.Disks.Moving; move != nil {
		it.Carry.Moving = move.Drive
	}
	if holder := op.Disks.Helper; holder != nil {
		it.Carry.Mark = holder.Mark
	}
	var names []string
	for _, d := range op.Disks.Kept {
		it.Carry.Disks = append(it.Carry.Disks, review.Volume{ID: d.Volume, Drive: d.Name, Size: d.Size})
		names = append(names, d.Name)
	}
	it.Reasons = append(it.Reasons, review.Reason{Kind: review.CarryBegun, Details: names})
}

// besideKeptDisks returns the arguments of a create with the node on which kept disks wait for it. A configuration
// that looks up where a guest runs has lost that with the old guest. If it really means another node, the next plan
// migrates the guest. Without migrate that plan would replace it, so the node is left as it is, to be refused.
func (a *Adapter) besideKeptDisks(at addr.Instance, config cty.Value) cty.Value {
	for _, op := range a.exchanges {
		if op.Is(operation.Carry) && a.addressOf(op) == at.String() && guest.Of(config).Get("migrate").Bool() {
			return with(config, attributes{"node_name": cty.StringVal(op.Node)})
		}
	}
	return config
}

// leaveCarry tells of a carry that the run does not finish. To forget it takes the consent that its guest would.
func (a *Adapter) leaveCarry(r *review.Review, op *operation.Operation) {
	at, _ := op.Addr()
	if a.opts.Mode == engine.Forget && op.Holder == nil {
		u := a.unsettled(op, a.opts.Configuration.Destination(at))
		u.Action, u.Keeps = plan.Replace, keptPlaces(op)
		r.Unsettled = append(r.Unsettled, u)
		return
	}
	r.Warnings.Add(fault.New(fault.State, "Replace is not finished",
		"%s began to replace %s, and its kept disks are not back yet: %s.", op.Record.Who, at, keptPlaces(op)).
		Then("A run for that guest finishes it, while the configuration has it. vms_state=forgotten gives it up."))
}

// successor returns the UUID of the new guest that an earlier run made for a carry,
// unless the state has that as started: tofu has then let it write to its own disks.
func successor(it *review.Item, own *records) string {
	if it.Entry != review.Recovered && guest.Read(it.Addr.Resource.Type, it.Stored).Started {
		return ""
	}
	for _, op := range own.settles {
		if op.Is(operation.Create) && op.UUID != "" {
			return op.UUID
		}
	}
	return own.carrying.Disks.Successor
}

func keptPlaces(op *operation.Operation) string {
	var places []string
	for _, drive := range op.Disks.Kept {
		place := drive.Name + " as " + drive.Volume
		if move := op.Disks.Moving; move != nil && move.Drive == drive.Name {
			place += fmt.Sprintf(" (or renamed for VMID %d)", move.To)
		}
		places = append(places, place)
	}
	return strings.Join(places, ", ")
}
