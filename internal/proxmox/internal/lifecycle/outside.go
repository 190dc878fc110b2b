package lifecycle

import (
	"context"
	"slices"
	"time"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// SurveyOutside completes a review with the operations that none of its items takes care of.
// It asks Proxmox about one only where the answer bears on this plan.
func (a *Adapter) SurveyOutside(ctx context.Context, r *review.Review, policy review.Policy) {
	if len(a.open)+len(a.aways) == 0 {
		return
	}
	settling := map[*operation.Operation]*review.Item{}
	planned := map[string]*review.Item{}
	for _, it := range r.Items {
		planned[it.Key()] = it
		if it.Supported && !slices.Contains(a.used, it.Provider) {
			a.used = append(a.used, it.Provider)
		}
		own := a.recordsOf(it.Key())
		for _, op := range append(slices.Clip(own.settles), own.owed) {
			settling[op] = it
		}
	}
	finishes := func(op *operation.Operation) bool { return policy.Finishes(op.Play) }
	restarts := slices.ContainsFunc(r.Items, (*review.Item).NeedsPlace) || slices.ContainsFunc(a.open, finishes)

	looks := a.awayOutside(ctx, r, policy, restarts)
	for _, op := range a.open {
		at, _ := op.Addr()
		at = a.opts.Configuration.Destination(at)
		switch {
		case slices.Contains(a.ended, op):
		case op.Is(operation.Restart) && settling[op] != nil:
		case op.Is(operation.Restart) && op.Holder != nil:
			o := &review.Outsider{Addr: at, VM: a.opts.Names.VM(at), Owed: true}
			o.OfPlay = op.Play != "" && op.Play == policy.Play
			r.Outsiders = append(r.Outsiders, o)
			if restarts && op.MayBeDown() || policy.Excuses(at, o.VM) || policy.Finishes(op.Play) {
				looks = append(looks, func() { a.surveyOutsider(ctx, o, op, policy) })
			}
		case op.Is(operation.Restart): // it outlives a lost state, for the adoption that follows
		case op.Holder == nil && (op.Is(operation.Update) || op.Is(operation.Delete) || op.Is(operation.Revert)):
			a.end(op) // its object has left the state, which only a create can leave something outside of
		default:
			u := a.unsettled(op, at)
			u.Item = settling[op]
			if it := planned[u.Key]; it != nil && !op.OfGuest() {
				u.Item = it
				a.recordsOf(u.Key).settle(op)
			}
			r.Unsettled = append(r.Unsettled, u)
			taken := op.Holder != nil || a.opts.State.Get(at) != nil || planned[u.Key] != nil
			unplannedCreate := u.Item == nil && op.Is(operation.Create) && op.OfGuest()
			if unplannedCreate && a.opts.Mode != engine.Forget {
				looks = append(looks, func() { a.surveyCreate(ctx, u, op, taken) })
			}
		}
	}
	each(looks, func(look func()) { look() })
	r.Unsettled = slices.DeleteFunc(r.Unsettled, func(u *review.Unsettled) bool { return u.Fate == review.Ended })
}

func (a *Adapter) unsettled(op *operation.Operation, at addr.Instance) *review.Unsettled {
	u := &review.Unsettled{
		Key: op.Record.Address, Action: plan.Action(op.Record.Kind), Who: op.Record.Who, Time: op.Record.Time,
		VMID: op.VMID, Node: op.Node, Stored: op.Holder != nil,
	}
	if _, ok := op.BeganAt(); ok {
		u.Key = at.String()
		u.Addr = at
		u.VM = a.opts.Names.VM(at)
	}
	return u
}

// surveyCreate finds out what came of a create that no run will settle: its entry has
// left the configuration, or its address is taken by another guest.
func (a *Adapter) surveyCreate(ctx context.Context, u *review.Unsettled, op *operation.Operation, taken bool) {
	if _, configured := a.opts.Configuration.ProviderOf(u.Addr); configured && !taken {
		return
	}
	if !taken { // until it is seen gone, it may be anywhere
		u.Fate = review.Abandoned
		u.Occupant = review.Occupant{
			VM: u.VM, AnyServer: true, Bridge: op.Bridge, VLAN: op.VLAN, Address: op.IPv4, Unsettled: true,
		}
	}
	in, s, err := a.reach(ctx, op)
	if err != nil {
		return
	}
	owner, held := in.owner(ctx, s)
	switch {
	case !in.proves(op, s) || held && !owner.Tainted:
		u.Fate = review.Ended
		a.end(op)
	case held:
		u.Fate = review.Undecided
	case taken:
		u.Fate = review.Supplanted
		u.Node = s.ref.Node
	default:
		u.Occupant.AnyServer = false
		u.Occupant.Server = in.pve.Endpoint()
		if op.Cluster == "" { // the first release recorded no network
			nic := s.guest().Primary()
			u.Occupant.Bridge = nic.Bridge
			u.Occupant.VLAN = nic.VLAN
			u.Occupant.Address = nic.IPv4
		}
	}
}

func (a *Adapter) surveyOutsider(
	ctx context.Context, o *review.Outsider, op *operation.Operation, policy review.Policy,
) {
	var now standing
	in, s, err := a.reach(ctx, op)
	r := &restart{in, op, op.Guest()}
	if err == nil {
		r.guest.Node = s.ref.Node
		now, err = r.standing(ctx)
	}
	if err != nil { // a guest that can't be seen is not seen back
		now = standing{owed: true, down: op.MayBeDown()}
	}
	if now.down && api.IsDenied(err) && !policy.Excuses(o.Addr, o.VM) {
		a.opts.Log.Warn(notSeenBack(r.guest, o.Name(), err))
	}
	if now.down && policy.Excuses(o.Addr, o.VM) {
		o.Excused = true
		a.excuse(op, &now)
	}
	if now.ended() && (!op.OnTrial || o.Excused) && !now.unseen { // else its own run still needs the way back
		a.end(op)
	}
	o.Owed = now.owed || now.off
	o.Down = now.down
	o.GoesLast = err == nil && now.owed && policy.Finishes(op.Play)
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.outsiders[o] = r
	}
}

