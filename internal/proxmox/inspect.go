package proxmox

import (
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/preflight"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// Inspect says what a plan means for each guest. It reads Proxmox, writes nothing, and leaves the plan as it is.
func (s *Session) Inspect(ctx context.Context, p *plan.Plan, policy review.Policy) *review.Review {
	r := s.newReview(p)
	s.guests.Survey(ctx, r.Items, policy)
	s.guests.SurveyDisks(r, policy)
	s.guests.RecallDetached(ctx, r.Items)
	s.noteNamesakes(ctx, r.Items)
	preflight.Check(ctx, r, s.servers)
	s.announceHA(ctx, r.Items)
	for _, it := range r.Items {
		policy.Schedule(it)
	}
	s.guests.SurveyOutside(ctx, r, policy)
	r.Refusals.Add(s.heldTwice(ctx, r))
	r.Refusals.Add(s.borrowed(ctx, r))
	r.Refusals.Add(s.guests.CheckVMIDRanges(ctx, r.Items))
	r.Endpoints = s.endpoints(r)
	if AsksForPlacement(s.options.Engine.Program.Config) {
		setOriginsAside(r)
		s.options.Placed.markChosen(r.Items)
	}
	for _, o := range s.options.State.Objects() {
		r.Stored = append(r.Stored, review.Stored{Addr: o.Addr, Guest: guest.IsAny(o.Addr.Resource)})
	}
	return r
}

// Examine makes only the checks of Inspect that ask Proxmox, but makes them for guests with nothing to do as well.
func (s *Session) Examine(ctx context.Context, p *plan.Plan) *review.Review {
	r := s.newReview(p)
	s.guests.Survey(ctx, r.Items, review.Policy{})
	s.noteNamesakes(ctx, r.Items)
	preflight.CheckAll(ctx, r, s.servers)
	return r
}

func (s *Session) newReview(p *plan.Plan) *review.Review {
	r := &review.Review{Failures: slices.Clone(p.Failures), Orphans: p.Orphans, Warnings: s.named(p.Warnings)}
	for _, c := range p.Changes {
		r.Items = append(r.Items, s.assess(c))
	}
	return r
}

// noteNamesakes tells each guest that is to be made which stored guests lay no claim to their names.
func (s *Session) noteNamesakes(ctx context.Context, items []*review.Item) {
	byProvider := map[addr.ProviderConfig][]int{}
	for _, it := range items {
		if !it.Guest || it.Action != plan.Create && it.Action != plan.Replace {
			continue
		}
		if _, known := byProvider[it.Provider]; !known {
			byProvider[it.Provider] = s.labelledVMIDs(ctx, it.Provider)
		}
		it.Namesakes = byProvider[it.Provider]
	}
}

func (s *Session) labelledVMIDs(ctx context.Context, provider addr.ProviderConfig) (vmids []int) {
	for _, o := range s.options.State.Objects() {
		labelled := guest.LabelledHost(s.configuration.Destination(o.Addr)) != ""
		if labelled && s.servers.MayBeOne(ctx, o.Provider, provider) {
			vmids = append(vmids, guest.HeldBy(o).VMID)
		}
	}
	return vmids
}

// named returns copies of the faults, each with the VM that its address belongs to.
func (s *Session) named(faults fault.List) fault.List {
	var copies fault.List
	for _, f := range faults {
		named := *f
		if i, err := addr.ParseInstance(f.Address); err == nil {
			named.VM = s.options.Names.VM(i)
		}
		copies = append(copies, &named)
	}
	return copies
}

// assess returns what the plan alone tells of a change.
func (s *Session) assess(c *plan.Change) *review.Item {
	it := &review.Item{Change: c, VM: s.options.Names.VM(c.Addr), Cause: c.Cause, Effect: impact.Assess(c)}
	if it.Guest {
		it.Release = s.options.Release(c.Provider.Provider)
		it.Server = serverOf(c)
		it.Entry = s.entryOf(c)
	}
	return it
}

func (s *Session) entryOf(c *plan.Change) review.Entry {
	if c.ImportID == "" {
		return review.Imported
	}
	if s.options.Mode == engine.Adopt {
		return review.Adopted
	}
	if block := s.options.Engine.Program.Config.Resource(c.Addr); block != nil && len(block.Imports) == 0 {
		return review.Recovered
	}
	return review.Imported
}

// serverOf tells a move to another server from a new key for the old one, where the very same guest answers.
func serverOf(c *plan.Change) review.Server {
	was, now := c.StoredProvider, c.Provider
	typ := c.Addr.Resource.Type
	switch {
	case was == addr.ProviderConfig{} || c.Action == plan.Delete || c.Action == plan.Forget:
		return review.SameServer
	case was.Module == now.Module && was.Alias == now.Alias && was.Key == now.Key:
		return review.SameServer
	case guest.Read(typ, c.Stored).Identity().Compare(guest.Read(typ, c.Before).Identity()) == guest.Proven:
		return review.RenamedServer
	}
	return review.OtherServer
}

func (s *Session) endpoints(r *review.Review) map[addr.ProviderConfig]string {
	endpoints := map[addr.ProviderConfig]string{}
	for _, it := range r.Items {
		_, known := endpoints[it.Provider]
		if !known && guest.IsAny(it.Addr.Resource) && it.Changes() && it.Action != plan.Forget {
			endpoints[it.Provider] = s.gateway.Connector().Origin(s.options.Engine.Settings(it.Provider))
		}
	}
	return endpoints
}
