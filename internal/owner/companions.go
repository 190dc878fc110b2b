package owner

import (
	"cmp"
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
	m.shared, m.unordered, m.undecided = nil, nil, map[*config.Resource]error{}
	var companions []companion
	var others []*eval.Instance
	for _, r := range m.blocks() {
		depends := m.dependsOnHosts(r)
		if r.Addr.Mode != addr.Managed || proxmox.IsAnyGuest(r.Addr) || !depends && !m.mayBeAttached(r) {
			continue
		}
		instances, err := instancesOf(m.survey.Tracer().Root, r)
		if err != nil && depends {
			m.undecided[r] = err
		}
		for _, i := range instances {
			if _, held := m.holder(i.Addr); held || m.companions[i.Addr.String()] {
				continue
			}
			if c := m.classify(i, instances); c.holder != "" {
				companions = append(companions, c)
			} else {
				others = append(others, i)
			}
		}
	}
	if m.goal.Removes() && !m.goal.All {
		companions = m.spareStaying(companions, others)
	}
	for _, c := range companions {
		m.give(c.Addr, c.holder)
	}
}

func (m *Map) dependsOnHosts(r *config.Resource) bool {
	return slices.ContainsFunc(r.Dependencies, func(block string) bool { return m.hostBlocks[block] != nil })
}

// mayBeAttached reports whether a block has an argument that names a guest by its VMID.
func (m *Map) mayBeAttached(r *config.Resource) bool {
	for name := range proxmox.AttachmentShape(r.Addr) {
		if _, written := r.Body.ByName[name]; written {
			return true
		}
	}
	return false
}

// classify returns a resource as a companion, with no holder if it is none. siblings are its block's instances.
func (m *Map) classify(i *eval.Instance, siblings []*eval.Instance) companion {
	if err := m.survey.Tracer().Use(i).Err; err != nil {
		if m.dependsOnHosts(i.Block) {
			m.undecided[i.Block] = err
		}
		return companion{}
	}
	owners, bearer := m.ownersOf(i), m.bearerOf(i)
	c := companion{Instance: i, holder: bearer, attached: bearer != ""}
	switch {
	case c.attached && !m.canGoWith(i, bearer):
		return companion{}
	case c.attached:
	case len(owners) == 0 || m.isSupply(i, siblings):
		return companion{}
	default:
		c.holder = cmp.Or(m.homeOf(i), sole(owners))
	}
	if c.holder == "" && slices.ContainsFunc(owners, m.targets.Has) {
		m.shared = append(m.shared, i.Addr)
	}
	if m.targets.Has(c.holder) && m.goal.State == "absent" && m.isProtected(i.Addr) {
		m.Warnings.Add(protected(i, c.holder))
		return companion{}
	}
	return c
}

// canGoWith reports whether a part of a guest can be planned with that guest. It notes what the run must warn of.
func (m *Map) canGoWith(i *eval.Instance, bearer string) bool {
	read := m.readBy(i)
	absent := func(holder string) bool { return !m.targets.Has(holder) && !m.directory().made[holder] }
	switch {
	case !m.targets.Has(bearer):
		if slices.ContainsFunc(read, m.targets.Has) {
			m.shared = append(m.shared, i.Addr)
		}
		return true
	case !slices.Contains(m.ownersOf(i), bearer) && (m.goal.Removes() || !m.directory().made[bearer]):
		m.unordered = append(m.unordered, i.Addr)
		return false
	case !m.goal.Removes() && slices.ContainsFunc(read, absent):
		m.shared = append(m.shared, i.Addr)
		return false
	}
	return true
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
		if holder := m.leftoverOwner(o, byBlock); holder != "" && m.goal.Consent.Releases(o.Addr, holder) {
			m.give(o.Addr, holder)
		}
	}
}

// leftoverOwner returns the holder of the guest that an object which has left the configuration goes with, or "".
func (m *Map) leftoverOwner(o *state.Object, byBlock map[string][]*state.Object) string {
	r, owner := o.Addr.Resource, m.storedOwner(o, byBlock)
	if vmid, attached := proxmox.AttachedTo(r, stored(o, proxmox.AttachmentShape(r))); attached {
		return m.directory().withVMID(vmid, o.Provider, []string{owner})
	}
	// The state can't tell a module's depends_on from a value, so what lies beside another guest is left.
	if home := m.directory().home(o.Addr); outlastsGuests(o) || home != "" && home != owner {
		return ""
	}
	return owner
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
	return sole(holders)
}

func hasKey(o *state.Object) bool { return !o.Addr.InnermostKey().IsZero() }
