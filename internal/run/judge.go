package run

import (
	"context"
	"fmt"
	"slices"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// judge has a plan made, reviewed and judged, shows it, and returns every reason not to apply it.
func (r *run) judge(ctx context.Context) error {
	verdict, err := r.settle(ctx)
	if err != nil {
		return err
	}
	r.digest = verdict.Digest
	r.missing = slices.Compact(slices.Sorted(slices.Values(verdict.Missing)))
	err = r.reportVerdict(verdict)
	r.warnUnchecked(verdict.Parts.Providers)
	r.showPlan(err != nil)
	return err
}

// weigh has the plan reviewed and judged.
func (r *run) weigh(ctx context.Context) fleet.Verdict {
	r.Log.Doing("checking the plan")
	policy := r.policy(ctx)
	r.review = r.proxmox.Inspect(ctx, r.work.Plan, policy)
	if r.goal.Check {
		r.excuseBusy(r.ledger.Others())
	}
	r.settleOrder()
	r.settleGroups()
	r.awaited = readAwaited(ctx, r.ledger, r.review.Items)
	evidence := fleet.Evidence{
		Policy: policy, Entries: r.entries, Roster: r.roster(ctx), Providers: r.usedProviders(),
		Configuration: r.configuration(), Now: time.Now(), Spent: r.ledger.Journal().Spent(r.goal.Approval.Digest()),
		BuiltIn: r.Request.Starter, Unready: r.awaited.addresses(), GuestNames: guestNames,
	}
	for _, f := range r.Inputs.Undeclared {
		evidence.Undeclared = append(evidence.Undeclared, fleet.Field(f))
	}
	if r.Request.Serial || r.goal.Approval.Play != nil {
		evidence.Variables = r.variablesHash()
	}
	if r.ledger.Sharing() {
		r.wish = r.wishFor(evidence)
	}
	verdict := fleet.Judge(r.review, r.goal, evidence)
	if r.Request.OnlyDrift {
		verdict.Warnings = nil
	}
	return verdict
}

// configuration says which files are applied to which state.
func (r *run) configuration() string {
	return fmt.Sprintf("%s %q %q", r.Config.Hash, r.Request.ProjectDir, r.Location)
}

// settleOrder leaves OpenTofu's order to each replace that has no other.
func (r *run) settleOrder() {
	unvettable := r.work.Unvettable(directives(r.review))
	for _, it := range r.review.Items {
		if !slices.Contains(unvettable, it.Change) {
			continue
		}
		it.Vetted, it.Supplies = false, nil
		f := fault.New(fault.Guard, "Replacement was not all checked",
			"Something that the new %s needs can only be changed once the old one is gone. "+
				"So that goes first, before all is there to be checked.", it.Name()).
			Then("To have that checked first, make the other changes in a run of their own.")
		f.VM, f.Address = it.VM, it.Addr.String()
		r.review.Warnings.Add(f)
	}
}

// reportVerdict passes a verdict's warnings and remarks on, and returns its refusals.
func (r *run) reportVerdict(v fleet.Verdict) error {
	r.Log.Warn(v.Warnings...)
	for _, remark := range v.Remarks {
		r.Say(remark.Text)
		for vm, text := range remark.ByVM {
			r.remarks[vm] = append(r.remarks[vm], text)
		}
	}
	return v.Refusals.Err()
}

func (r *run) policy(ctx context.Context) review.Policy {
	p := review.Policy{
		Restart: r.Request.Restart, MaxDown: r.Request.MaxDown, Last: r.Request.Last, Consent: r.goal.Consent,
		Play: r.Request.Play, MoreBatches: r.Request.MoreBatches, Reverts: r.Request.OnFailure == "revert",
		KeepDisks: r.goal.KeepDisks,
	}
	if r.goal.State == "rebuilt" {
		p.Rebuilds = r.goal.AimsAt
	}
	// A run with nothing to do is spared the look-up.
	changes := p.Rebuilds != nil || slices.ContainsFunc(r.work.Plan.Changes, (*plan.Change).Changes)
	if changes || len(r.ledger.Journal().Operations()) > 0 {
		p.Machine, p.Database = throttle.Locate(ctx, r.Location.Hosts())
	}
	return p
}

// roster returns the guests that the guards go by. A run with nothing to do is spared
// those outside its plan, unless the tfvars suggest that there is something to warn of.
func (r *run) roster(ctx context.Context) review.Roster {
	if r.mode == engine.Forget { // It changes no guest, and must work with no provider at hand.
		return nil
	}
	changes := slices.ContainsFunc(r.review.Items, func(it *review.Item) bool { return it.Guest && it.Changes() })
	return r.proxmox.Roster(ctx, r.review, changes || r.entries.MayClash())
}

// compareDoubted refuses a network mismatch that the tfvars suggest and the guest's block confirms,
// before the state is locked or Proxmox is asked. The plan shows any other.
func (r *run) compareDoubted() fleet.Verdict {
	doubted := r.goal.Doubted(r.entries)
	if len(doubted) == 0 {
		return fleet.Verdict{}
	}
	var roster review.Roster
	for _, i := range r.Static.Listed(proxmox.IsAnyGuest) {
		if vm := r.goal.Targets.VM(i.Addr); slices.Contains(doubted, vm) {
			roster = append(roster, proxmox.SketchedMember(vm, i))
		}
	}
	return fleet.Verdict{Refusals: r.goal.CompareNetworks(roster, r.entries).Refusals}
}

func (r *run) usedProviders() []fleet.ProviderPackage {
	return slices.DeleteFunc(r.ProviderPackages(), func(p fleet.ProviderPackage) bool {
		return !slices.ContainsFunc(r.review.Items, func(it *review.Item) bool {
			return it.Provider.Provider == p.Provider
		})
	})
}

// warnUnchecked warns of a provider that the impact rules were not checked against, if they were used.
func (r *run) warnUnchecked(providers []fleet.ProviderPackage) {
	for _, p := range providers {
		changes := func(it *review.Item) bool { return it.Changes() && it.Provider.Provider == p.Provider }
		if f := proxmox.Unchecked(p.Provider, p.Version); f != nil && slices.ContainsFunc(r.review.Items, changes) {
			r.Warn(f)
		}
	}
}

// showPlan puts the plan into the log, before anything is done. Where nothing
// will be done, the command line prints it from the result instead.
func (r *run) showPlan(refused bool) {
	if r.Request.CommandLine && (r.goal.Check || refused) {
		return
	}
	lines := r.planLines()
	for _, line := range report.Table(lines) {
		r.Say(line)
	}
	if r.Request.Serial && r.goal.Approval.Play == nil { // No play would accept one batch's own digest.
		return
	}
	// A refused plan can't be approved, and an approved one needs no second digest.
	if !refused && (r.goal.Check || (len(lines) > 0 && r.goal.Approval.Digest() == "")) {
		r.Say("Digest: " + r.digest)
	}
}

func (r *run) planLines() (lines []report.Change) {
	for _, it := range r.review.Changing() {
		if !it.Aside {
			lines = append(lines, report.ChangeOf(it, report.Planned))
		}
	}
	return lines
}