// AwaitBack reports whether a guest outside the plan comes back in the time that it has left.
func (a *Adapter) AwaitBack(ctx context.Context, o *review.Outsider) (back bool, err error) {
	r := a.outsider(o)
	if r == nil {
		return false, nil
	}
	now, waited := r.awaitBack(ctx)
	if api.IsDenied(waited) {
		a.opts.Log.Warn(notSeenBack(r.guest, o.Name(), waited))
	}
	if waited == nil && now.ended() && !r.op.OnTrial && !now.unseen {
		err = a.close(ctx, r.op)
	}
	return waited == nil, err
}

// awaitBack returns the standing of a guest that is no longer down, or api.ErrTimeout if its time is over.
func (r restart) awaitBack(ctx context.Context) (now standing, waited error) {
	lastRan := time.Now()
	bound := shutdownTimeout(r.guest) + rebootGap + agentTimeout(r.guest)
	waited = r.in.await(ctx, r.guest, "it to come back", bound, func() (bool, error) {
		var err error
		if now, err = r.standing(ctx); err != nil || !now.down {
			return true, err
		}
		if now.denial != nil {
			return false, now.denial
		}
		if !now.off {
			lastRan = time.Now()
		}
		if time.Since(lastRan) > rebootGap || !now.off && !now.going && r.leftToBoot(now.uptime) <= 0 {
			return false, api.ErrTimeout
		}
		return false, nil
	})
	return now, waited
}

func (a *Adapter) outsider(o *review.Outsider) *restart {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.outsiders[o]
}

// WithoutObject returns the operations whose objects the state lacks, at the addresses that chosen picks.
func (a *Adapter) WithoutObject(chosen func(addr.Instance) bool) (list []journal.Operation) {
	for _, op := range slices.Concat(a.open, a.aways, a.exchanges) {
		if at, ok := op.BeganAt(); ok && op.Holder == nil && chosen(a.opts.Configuration.Destination(at)) {
			list = append(list, op.Record)
		}
	}
	return list
}
