package run

import (
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/owner"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
)

// readings bounds how often a run plans while Proxmox moves guests under it.
const readings = 4

// plan finds what the run's hosts have, and plans that.
func (r *run) plan(ctx context.Context) error {
	r.Log.Doing("planning")
	if err := r.place(ctx); err != nil {
		return err
	}
	owners := owner.Find(r.survey(ctx), r.goal)
	owners.TakeAlong()
	if err := r.reportVerdict(owners.Verdict); err != nil {
		return err
	}
	if !r.goal.Check && len(r.busyAims()) > 0 {
		return errBusy
	}
	err := r.planSteadily(ctx, owners)
	if err == nil && owners.Reconsider(ctx, r.work) {
		err = r.planSteadily(ctx, owners)
	}
	if err != nil {
		return err
	}
	r.findDrift(ctx)
	outside := owners.CheckOutside(ctx, r.work)
	for _, t := range owners.Postponed {
		r.fired.await(t.Change, t.Replaces)
	}
	return r.reportVerdict(outside)
}

// place chooses a node for each new guest, if the configuration asks for that.
func (r *run) place(ctx context.Context) (err error) {
	r.placed.State = r.ledger.State()
	if !proxmox.AsksForPlacement(r.Config) {
		return nil
	}
	r.preparing.Wait()
	r.placed, err = proxmox.Place(ctx, proxmox.Placement{
		Engine: r.engine, Gateway: r.Gateway, Static: r.Static, Mode: r.mode, Aims: r.goal.Aims(),
		State: r.placed.State, Operations: r.ledger.Operations(), Consents: r.goal.Consent.Gives,
	})
	return err
}

// survey reads no data source for a removal, which must work while the rest of the configuration does not.
func (r *run) survey(ctx context.Context) *engine.Survey {
	if r.goal.Removes() {
		return r.engine.Survey(r.placed.State)
	}
	return r.engine.SurveyAfresh(ctx, r.placed.State)
}

// planSteadily plans until the plan rests on one consistent reading of Proxmox. That is nearly always the first.
func (r *run) planSteadily(ctx context.Context, owners *owner.Map) error {
	var earlier []string
	for range readings {
		if err := r.planOnce(ctx, owners); err != nil {
			return err
		}
		moves := proxmox.DoubtfulMoves(r.work.Plan)
		if len(moves) == 0 || slices.Equal(moves, earlier) {
			return nil
		}
		earlier = moves
	}
	return fault.New(fault.Remote, "VMs keep moving",
		"Of %d plans, no two in a row agreed on where each VM runs. The last would move %s.",
		readings, report.Few(earlier)).
		Then("Nothing was changed. Run again when Proxmox has finished its migrations.")
}

func (r *run) planOnce(ctx context.Context, owners *owner.Map) (err error) {
	r.proxmox = proxmox.NewSession(ctx, proxmox.Options{
		Engine: r.engine, Gateway: r.Gateway, Mode: r.mode, Check: r.goal.Check,
		Operations: r.ledger.Operations(), State: r.placed.State,
		Names: r.goal.Targets, Pinned: r.entries.PinnedIDs(), Log: r.Log, Memos: r.ledger.Memos(ctx),
		Release: r.ProviderRelease, Placed: r.placed,
		ReadyTimeout: r.readyTimeout(),
		Reserve:      func(ctx context.Context, key, name string) (bool, error) { return r.supervisor.reserve(ctx, key, name) },
	})
	r.fired = readFired(ctx, r.ledger)
	r.work, err = r.engine.Plan(ctx, engine.Goal{
		State: r.placed.State, Mode: r.mode, Targets: r.goal.Aims(), Adapters: r.proxmox.Adapters(), Watch: r.proxmox.Watch,
		Foreign: owners.Foreign, Narrow: len(r.goal.Hosts) > 0, Fired: r.fired.addresses(),
		Bystanders: func(user addr.Instance) func(addr.Instance) bool {
			others := owners.Bystanders(user)
			return func(pulled addr.Instance) bool { return r.placed.IsOthersImage(user, pulled) || others(pulled) }
		},
	})
	return err
}
