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
	"fleet.vms/internal/tofu/engine"
)

// stored is what the state's store held when it was read.
type stored struct {
	state      *state.State
	operations []journal.Operation
}

// examineEntries asks of every guest in the configuration what a run asks before it changes one.
func (p examiner) examineEntries(ctx context.Context, read *stored) []Finding {
	if read == nil {
		return []Finding{finding("entries", Unchecked, "needs the provider and the state")}
	}
	p.Log.Doing("checking the entries")
	r, err := p.reviewAll(ctx, read)
	if err != nil { // A run for one host may never meet this fault.
		return append(found("entries", Doubtful, fault.All(err)), finding("entries", Unchecked, "needs a plan of all"))
	}
	var failures fault.List
	for _, failure := range r.Failures {
		failures.Add(failure.Err)
	}
	findings := slices.Concat(
		byEntry(Faulty, r.Refusals), byEntry(Doubtful, failures.Distinct()), byEntry(Doubtful, r.Warnings.Distinct()))
	fit := 0
	for _, it := range r.Items {
		refused := slices.ContainsFunc(r.Refusals, func(f *fault.Fault) bool { return f.Address == it.Addr.String() })
		if it.Supported && !it.After.IsNull() && !refused {
			fit++
		}
	}
	return append(findings, finding("entries", Healthy, "guests with nothing in their way: %d", fit))
}

// reviewAll plans the whole configuration, with no lock, and has Proxmox asked about every guest.
func (p examiner) reviewAll(ctx context.Context, read *stored) (*review.Review, error) {
	names, err := fleet.NewTargets(p.Request.Target, nil)
	if err != nil {
		return nil, err
	}
	e := p.NewEngine()
	defer e.Close()
	session := proxmox.NewSession(ctx, proxmox.Options{
		Engine: e, Mode: engine.Converge, Check: true, Operations: read.operations, State: read.state,
		Names: names, Log: p.Log,
	})
	work, err := e.Plan(ctx, engine.Goal{
		State: read.state, Mode: engine.Converge, Targets: []addr.Target{{}}, Adapters: session.Adapters(),
		Foreign: func(i addr.Instance) bool { return names.VM(i) != "" },
	})
	if err != nil {
		return nil, err
	}
	return session.Examine(ctx, work.Plan), nil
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
