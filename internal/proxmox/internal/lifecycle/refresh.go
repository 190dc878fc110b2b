package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

const (
	readTries    = 3
	firstRetry   = 250 * time.Millisecond
	retryReadFor = 2500 * time.Millisecond // less than the 3 s that Proxmox takes to refuse a token
	hungRead     = 10 * time.Second        // a node that took this long to fail is not asked again
)

// Refresh reads a guest as it is now. It returns null only if Proxmox proves the guest gone.
func (a *Adapter) Refresh(ctx context.Context, r *engine.Remote, stored provider.Object) (provider.Object, error) {
	in, err := a.instance(ctx, r)
	if err != nil {
		return stored, err
	}
	g := in.guest(stored.Value)
	for _, op := range a.byHolder[in.address] {
		if op.VMID != g.VMID { // it is another object's at this address, such as a deposed one's
			continue
		}
		if gone, err := in.catchUp(ctx, op, g); gone || err != nil {
			return in.none(), err
		}
	}
	if err := in.catchUpOnDisks(ctx, g); err != nil {
		return in.none(), err
	}
	if stored.Value, err = in.catchUpOnRevert(ctx, stored.Value); err != nil {
		return in.none(), err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ask := in.askAhead(ctx, g)
	now, err := in.read(ctx, stored)
	if err != nil || now.Value.IsNull() {
		return now, err
	}
	now.Value = in.withAddresses(now.Value, stored.Value, ask)
	return now, nil
}

// catchUp waits for what an earlier run left under way on a stored guest. It
// reports whether that run's operation shows that another guest has the VMID now.
func (in *instance) catchUp(ctx context.Context, op *operation.Operation, g guest.Guest) (gone bool, err error) {
	if op.Is(operation.Restart) {
		if op.Step == operation.Owed {
			return false, nil
		}
		return false, in.awaitTasks(ctx, g, op.Record.Time)
	}
	in.mention(op)
	if err := in.awaitTasks(ctx, g, op.Record.Time); err != nil {
		return false, err
	}
	s, err := in.lookWhenIdle(ctx, g, op.Record.Time)
	if err != nil {
		return false, err
	}
	// tofu may have stored a successor since, which the operation knows nothing of.
	succeeded := op.Compare(g.Identity()) == guest.Disproven
	switch {
	case op.Is(operation.Create) && !slices.Contains(in.creates[in.address], op):
		return false, nil // it is for the address where it began to settle
	case op.Is(operation.Create) && in.proves(op, s) && s.lacks(g.Identity()):
		return true, nil // the state has its predecessor, and Find takes it from here
	case op.Is(operation.Create) && !in.proves(op, s) && !in.sameCluster(op):
		return false, nil // the state has a twin on another server
	case op.Is(operation.Delete) && !succeeded && !s.free && s.outlives(op):
		in.remote.Warn(fault.New(fault.Remote, "VMID has a new guest",
			"%s was destroyed by an earlier run. The guest that has its VMID now is another, and is left alone.",
			label(g)).
			Then("If that one is to be managed, adopt it with vms_state=adopted."))
		gone = true
	}
	in.recordsOf(plan.KeyOf(in.remote.Addr, op.Holder.Deposed)).settle(op)
	return gone, nil
}

// read is the provider's read without the agent's part. The provider's errors
// are only text, so each is tried again, but briefly, and not on a node where that was in vain before.
func (in *instance) read(ctx context.Context, prior provider.Object) (provider.Object, error) {
	g := in.guest(prior.Value)
	began := time.Now()
	for try := 1; ; try++ {
		now, err := in.readOnce(ctx, prior)
		if err == nil {
			return now, nil
		}
		if try > 1 && saysDenied(err) { // no fault of the node's
			return now, err
		}
		_, failing := in.pve.failing.Load(g.Node)
		if took := time.Since(began); failing || try == readTries || took > hungRead || try > 1 && took > retryReadFor {
			in.pve.failing.Store(g.Node, true)
			return now, err
		}
		if sleep(ctx, time.Duration(try)*firstRetry) != nil {
			return now, err
		}
	}
}

func (in *instance) readOnce(ctx context.Context, prior provider.Object) (provider.Object, error) {
	sent := prior
	sent.Value = withoutAgentWait(prior.Value)
	now, err := in.remote.Read(ctx, sent)
	if err == nil && now.Value.IsNull() {
		// The provider follows a VM to another node, but takes a container that HA has moved for deleted.
		if node := in.newNodeOf(ctx, in.guest(prior.Value)); node != "" {
			sent.Value = with(sent.Value, attributes{"node_name": cty.StringVal(node)})
			now, err = in.remote.Read(ctx, sent)
		}
	}
	if err != nil {
		return prior, err
	}
	if now.Value.IsNull() {
		return now, in.proveGone(ctx, in.guest(prior.Value))
	}
	now.Value = in.withAgentWait(now.Value, prior.Value)
	return now, nil
}

// newNodeOf returns the node of a container that Proxmox has on another than its recorded one, or "".
func (in *instance) newNodeOf(ctx context.Context, g guest.Guest) string {
	if !g.Container {
		return ""
	}
	s, err := in.look(ctx, g)
	if err != nil || s.free || s.otherKind || s.ref.Node == g.Node {
		return ""
	}
	return s.ref.Node
}

// proveGone checks the provider's word, which rests on a list that leaves out what the token can't see.
func (in *instance) proveGone(ctx context.Context, g guest.Guest) error {
	free, err := in.pve.Free(ctx, g.VMID)
	if err != nil {
		return unanswered(g, "tell whether Proxmox still has", err)
	}
	if !free {
		return hidden(g)
	}
	return nil
}

func hidden(g guest.Guest) error {
	return fault.New(fault.Remote, "VM is hidden from this token",
		"Proxmox does not show %s, yet that VMID is in use. It is not taken for deleted.", label(g)).
		Then("Give the token VM.Audit on /vms/%d. If that VMID now belongs to another guest, "+
			"forget this one with vms_state=forgotten.", g.VMID)
}
