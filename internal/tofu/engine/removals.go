package engine

import (
	"context"
	"errors"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// planRemovals plans each stored object that is to be destroyed or forgotten, and
// notes as an orphan each that has left the configuration outside the targets.
func (w *Work) planRemovals(ctx context.Context, after *eval.Scope) error {
	requested := w.goal.Mode == Destroy || w.goal.Mode == Forget
	var failed []addr.Target
	for _, f := range w.failures {
		failed = append(failed, f.addr)
	}
	undecided := newTargetSet(failed)
	var removals []*item
	for _, o := range w.base.Objects() {
		if (o.Deposed == "" && w.items[o.Addr.String()] != nil) || undecided.contains(o.Addr) {
			continue
		}
		targeted := w.targets.contains(o.Addr)
		ours := targeted || (!requested && w.needed[o.Addr.Block()] && !w.foreign(o.Addr))
		i, err := after.Instance(o.Addr)
		configured := i != nil || err != nil
		anotherHosts := w.goal.Narrow && !targeted && !configured && o.Addr.Resource.Mode == addr.Managed
		switch {
		case !ours || anotherHosts || w.goal.Mode == Adopt:
			w.noteOrphan(after, o, configured)
		case o.Addr.Resource.Mode == addr.Data:
			if requested || !configured {
				w.dataEdits = append(w.dataEdits, state.Edit{Addr: o.Addr})
			}
		case requested:
			removals = append(removals, w.newRemoval(o, plan.Requested))
		case o.Deposed != "":
			removals = append(removals, w.newRemoval(o, plan.Leftover))
		case !configured:
			removals = append(removals, w.newRemoval(o, plan.Unconfigured))
		}
	}
	return eval.Each(removals, func(_ int, it *item) error {
		err := w.planRemoval(ctx, it)
		if isUnavailable(err) {
			w.fail(failure{addr: addr.Target(it.Addr), err: err, hard: true})
			return nil
		}
		if err == nil {
			w.add(it)
		}
		return err
	})
}

func (w *Work) noteOrphan(after *eval.Scope, o *state.Object, configured bool) {
	if o.Addr.Resource.Mode == addr.Data || o.Deposed != "" {
		return
	}
	p, err := after.Provider(o.Provider)
	if gone := p == nil && err == nil; gone || !configured {
		w.Plan.Orphans = append(w.Plan.Orphans, plan.Orphan{
			Addr: o.Addr, Provider: o.Provider, ProviderGone: gone, Configured: configured,
		})
	}
}

func (w *Work) newRemoval(o *state.Object, cause plan.Cause) *item {
	c := w.engine.Program.Config
	it := &item{stored: o, block: c.Resource(o.Addr), Change: &plan.Change{
		Addr: o.Addr, Deposed: o.Deposed, Action: plan.Delete, Cause: cause,
		Provider: o.Provider, StoredProvider: o.Provider, CreateFirst: o.CreateBeforeDestroy || o.Deposed != "",
	}}
	if it.block != nil {
		it.Place = fault.At(it.block.Range)
		it.CreateFirst = it.CreateFirst || it.block.CreateFirst
	}
	livesOn := o.SkipDestroy || it.block != nil && it.block.SkipDestroy
	if block, _ := removedBlock(c, o.Addr); block != nil && cause != plan.Requested {
		livesOn = !block.Destroy
	} else if livesOn && w.goal.Mode != Forget {
		it.Cause = plan.Spared
	}
	if w.goal.Mode == Forget || livesOn {
		it.Action = plan.Forget
	}
	return it
}

// removedBlock returns the removed block that covers an address, and its module; nil if none does.
func removedBlock(c *config.Config, a addr.Instance) (block *config.Removed, in *config.Module) {
	for _, m := range c.Modules {
		for n, r := range m.Removed {
			covers := addr.Target{Module: slices.Concat(m.Path, r.From.Module), Resource: r.From.Resource}.Contains(a)
			// Of two that disagree, the one that lets the object live on wins.
			if covers && (block == nil || block.Destroy) {
				block, in = &m.Removed[n], m
			}
		}
	}
	return block, in
}

func (w *Work) planRemoval(ctx context.Context, it *item) error {
	if it.Action == plan.Forget {
		return w.planForget(ctx, it)
	}
	if err := w.engine.Program.Config.Unloaded(it.Addr.Module); err != nil {
		return err // Its block may have commands to run first, or destroy = false.
	}
	from, err := w.root.Provider(it.Provider)
	if err != nil {
		return err
	}
	if from == nil {
		return it.origin().place(fault.New(fault.Guard, "Aborting command because it would destroy some resources",
			"%s is in the state, but its provider %s has left the configuration.", it.Addr, it.Provider).
			Then("Put that server or provider back. " +
				"Or let the object live on outside the state, with vms_state=forgotten."))
	}
	if err := w.attach(ctx, it, from); err != nil {
		return err
	}
	it.upstream = from.Upstream()
	return w.engine.inSlot(ctx, func() error {
		if err := w.refresh(ctx, it); err != nil {
			return unavailable(it.origin().place(err))
		}
		if it.prior.Value.IsNull() {
			if it.Cause != plan.Requested {
				it.Action = plan.Keep // It is gone already, and only leaves the state.
			}
			return nil
		}
		return errors.Join(it.origin().place(w.planDestroy(ctx, it)), w.planCommands(it, nil))
	})
}

// planDestroy has the provider plan the destruction of the prior object, which it may refuse.
func (w *Work) planDestroy(ctx context.Context, it *item) error {
	planned, warnings, err := it.link.Plan(ctx, it.Addr.Resource.Type, it.prior, it.null(), it.null())
	w.remote(it).warnAll(warnings)
	it.planned.Private = planned.Private
	return err
}

// planForget needs the provider only for its schema, and so works while the remote system is away.
func (w *Work) planForget(ctx context.Context, it *item) error {
	s, err := w.engine.Schema(ctx, it.Provider.Provider)
	if err == nil {
		err = it.use(s, it.Provider.Provider)
	}
	if err != nil {
		return err
	}
	if value := decode(it.stored, it.schema, nil); value.Type().TestConformance(it.schema.Block.Type()) == nil {
		it.Stored, it.Before, it.prior.Value = value, value, value
	}
	it.priorMarks = w.engine.sensitive(it, it.Before, it.stored.Sensitive)
	return nil
}
