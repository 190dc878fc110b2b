package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox/api"
	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/proxmox/impact"
	"fleet.vms/internal/proxmox/live"
	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// judge works out what the plan does to the running VMs, shows it, and returns
// every reason not to apply it.
func (r *run) judge(ctx context.Context) error {
	r.Log.Doing("checking the plan")
	p := r.work.Plan
	r.targets.Label(p)
	for _, c := range p.Changes {
		c.Effect = impact.Assess(c)
	}
	if err := r.adapter.MarkOwed(ctx, p); err != nil {
		return err
	}
	var v fleet.Verdict
	v.Refusals, v.Warnings = live.Check(ctx, p, live.Options{Settings: r.engine.Settings, Progress: r.Say, Clients: &r.clients})
	r.entries.Locate(v.Refusals)
	v.Refusals.Add(r.checkNetwork(r.plannedNetworks()))
	v.Add(fleet.Guards{
		Targets: r.targets, Entries: r.entries, Consent: r.consent,
		RefuseRestart: r.Request.Restart == "refuse", DeferRestart: r.Request.Restart == "defer",
	}.Check(p))
	v.Add(r.entries.Duplicates(p))
	v.Add(r.entries.Twins(r.leftRunning(), p))
	v.Add(r.entries.Undeclared(r.undeclaredFields(), p))
	v.Add(r.findLast(ctx))
	v.Refusals.Add(r.heldTwice())
	v.Add(r.unsettled())
	v.Warnings.Add(r.owedElsewhere())
	v.Add(r.idleTargets())

	parts, now := r.digestParts(), time.Now()
	r.digest = parts.Digest(now)
	v.Refusals.Add(r.approval.Pass(parts, now, r.ledger.Journal().Spent))

	r.Log.Warn(slices.Concat(p.Warnings, v.Warnings, r.uncheckedProviders(parts))...)
	r.showPlan(len(v.Refusals) > 0)
	return v.Refusals.Err()
}

// heldTwice refuses to destroy a guest that the state also holds at another address.
func (r *run) heldTwice() error {
	var faults fault.List
	stored := r.ledger.State()
	for _, c := range r.work.Plan.Changes {
		own := stored.At(*cmp.Or(c.MovedFrom, &c.Addr), c.Deposed)
		if !c.Destroys() || !guest.Is(c.Addr.Resource) || own == nil {
			continue
		}
		for _, other := range stored.Objects() {
			if other != own && guest.Same(own, other) {
				f := fault.New(fault.Guard, "One VM is at two addresses", "%s is the same guest as %s.", c.Key(), other.Addr).
					Then("Keep one of the two, and forget the other: vms_state=forgotten with vms_allow=%s:forget.", cmp.Or(c.VM, c.Key()))
				f.VM, f.Address = c.VM, c.Addr.String()
				faults.Add(f)
			}
		}
	}
	return faults.Err()
}

func (r *run) undeclaredFields() []fleet.Field {
	fields := make([]fleet.Field, len(r.Inputs.Undeclared))
	for i, f := range r.Inputs.Undeclared {
		fields[i] = fleet.Field(f)
	}
	return fields
}

// leftRunning returns the networks of the VMs whose entries are gone, and which ran when the state last saw them.
func (r *run) leftRunning() fleet.Entries {
	left := fleet.Entries{}
	if len(r.work.Plan.Strays) == 0 {
		return left
	}
	stored := r.ledger.State()
	for _, s := range r.work.Plan.Strays {
		vm, o := r.targets.VM(s.Addr), stored.Get(s.Addr)
		if s.Configured || vm == "" || o == nil || !guest.Is(s.Addr.Resource) {
			continue
		}
		if g := guest.Stored(s.Addr.Resource.Type, o.Attributes); g.Started {
			server, _ := s.Provider.Key.AsString()
			nic := g.Primary()
			left[vm] = fleet.Entry{Server: server, Bridge: nic.Bridge, VLAN: nic.VLAN, Network: fleet.Network{Address: nic.IPv4}}
		}
	}
	return left
}

func (r *run) findLast(ctx context.Context) (v fleet.Verdict) {
	if slices.ContainsFunc(r.work.Plan.Changes, (*plan.Change).Changes) {
		home := throttle.Locate(ctx, r.Place.Hosts(), r.Request.Last)
		home.Fleet = r.fleetNames()
		var err error
		r.last, v.Warnings, err = home.Last(r.work.Plan)
		v.Refusals.Add(err)
	}
	if r.Request.Restart != "allow" {
		v.Warnings = nil // nothing restarts
	}
	return v
}

// fleetNames returns all that the state and the tfvars call a guest, each with the address that its entry gives.
func (r *run) fleetNames() map[string]string {
	names := map[string]string{}
	for _, o := range r.ledger.State().Objects() {
		if guest.Is(o.Addr.Resource) {
			names[o.Addr.String()], names[cmp.Or(r.targets.VM(o.Addr), o.Addr.String())] = "", ""
		}
	}
	for name, entry := range r.entries {
		names[name] = entry.Address
	}
	return names
}

func (r *run) digestParts() fleet.Parts {
	used := map[addr.Provider]bool{}
	servers := map[addr.ProviderConfig]string{}
	for _, c := range r.work.Plan.Changes {
		used[c.Provider.Provider] = true
		if guest.Is(c.Addr.Resource) && c.Changes() && c.Action != plan.Forget {
			servers[c.Provider] = api.Origin(r.engine.Settings(c.Provider))
		}
	}
	return fleet.Parts{
		Configuration: fmt.Sprintf("%s %q %q", r.Config.Hash, r.Request.ProjectDir, r.Place),
		Providers:     slices.DeleteFunc(r.ProviderPackages(), func(p fleet.ProviderPackage) bool { return !used[p.Provider] }),
		Targets:       r.aims, Consent: r.consent, Plan: r.work.Plan, Servers: servers,
		Mode: []string{"state=" + r.Request.State, "restart=" + r.Request.Restart},
	}
}

// uncheckedProviders warns of a provider that the impact rules were not checked against, if they were used.
func (r *run) uncheckedProviders(parts fleet.Parts) (warnings fault.List) {
	for _, p := range parts.Providers {
		changes := slices.ContainsFunc(parts.Plan.Changes, func(c *plan.Change) bool { return c.Changes() && c.Provider.Provider == p.Provider })
		if f := impact.Unchecked(p.Provider, p.Version); f != nil && changes {
			warnings = append(warnings, f)
		}
	}
	return warnings
}
