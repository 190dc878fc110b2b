package owner

import (
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
)

// TakeAlong gives each companion to its guest's VM, and has the run take in those of its own hosts.
func (m *Map) TakeAlong() {
	if len(m.Refusals) > 0 || m.goal.State == "adopted" || len(m.goal.Hosts) == 0 && !m.goal.All {
		return
	}
	m.findCompanions()
	m.findLeftovers()
	if m.goal.Removes() && !m.goal.All {
		m.checkRemoval()
	}
}

func (m *Map) findCompanions() {
	m.shared, m.undecided = nil, map[*config.Resource]error{}
	for _, r := range m.blocks() {
		if r.Addr.Mode != addr.Managed || proxmox.IsAnyGuest(r.Addr) || !m.dependsOnHosts(r) {
			continue
		}
		instances, err := instancesOf(m.survey.Tracer().Root, r)
		if err != nil {
			m.undecided[r] = err
		}
		for _, i := range instances {
			m.classify(i)
		}
	}
}

func (m *Map) dependsOnHosts(r *config.Resource) bool {
	return slices.ContainsFunc(r.Dependencies, func(block string) bool { return m.hostBlocks[block] != nil })
}

func (m *Map) classify(i *eval.Instance) {
	if _, held := m.holder(i.Addr); held || m.companions[i.Addr.String()] {
		return
	}
	owners := m.ownersOf(i)
	switch {
	case m.survey.Tracer().Use(i).Err != nil:
		m.undecided[i.Block] = m.survey.Tracer().Use(i).Err
	case len(owners) == 1 && m.targets.Has(owners[0]) && m.goal.State == "absent" && m.isProtected(i.Addr):
		m.Warnings.Add(protected(i, owners[0]))
	case len(owners) == 1:
		m.give(i.Addr, owners[0])
	case slices.ContainsFunc(owners, m.targets.Has):
		m.shared = append(m.shared, i.Addr)
	}
}

// isProtected reports whether prevent_destroy may hold for an instance.
func (m *Map) isProtected(a addr.Instance) bool {
	i, _ := m.survey.Root.Instance(a)
	if i == nil {
		return false
	}
	protected, err := i.PreventsDestroy()
	return err != nil || !protected.RawEquals(cty.False)
}

func (m *Map) give(a addr.Instance, holder string) {
	m.companions[a.String()] = true
	if !strings.HasPrefix(holder, nameless) {
		m.targets.Assign(a, holder)
	}
	if m.targets.Has(holder) {
		m.targets.TakeAlong(a)
	}
}

// ownersOf returns the holders of what i depends on, sorted. It does not look past them.
func (m *Map) ownersOf(i *eval.Instance) []string {
	m.mu.Lock()
	owners, known := m.owners[i]
	m.mu.Unlock()
	if known || !m.dependsOnHosts(i.Block) {
		return owners
	}
	for _, other := range m.survey.Tracer().Use(i).Needed {
		if holder, held := m.holder(other.Addr); held {
			owners = append(owners, holder)
		} else if behind := m.ownersOf(other); len(behind) > 0 && proxmox.IsAnyGuest(other.Addr.Resource) {
			owners = append(owners, nameless+other.Addr.String()) // a template that is made of a guest
		} else {
			owners = append(owners, behind...)
		}
	}
	slices.Sort(owners)
	owners = slices.Compact(owners)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owners[i] = owners
	return owners
}

// findLeftovers finds the companions that have left the configuration. Of these only the state tells, which
// names blocks and not instances. So one is taken in only with consent, and any other is warned of as an orphan.
func (m *Map) findLeftovers() {
	if len(m.goal.Consent.List()) == 0 {
		return
	}
	byBlock := map[string][]*state.Object{}
	var others []*state.Object
	for _, o := range m.survey.State.Objects() {
		if o.Addr.Resource.Mode != addr.Managed || o.Deposed != "" {
			continue
		}
		if _, held := m.holder(o.Addr); held {
			byBlock[o.Addr.Block()] = append(byBlock[o.Addr.Block()], o)
		} else if !proxmox.IsAnyGuest(o.Addr.Resource) && len(o.Dependencies) > 0 {
			others = append(others, o)
		}
	}
	for _, o := range others {
		if i, err := m.survey.Root.Instance(o.Addr); i != nil || err != nil {
			continue
		}
		if holder := m.storedOwner(o, byBlock); holder != "" && m.goal.Consent.Releases(o.Addr, holder) {
			m.give(o.Addr, holder)
		}
	}
}

// storedOwner returns the one holder that the state shows an object to depend on, or "".
func (m *Map) storedOwner(o *state.Object, byBlock map[string][]*state.Object) string {
	var used []*state.Object
	for _, block := range o.Dependencies {
		siblings := byBlock[block]
		same := slices.DeleteFunc(slices.Clone(siblings), func(other *state.Object) bool {
			return other.Addr.InnermostKey() != o.Addr.InnermostKey()
		})
		// With no key in common, the one guest that is left may be just the last of those that shared it.
		if len(same) == 0 && slices.ContainsFunc(siblings, hasKey) {
			return ""
		}
		if len(same) == 0 {
			same = siblings
		}
		used = append(used, same...)
	}
	var holders []string
	for _, other := range used {
		behind := func(user *state.Object) bool { return slices.Contains(user.Dependencies, other.Addr.Block()) }
		if !slices.ContainsFunc(used, behind) {
			holder, _ := m.holder(other.Addr)
			holders = append(holders, holder)
		}
	}
	slices.Sort(holders)
	if holders = slices.Compact(holders); len(holders) != 1 {
		return ""
	}
	return holders[0]
}

func hasKey(o *state.Object) bool { return !o.Addr.InnermostKey().IsZero() }
