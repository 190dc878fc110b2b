package preflight

import (
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// orderReplace has a replace keep its old guest until all that the new one needs is made, and has been checked.
// That can't be if the plan also destroys what the old guest rests on, which Proxmox allows only once it is gone.
func (s *subject) orderReplace(r *review.Review) {
	if s.Action != plan.Replace || s.CreateFirst {
		return
	}
	first := slices.DeleteFunc(slices.Clone(s.suppliers), func(c *plan.Change) bool {
		return slices.Contains(withNeeds(c), s.Change) // it follows this one, and so supplies nothing to it
	})
	first = withNeeds(append(first, s.Needs...)...)
	changes := func(c *plan.Change) bool { return c.Action != plan.Keep }
	if !slices.ContainsFunc(first, changes) && s.Config.IsWhollyKnown() {
		return
	}
	for _, other := range r.Items {
		if lost, ok := supplyOf(other.Change, other.Before); ok && other.Destroys() && s.restsOn(lost) {
			s.RestsOn = append(s.RestsOn, other.Change)
		}
	}
	if len(s.RestsOn) > 0 {
		s.warn(fault.New(fault.Guard, "Replacement was not all checked",
			"The old %s rests on %s, which the plan destroys. So it goes first, "+
				"before all that the new one needs is there to be checked.", s.name(), s.RestsOn[0].Key()).
			Then("To have that checked first, add the new %s beside the old one, and remove that in a later run.",
				s.RestsOn[0].Addr.Resource.Type))
		return
	}
	s.Vetted, s.Supplies = true, first
}

// withNeeds returns some changes and all that they need, however indirectly.
func withNeeds(changes ...*plan.Change) (all []*plan.Change) {
	seen := map[*plan.Change]bool{}
	for queue := slices.Clone(changes); len(queue) > 0; queue = queue[1:] {
		if c := queue[0]; !seen[c] {
			seen[c] = true
			all = append(all, c)
			queue = append(queue, c.Needs...)
		}
	}
	return all
}

// noteFooting records what a guest with these options can't be left without while it exists.
// A file is not among that: a guest that runs has read it already.
func (s *subject) noteFooting(config api.Config) {
	for _, c := range cardsIn(config) {
		s.footing = append(s.footing, supply{kind: bridge, place: s.before.Node, name: c.bridge})
		if !strings.HasPrefix(c.bridge, "vmbr") {
			s.footing = append(s.footing, supply{kind: vnet, name: c.bridge})
		}
	}
	for _, v := range volumesIn(config) {
		s.footing = append(s.footing, supply{kind: store, name: v.store})
		for _, owner := range []int{v.owner(), parseVolume("", v.store+":"+v.base()).owner()} {
			if owner != 0 && owner != s.before.VMID {
				s.footing = append(s.footing, guestSupply(owner))
			}
		}
	}
	if name := s.before.Value.Get("pool_id").Text(); name != "" {
		s.footing = append(s.footing, supply{kind: pool, name: name})
	}
}

func (s *subject) restsOn(lost supply) bool {
	return slices.ContainsFunc(s.footing, func(used supply) bool { return used.kind == lost.kind && lost.covers(used) })
}
