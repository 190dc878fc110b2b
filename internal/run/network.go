package run

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// declaredNetworks returns the networks that are known before any plan: those
// in the tfvars of a configuration with the fleet's interface.
func (r *run) declaredNetworks() map[string]fleet.Network {
	networks := map[string]fleet.Network{}
	for vm, network := range r.entries.Networks() {
		if network.Address != "" && r.HasFleetOutput() {
			networks[vm] = network
		}
	}
	return networks
}

// plannedNetworks returns the networks of the other VMs, from their resources.
func (r *run) plannedNetworks() map[string]fleet.Network {
	declared, networks := r.declaredNetworks(), map[string]fleet.Network{}
	for vm, c := range r.guests() {
		if _, done := declared[vm]; done || c.Config.IsNull() {
			continue
		}
		g := guest.Read(c.Addr.Resource.Type, c.Config)
		networks[vm] = fleet.Network{
			Address: g.Primary().IPv4, Gateway: g.Primary().Gateway4, DNS: g.Nameservers, Place: func() fault.Place { return c.Place },
			Sensitive: slices.ContainsFunc(c.Sensitive, func(p cty.Path) bool {
				return p.HasPrefix(cty.GetAttrPath("initialization")) && !slices.Contains(p, cty.PathStep(cty.GetAttrStep{Name: "user_account"}))
			}),
		}
	}
	return networks
}

// guests returns the change of each VM's guest, for the VMs that have exactly one in the plan.
func (r *run) guests() map[string]*plan.Change {
	found, count := map[string]*plan.Change{}, map[string]int{}
	for _, c := range r.work.Plan.Changes {
		if c.VM != "" && c.Deposed == "" && guest.Is(c.Addr.Resource) {
			if found[c.VM], count[c.VM] = c, count[c.VM]+1; count[c.VM] > 1 {
				delete(found, c.VM)
			}
		}
	}
	return found
}

func (r *run) checkNetwork(networks map[string]fleet.Network) error {
	if r.Request.NoInventory || r.mode == engine.Destroy || r.mode == engine.Forget {
		return nil
	}
	notes, err := fleet.CheckNetwork(r.Request.Hosts, networks)
	for _, note := range notes {
		r.Say(note)
	}
	if len(notes) > 0 {
		for _, h := range r.Request.Hosts {
			own, _ := fleet.CheckNetwork([]fleet.Host{h}, networks)
			r.notes[h.VM] = append(r.notes[h.VM], own...)
		}
	}
	return err
}
