package doctor

import (
	"cmp"
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// stored is what the state's store held when it was read.
type stored struct {
	state      *state.State
	operations []journal.Operation
	memos      proxmox.Memos
}

// examineEntries asks of every guest in the configuration what a run asks before it changes one.
func (p examiner) examineEntries(ctx context.Context, read *stored) []Finding {
	if read == nil {
		return []Finding{finding("entries", Unchecked, "needs the provider and the state")}
	}
	p.Log.Doing("checking the entries")
	names, err := p.Targets(read.state, nil)
	if err != nil {
		return found("entries", Faulty, fault.All(err))
	}
	e := p.NewEngine()
	defer e.Close()
	plans := planner{examiner: p, engine: e, stored: read, names: names}
	if proxmox.AsksForPlacement(p.Config) {
		plans.placed, err = proxmox.Place(ctx, proxmox.Placement{
			Engine: e, Gateway: p.Gateway, Static: p.Static, Aims: []addr.Target{{}},
			State: read.state, Operations: read.operations,
		})
		if err != nil {
			return found("entries", Faulty, fault.All(err))
		}
		plans.stored = &stored{state: plans.placed.State, operations: read.operations, memos: read.memos}
	}
	session, whole, err := plans.plan(ctx, addr.Target{})
	if err == nil {
		return plans.judge(plans.examine(ctx, session, whole), false)
	}

	// One fault refuses a whole plan, but a run for another host does not meet it.
	sound, findings, told := plans.oneByOne(ctx)
	faulty := len(findings) > 0
	findings = append(findings, found("entries", Doubtful, without(fault.All(err), told))...)
	if len(sound) == 0 {
		return findings
	}
	session, rest, again := plans.plan(ctx, sound...)
	if again != nil {
		findings = append(findings, found("entries", Doubtful, without(fault.All(again), fault.All(err)))...)
		return append(findings, finding("entries", Unchecked, "needs a plan of them together"))
	}
	return append(findings, plans.judge(plans.examine(ctx, session, rest), faulty)...)
}

// examine reviews a plan, with the guards on what two guests may not share.
func (p planner) examine(ctx context.Context, session *proxmox.Session, whole *plan.Plan) *review.Review {
	r := session.Examine(ctx, whole)
	claims := fleet.CheckClaims(session.Roster(ctx, r, true), p.Entries())
	r.Refusals = append(r.Refusals, claims.Refusals...)
	r.Warnings = append(r.Warnings, claims.Warnings...)
	return r
}

// judge returns a review's findings. faulty says that some entry did not get as far as the review.
func (p planner) judge(r *review.Review, faulty bool) []Finding {
	findings := byEntry(Faulty, r.Refusals)
	var others fault.List
	for _, failure := range r.Failures {
		if name := p.entryAt(failure.Addr.Instance()); name != "" {
			findings = append(findings, found("entry "+name, Faulty, fault.All(failure.Err).Distinct())...)
		} else { // an entry that needs it has failed as well
			others.Add(failure.Err)
		}
	}
	faulty = faulty || len(findings) > 0
	findings = append(findings, byEntry(Doubtful, slices.Concat(others, r.Warnings).Distinct())...)
	fit := 0
	for _, it := range r.Items {
		refused := slices.ContainsFunc(r.Refusals, func(f *fault.Fault) bool { return f.Address == it.Addr.String() })
		if proxmox.IsAnyGuest(it.Addr.Resource) && !it.After.IsNull() && !refused {
			fit++
		}
	}
	if fit == 0 && faulty {
		return findings
	}
	return append(findings, finding("entries", Healthy, "guests with nothing in their way: %d", fit))
}

func byEntry(status Health, faults fault.List) (findings []Finding) {
	for _, f := range faults {
		check := "entries"
		if name := cmp.Or(f.VM, f.Address); name != "" {
			check = "entry " + name
		}
		findings = append(findings, found(check, status, fault.List{f})...)
	}
	return findings
}

// without returns the faults that say something else than those told.
func without(faults, told fault.List) fault.List {
	return slices.DeleteFunc(faults, func(f *fault.Fault) bool {
		return slices.ContainsFunc(told, func(other *fault.Fault) bool { return other.Error() == f.Error() })
	})
}
