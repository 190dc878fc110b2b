package project

import (
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/owner"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/storage/state"
)

// Targets ties names to the guests of the configuration and of a state, for a command that plans nothing.
// It starts no provider. A name that is in doubt is tied to no guest.
func (p *Project) Targets(s *state.State, hosts []fleet.Host) (*fleet.Targets, error) {
	targets, err := fleet.NewTargets(p.Request.Target, hosts)
	if err == nil && targets.Auto() {
		owner.Find(p.NewEngine().Survey(s), fleet.Goal{State: "present", Hosts: hosts, Targets: targets})
	}
	return targets, err
}

// NameDoubts returns why a host would not find its guest by name, if each guest of the configuration had a host.
func (p *Project) NameDoubts(s *state.State) fault.List {
	if p.Request.Target != fleet.Auto {
		return nil
	}
	e := p.NewEngine()
	var hosts []fleet.Host
	seen := map[string]bool{"": true}
	for _, i := range e.Lookup(s).Listed(proxmox.IsAnyGuest) {
		portrait := proxmox.Configured(i)
		name := portrait.Guest().Name
		if name == nil || portrait.IsTemplate() {
			continue
		}
		if vm := strings.ToLower(*name); !seen[vm] {
			seen[vm] = true
			hosts = append(hosts, fleet.Host{Name: vm, VM: vm})
		}
	}
	targets, err := fleet.NewTargets(fleet.Auto, hosts)
	if err != nil {
		return fault.All(err)
	}
	return owner.Find(e.Survey(s), fleet.Goal{State: "present", Hosts: hosts, Targets: targets}).Refusals
}
