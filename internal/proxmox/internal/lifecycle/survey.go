package lifecycle

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

const parallelLooks = 8

// each calls look for every element, a few at a time.
func each[T any](list []T, look func(T)) {
	var group errgroup.Group
	group.SetLimit(parallelLooks)
	for _, element := range list {
		group.Go(func() error {
			look(element)
			return nil
		})
	}
	_ = group.Wait() // no look fails
}

// Survey adds to each assessed item what earlier runs left undone on its guest.
func (a *Adapter) Survey(ctx context.Context, items []*review.Item, policy review.Policy) {
	a.policy = policy
	if len(a.open)+len(a.aways) == 0 {
		return
	}
	var written []*review.Item
	for _, it := range items {
		own := a.recordsOf(it.Key())
		a.assign(ctx, it, own)
		a.assignAway(it, own)
		if it.Supported && it.Action == plan.Replace && it.CreateFirst {
			a.findSuccessor(ctx, it, own)
		}
		// It did not vanish: a run destroyed it, with consent, and died before it could say so.
		destroyed := slices.ContainsFunc(own.settles, func(op *operation.Operation) bool {
			return op.Is(operation.Delete)
		})
		if it.Cause == plan.Vanished && (destroyed || own.halfMade) {
			it.Cause = ""
		}
		if it.Server == review.OtherServer && a.beganThere(ctx, it, own) {
			it.Server = review.RenamedServer
		}
		if own.halfMade {
			it.Finishes = own.resumes.VMID
			it.Notes = append(it.Notes, review.Note{Kind: review.HalfMade})
		}
		if (own.owed != nil || own.away != nil || own.unreadWrite() != nil) && it.Action != plan.Forget {
			written = append(written, it)
		}
	}
	each(written, func(it *review.Item) {
		own := a.recordsOf(it.Key())
		if own.unreadWrite() != nil {
			a.surveyWrite(ctx, it)
		}
		if own.away != nil {
			a.surveyAway(ctx, it, policy)
		}
		if own.owed != nil {
			a.surveyRestart(ctx, it, policy)
		}
	})
	for _, it := range items {
		a.surveyRevert(it)
	}
}

// beganThere reports whether the rest of a replace or a create goes to the endpoint that its start went to.
// The stored guest is gone by then, and so can't show that its server was only renamed.
func (a *Adapter) beganThere(ctx context.Context, it *review.Item, own *records) bool {
	endpoint := a.opts.Servers.Endpoints(ctx).Endpoint(it.Provider)
	return it.Action == plan.Create && slices.ContainsFunc(own.settles, func(op *operation.Operation) bool {
		return op.Cluster != "" && op.Cluster == endpoint
	})
}

// assign gives an item those operations on its object that no refresh has given it.
func (a *Adapter) assign(ctx context.Context, it *review.Item, own *records) {
	if !it.Supported || a.opts.Mode == engine.Adopt { // an adoption restarts nothing
		return
	}
	typ := it.Addr.Resource.Type
	stored, found := guest.Read(typ, it.Stored), guest.Read(typ, it.Before)
	for _, op := range a.byHolder[it.Addr.String()] {
		it.OwnMAC = it.OwnMAC || op.Links(stored, found)
		switch {
		case op.Holder.Deposed != it.Deposed:
		case it.Action != plan.Forget && op.VMID != stored.VMID: // the plan only moves it, and has not read it
		case op.Is(operation.Restart) && it.Action == plan.Forget && a.heldTwice(op): // it stays owed
		case op.Is(operation.Restart):
			a.keepLatest(own, op)
		case it.Action == plan.Forget:
			own.settle(op)
		}
	}
	if it.ImportID == "" {
		return
	}
	for _, op := range a.open { // a restart outlives a lost state
		orphaned := op.Is(operation.Restart) && op.Holder == nil
		if orphaned && op.MayBe(it.Addr, it.Provider, found, a.opts.Servers.Endpoints(ctx)) {
			a.keepLatest(own, op)
		}
	}
}

// heldTwice reports whether the state has an operation's guest at a second address.
func (a *Adapter) heldTwice(op *operation.Operation) bool {
	return slices.ContainsFunc(a.Stored(op.VMID), func(o *state.Object) bool {
		return o != op.Holder && guest.Same(o, op.Holder)
	})
}

