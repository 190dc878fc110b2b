package project

import (
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/owner"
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
