package project

import (
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
)

// known is a guest that the configuration has, or may have.
type known struct {
	at       addr.Instance
	instance *eval.Instance // nil if its block's instances can't be told from the state
	object   *state.Object  // nil if it is not made

	now, next proxmox.Portrait
}

// AddKnownGuests gives every VM its facts from the configuration and the state alone, after AddOutputs.
// It starts no provider. A template is no host, and gets none.
func (p *Project) AddKnownGuests(res *report.Result, stored *state.State, targets *fleet.Targets) {
	e := p.NewEngine()
	work, entries := e.Inspect(stored), p.Entries()
	res.Listings = map[string]report.Listing{}
	unmade := map[string]map[string]any{}
	var hostless []string
	for vm, guests := range knownGuests(e.Lookup(stored), stored, targets) {
		for i := range guests {
			guests[i].now, guests[i].next = guests[i].portray(work)
		}
		guests = slices.DeleteFunc(guests, func(g known) bool { return g.now.IsTemplate() })
		if _, entered := entries[vm]; entered && len(guests) > 1 {
			res.Listings[vm] = report.Listing{Described: true} // No one guest is its host's, so the entry speaks.
			continue
		}
		if vm == "" || len(guests) != 1 {
			for _, g := range guests {
				hostless = append(hostless, g.at.String())
			}
			continue
		}
		g := guests[0]
		if g.object != nil {
			p.AddGuest(res, vm, g.at, g.now)
		} else {
			res.Guests[vm], unmade[vm] = p.GuestFact(g.at, g.now), g.now.Facts()
		}
		if res.Guests[vm] != nil {
			listing := g.next.Listing()
			listing.Tags, listing.Described = p.harmlessTags(g.at, listing.Tags), entries[vm].Described
			_, listing.Entered = entries[vm]
			listing.ByName = targets.ByNameAlone
			res.Listings[vm] = listing
		}
	}
	if len(hostless) > 0 {
		slices.Sort(hostless)
		p.Warn(fault.New(fault.Configuration, "Some guests are no hosts",
			"These have no name, one that is in doubt or not known yet, or a target in common: %s.",
			report.Few(hostless)).
			Then("Give each a name of its own, or set vms_target. If only the apply knows a name, run with vms_all."))
	}
	p.addEntries(res)
	for vm, facts := range unmade {
		if res.VMs[vm] == nil {
			res.VMs[vm] = facts
		}
	}
}

// knownGuests returns the guests of each VM. Under "" are those that should have been found by name, and were not.
func knownGuests(configuration *engine.Lookup, stored *state.State, targets *fleet.Targets) map[string][]known {
	objects := map[string]*state.Object{}
	for _, o := range stored.Objects() {
		if proxmox.IsAnyGuest(o.Addr.Resource) && o.Deposed == "" {
			objects[configuration.Destination(o.Addr).String()] = o
		}
	}
	var all []known
	for _, i := range configuration.Listed(proxmox.IsAnyGuest) {
		all = append(all, known{at: i.Addr, instance: i, object: objects[i.Addr.String()]})
		delete(objects, i.Addr.String())
	}
	for _, o := range objects {
		if at := configuration.Destination(o.Addr); !configuration.Lacks(at) {
			all = append(all, known{at: at, object: o})
		}
	}
	byVM := map[string][]known{}
	for _, g := range all {
		if vm := targets.VM(g.at); vm != "" || targets.Auto() {
			byVM[vm] = append(byVM[vm], g)
		}
	}
	return byVM
}

// portray returns the guest as it is, and as its next run will leave it.
func (g known) portray(work *engine.Work) (now, next proxmox.Portrait) {
	if g.object == nil {
		configured := proxmox.Configured(g.instance)
		return configured, configured
	}
	now = proxmox.Made(g.object.Addr.Resource, g.object.Provider, work.Value(g.object.Addr))
	if g.instance == nil {
		return now, now
	}
	return now, now.Reconfigured(g.instance)
}
