package doctor

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

const plansAtOnce = 8

// planner makes the plans that runs would, with no lock.
type planner struct {
	examiner
	*stored
	engine *engine.Engine
	names  *fleet.Targets
	placed proxmox.Placed
}

func (p planner) plan(ctx context.Context, targets ...addr.Target) (*proxmox.Session, *plan.Plan, error) {
	session := proxmox.NewSession(ctx, proxmox.Options{
		Engine: p.engine, Gateway: p.Gateway, Mode: engine.Converge, Check: true,
		Operations: p.operations, State: p.state, Names: p.names, Log: p.Log, Memos: p.memos,
		Release: p.ProviderRelease, Placed: p.placed,
	})
	work, err := p.engine.Plan(ctx, engine.Goal{
		State: p.state, Mode: engine.Converge, Targets: targets, Adapters: session.Adapters(),
		Foreign: func(i addr.Instance) bool { return p.names.VM(i) != "" },
	})
	if err := p.Gateway.Blocked(err); err != nil {
		return nil, nil, err
	}
	return session, work.Plan, nil
}

// entryAt returns the name of the entry that an address belongs to: a VM's name, or the address of
// a guest that is no host's. It returns "" for anything else.
func (p planner) entryAt(at addr.Instance) string {
	vm := p.names.VM(at)
	if vm == "" && proxmox.IsAnyGuest(at.Resource) {
		return at.String()
	}
	return vm
}

// entries returns the target of each entry, by name.
func (p planner) entries() map[string]addr.Target {
	targets := map[string]addr.Target{}
	instances, err := p.Static.Find(addr.Target{})
	for _, i := range instances {
		if vm := p.names.VM(i.Addr); vm != "" {
			targets[vm] = p.names.Of(vm)
		} else if name := p.entryAt(i.Addr); name != "" {
			targets[name] = addr.Target(i.Addr)
		}
	}
	if err != nil { // one block that does not expand hides them all
		for _, i := range p.Static.Listed(proxmox.IsAnyGuest) {
			if vm := p.names.VM(i.Addr); vm != "" {
				targets[vm] = p.names.Of(vm)
			} else {
				targets[p.entryAt(i.Addr)] = addr.Target(i.Addr)
			}
		}
		for vm := range p.Entries() {
			targets[vm] = p.names.Of(vm)
		}
		for _, o := range p.state.Objects() {
			if vm := p.names.VM(o.Addr); vm != "" {
				targets[vm] = p.names.Of(vm)
			}
		}
	}
	return targets
}

// oneByOne plans each entry alone. It returns those that can be planned, and findings for the others with their faults.
func (p planner) oneByOne(ctx context.Context) (sound []addr.Target, findings []Finding, told fault.List) {
	targets := p.entries()
	names := slices.Sorted(maps.Keys(targets))
	errs := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(plansAtOnce)
	for i, name := range names {
		group.Go(func() error {
			_, _, errs[i] = p.plan(ctx, targets[name])
			return nil
		})
	}
	_ = group.Wait() // each entry keeps its own fault

	met := map[string]int{}
	for _, err := range errs {
		for _, f := range fault.All(err) {
			met[f.Error()+f.Address]++
		}
	}
	var shared fault.List // what every entry meets is told once
	for i, name := range names {
		if errs[i] == nil {
			sound = append(sound, targets[name])
		}
		for _, f := range fault.All(errs[i]) {
			told = append(told, f)
			if len(names) > 1 && met[f.Error()+f.Address] == len(names) {
				shared = append(shared, f)
			} else {
				findings = append(findings, found("entry "+name, Faulty, fault.List{f})...)
			}
		}
	}
	return sound, append(found("entries", Faulty, shared.Distinct()), findings...), told
}
