package owner

import (
	"maps"
	"slices"
	"sync"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
)

// othersSupplies returns, by address, what the run's targets pull, but only other hosts need.
func (m *Map) othersSupplies() map[string]bool {
	tracer := m.survey.Tracer()
	var aims []*eval.Instance
	for _, t := range m.goal.Aims() {
		found, err := tracer.Root.Find(t)
		if err != nil {
			return nil // With no knowledge of what the run needs, it takes all that it refers to.
		}
		aims = append(aims, found...)
	}
	own := m.newReach()
	own.add(aims)
	others := sync.OnceValue(m.othersReach)
	spared := map[*eval.Instance]bool{}
	// What nobody is seen to need is planned, as by tofu, and so is all that it needs.
	for len(own.pulled) > 0 {
		group := own.pulled[0]
		own.pulled = own.pulled[1:]
		for i := range group.Members {
			if _, held := m.holder(i.Addr); held || own.has[i] {
				continue
			}
			if others().has[i] {
				spared[i] = true
			} else {
				own.add([]*eval.Instance{i})
			}
		}
	}
	if own.failed {
		return nil
	}
	maps.DeleteFunc(spared, func(i *eval.Instance, _ bool) bool { return own.has[i] })
	return m.spare(own, spared)
}

// spare returns the addresses of the spared instances. A data source must not answer with a stale value,
// so it is read all the same, unless that would take a managed object that the run does not need.
func (m *Map) spare(own *reach, spared map[*eval.Instance]bool) map[string]bool {
	addresses := map[string]bool{}
	unneeded := func(i *eval.Instance) bool { return i.Addr.Resource.Mode == addr.Managed && !own.has[i] }
	for i := range spared {
		if unneeded(i) || slices.ContainsFunc(m.survey.Tracer().Use(i).Needed, unneeded) {
			addresses[i.Addr.String()] = true
		}
	}
	return addresses
}

// othersReach returns all that the hosts outside the run need, with their companions.
func (m *Map) othersReach() *reach {
	r := m.newReach()
	for _, block := range m.blocks() {
		if m.hostBlocks[block.Block()] == nil && !m.dependsOnHosts(block) {
			continue
		}
		instances, _ := instancesOf(m.survey.Tracer().Root, block)
		r.add(slices.DeleteFunc(instances, func(i *eval.Instance) bool {
			_, held := m.holder(i.Addr)
			return m.goal.AimsAt(i.Addr) || !held && !m.companions[i.Addr.String()]
		}))
	}
	return r
}

// reach is some instances, and all that they need short of a host's own.
type reach struct {
	m      *Map
	has    map[*eval.Instance]bool
	pulled []*eval.Group
	seen   map[*eval.Group]bool
	failed bool // some needs could not be told
}

func (m *Map) newReach() *reach {
	return &reach{m: m, has: map[*eval.Instance]bool{}, seen: map[*eval.Group]bool{}}
}

func (r *reach) add(instances []*eval.Instance) {
	for _, i := range instances {
		if r.has[i] {
			continue
		}
		r.has[i] = true
		use := r.m.survey.Tracer().Use(i)
		r.failed = r.failed || use.Err != nil
		for _, group := range use.Pulled {
			if !r.seen[group] {
				r.seen[group] = true
				r.pulled = append(r.pulled, group)
			}
		}
		r.add(slices.DeleteFunc(slices.Clone(use.Needed), func(other *eval.Instance) bool {
			_, held := r.m.holder(other.Addr)
			return held
		}))
	}
}

// Bystanders returns a test of whether something that user pulls is merely another host's, and not needed by user.
// The fault of such a one is not the user's.
func (m *Map) Bystanders(user addr.Instance) func(pulled addr.Instance) bool {
	needed := sync.OnceValue(func() map[string]bool {
		i, _ := m.survey.Tracer().Root.Instance(user)
		if i == nil || m.survey.Tracer().Use(i).Err != nil {
			return nil
		}
		addresses := map[string]bool{}
		for queue := []*eval.Instance{i}; len(queue) > 0; queue = queue[1:] {
			for _, other := range m.survey.Tracer().Use(queue[0]).Needed {
				// An ephemeral resource is in no plan, so what it needs, its user does.
				if other.Addr.Resource.Mode == addr.Ephemeral && !addresses[other.Addr.String()] {
					queue = append(queue, other)
				}
				addresses[other.Addr.String()] = true
			}
		}
		return addresses
	})
	return func(pulled addr.Instance) bool {
		vm := m.targets.VM(pulled)
		if len(m.goal.Hosts) == 0 || vm != "" && vm == m.targets.VM(user) {
			return false
		}
		if pulled.Resource.Mode == addr.Data && !readsManaged(m.survey.Config.Resource(pulled)) {
			return false
		}
		if _, held := m.holder(pulled); !held && pulled.InnermostKey().IsZero() && !m.Foreign(pulled) {
			return false
		}
		return needed() != nil && !needed()[pulled.String()]
	}
}
