package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Runs for different guests go on side by side. A run plans first, and then claims what that plan needs.
// If another run got in between, it plans again with its claim held. A check claims nothing, and waits for nobody.

const (
	// plansPerRun bounds how often an apply begins anew. Each time it keeps all that it has claimed, so two usually do.
	plansPerRun = 20
	// plansPerCheck is fewer: a check can't keep others off, and says so instead. One that is refused goes on trying.
	plansPerCheck = 3
)

// errBusy ends a plan early, which would only have to be made again.
var errBusy = errors.New("another run is changing a target")

// settle returns the verdict on a plan that stands.
func (r *run) settle(ctx context.Context) (fleet.Verdict, error) {
	inputs := r.engine.Program.Inputs
	for plans := 1; plans <= plansPerRun; plans++ {
		verdict, planErr := r.propose(ctx)
		if ctx.Err() != nil {
			return verdict, planErr
		}
		stands, err := r.secure(ctx, &verdict, planErr)
		if err != nil {
			r.review, r.drift = nil, nil
			return verdict, err
		}
		if stands && !errors.Is(planErr, errBusy) {
			return verdict, planErr
		}
		// A refusal may come of the other run's work, such as a guest that has its name by now.
		if r.goal.Check && plans >= plansPerCheck && !isRefused(verdict, planErr) {
			verdict.Warnings.Add(fault.New(fault.State, "Other runs keep getting in between",
				"They changed what each of %d plans was reading, so this one may be out of date.", plans).
				Then("Plan again when fewer runs are going on."))
			return verdict, planErr
		}
		r.preparing.Wait()
		r.engine.Program.Inputs = inputs
		r.goal, _ = readGoal(r.Request) // It was read before. Planning has tied its hosts to their guests since.
		r.review, r.drift, r.wish = nil, nil, claim.Wish{}
		clear(r.remarks)
	}
	return fleet.Verdict{}, fault.New(fault.State, "Other runs keep getting in between",
		"Each of %d plans was out of date before it could be applied.", plansPerRun).
		Then("Nothing was changed. Run again when fewer runs are going on.")
}

func isRefused(v fleet.Verdict, planErr error) bool { return planErr != nil || len(v.Refusals) > 0 }

// propose plans, and has the plan reviewed and judged. It tells of neither, as the plan may not stand.
func (r *run) propose(ctx context.Context) (fleet.Verdict, error) {
	if err := r.joinPlay(ctx); err != nil {
		return fleet.Verdict{}, err
	}
	if err := r.Gateway.Blocked(r.plan(ctx)); err != nil {
		return fleet.Verdict{}, err
	}
	return r.weigh(ctx), nil
}

// secure reports whether the plan stands. Even a refusal may not, if it came of another run's unfinished work.
func (r *run) secure(ctx context.Context, v *fleet.Verdict, planErr error) (bool, error) {
	wish := r.wish
	wish.Reads = claim.Names{}
	maps.Copy(wish.Reads, r.wish.Reads)
	maps.Copy(wish.Reads, r.busyAims())
	if !r.goal.Check {
		r.Log.Doing("waiting for other runs")
		return r.ledger.Claim(ctx, wish, isRefused(*v, planErr))
	}
	moved, err := r.ledger.Look(ctx, wish.Reads)
	if err == nil && planErr == nil {
		maps.Copy(wish.Reads, r.busyAims())
		r.noteBusy(v, wish.Reads, r.ledger.Others())
		if holder := r.ledger.SoleHolder(ctx); holder != "" {
			v.Warnings.Add(fault.New(fault.State, "The state is locked",
				"The whole state is %s, so this plan may be out of date.", holder).
				Then("Plan again when the holder has finished."))
		}
	}
	return !moved, err
}

// busyAims returns what other runs are changing of the run's own targets.
func (r *run) busyAims() claim.Names {
	busy := claim.Names{}
	for _, other := range r.ledger.Others() {
		for address, name := range other.Changes {
			if at, err := addr.ParseInstance(address); err == nil && r.goal.AimsAt(at) {
				busy[address] = cmp.Or(r.goal.Targets.VM(at), name)
			}
		}
	}
	return busy
}

// noteBusy tells a check which of its objects are being changed.
func (r *run) noteBusy(v *fleet.Verdict, looked claim.Names, others []claim.Held) {
	r.busy = map[string]string{}
	for _, other := range others {
		var names []string
		for address := range other.Changes {
			if looked.Has(address) && r.busy[address] == "" {
				r.busy[address] = other.Who
				names = append(names, cmp.Or(looked[address], address))
			}
		}
		if slices.Sort(names); len(names) > 0 {
			v.Warnings.Add(fault.New(fault.State, "Being changed", "%s is changing %s, since %s.",
				other.Who, report.Few(slices.Compact(names)), other.Began()).
				Then("The plan for that is out of date, and an apply would wait."))
		}
	}
}

// excuseBusy drops what Proxmox found wrong with the objects that are being changed: a guest that is half made or
// locked is then as it should be. It is for a check, before its review is judged.
func (r *run) excuseBusy(others []claim.Held) {
	isBusy := func(address string) bool {
		return slices.ContainsFunc(others, func(other claim.Held) bool { return other.Changes.Has(address) })
	}
	r.review.Refusals = slices.DeleteFunc(r.review.Refusals, func(f *fault.Fault) bool { return isBusy(f.Address) })
	r.review.Failures = slices.DeleteFunc(r.review.Failures, func(f plan.Failure) bool { return isBusy(f.Addr.String()) })
}

// wishFor returns what the run must claim to apply its review.
func (r *run) wishFor(evidence fleet.Evidence) claim.Wish {
	records := fleet.Records{Open: map[string]bool{}, Unready: r.awaited.restarted()}
	for _, op := range r.ledger.Operations() {
		records.Open[op.Instance()] = true
	}
	return r.goal.Wish(r.review, evidence, records)
}