// findSuccessor resumes the create of a replacement that makes its new guest first. The plan has not looked
// for that guest, since the old one still has the address. Whatever goes wrong here leaves the create unsettled.
func (a *Adapter) findSuccessor(ctx context.Context, it *review.Item, own *records) {
	want := guest.Read(it.Addr.Resource.Type, it.After)
	for _, op := range a.creates[it.Key()] {
		in, err := a.through(ctx, it.Provider, it.Key())
		if err != nil || op.Holder != nil || !in.sameCluster(op) || want.VMID != 0 && want.VMID != op.VMID {
			continue
		}
		if s, err := in.lookFor(ctx, op); err == nil {
			own.settles = slices.Insert(own.settles, 0, op)
			own.resumes = op
			own.halfMade = in.proves(op, s)
			return
		}
	}
}

// keepLatest deals with a restart that is on record twice, as after a crash while it changed its address.
func (a *Adapter) keepLatest(own *records, op *operation.Operation) {
	if own.owed != nil && own.owed.Record.Time.After(op.Record.Time) {
		a.end(op)
		return
	}
	a.end(own.owed)
	own.owed = op
}

// end notes that an operation has ended, for the apply to record.
func (a *Adapter) end(op *operation.Operation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = append(a.ended, op)
}

// excuse gives up on a guest that is down. Its restart stays on record only if that is still owed.
func (a *Adapter) excuse(op *operation.Operation, now *standing) {
	now.down, now.off = false, false
	if now.owed {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.excused = append(a.excused, op)
	}
}

func (a *Adapter) surveyRestart(ctx context.Context, it *review.Item, policy review.Policy) {
	own, typ := a.recordsOf(it.Key()), it.Addr.Resource.Type
	op := own.owed
	before, after := guest.Read(typ, it.Before), guest.Read(typ, it.After)
	if it.Server == review.OtherServer {
		return
	}
	// ignore_changes would keep off a guest that is off by our own doing.
	leftOff := !before.Started && op.MayBeDown() && !it.Destroys() && a.opts.Configuration.Ignores(it.Addr, "started")
	after.Started = after.Started || leftOff && after.Exists
	var now standing
	if before.Exists && (before.Started || after.Started || it.Action != plan.Keep) {
		in, err := a.through(ctx, it.Provider, it.Key())
		if err == nil {
			now, err = restart{in, op, before}.standing(ctx)
		}
		if err != nil { // in doubt it is still owed
			now = standing{owed: before.Started, off: !before.Started, down: !before.Started && op.MayBeDown()}
		}
	}
	// It went off after the plan had read it, as when HA carries out a dead run's shutdown. So no plan starts it.
	now.owed = now.owed || now.off && now.down && before.Started
	if op.OnTrial && policy.Reverts && now.anew && now.ended() { // only vms_ready can tell that it is back
		now.down = true
	}
	if now.down && policy.Excuses(it.Addr, it.VM) {
		it.Excused = true
		a.excuse(op, &now)
	}
	if now.ended() {
		a.end(op)
		own.owed = nil
		return
	}
	it.Down = it.Down || now.down
	own.uptime = now.uptime
	switch {
	case it.Destroys() || !after.Started: // its destroy or its stop ends the restart
	case now.owed && !now.down && undoes(it, op):
		own.staysOwed = true // if the write leaves something pending after all, the next run restarts it
		it.Notes = slices.DeleteFunc(it.Notes, func(n review.Note) bool { return n.Kind == review.StaysPending })
		it.Notes = append(it.Notes, review.Note{Kind: review.TakenBack, Subjects: op.Keys})
	case now.owed && op.OnlyLeft && !impact.MayRestart(after):
		own.staysOwed = true
		warning := notInForce(after, op.Leftover)
		warning.VM = it.VM
		a.opts.Log.Warn(warning)
	case now.owed:
		it.Owed = true
		it.Restart = review.Now
		it.Impact = it.Impact.Worse(review.ImpactRestart)
		it.Reasons = append(it.Reasons, review.Reason{Kind: review.RestartOwed, Details: op.Record.Reasons})
	case now.off && !before.Started:
		it.Owed = true
		it.Impact = it.Impact.Worse(review.ImpactStart)
		if now.down && it.InReplace {
			it.Reasons = append(it.Reasons, review.Reason{Kind: review.LeftAway})
		} else if now.down {
			it.Reasons = append(it.Reasons, review.Reason{Kind: review.LeftDown, Details: op.Record.Reasons})
		}
	}
}

// undoes reports whether an update that needs no restart itself takes back all that one is owed for.
func undoes(it *review.Item, owed *operation.Operation) bool {
	return it.Action == plan.Update && !it.Restarts() && owed.OnlyLeft && len(owed.Cards) == 0 &&
		impact.TakesBack(it, owed.InForce)
}
