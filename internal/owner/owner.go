// Package owner tells which host each object of a configuration belongs to, and so what a run for some hosts takes in.
//
// A host has a guest, or all that vms_target gives it. A companion is a part of one host's guest,
// or depends on that guest and on no other.
// A supply is what a guest or a companion depends on. What depends on several guests is shared, and is no host's.
package owner

import (
	"slices"
	"sync"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
)

// nameless stands before the address of a guest that no name leads to. No name has a space.
const nameless = "the guest at "

// Map knows whose each object is, for one goal. It works out only what it is asked.
type Map struct {
	// Verdict has what was found on the way: its refusals must stop the run.
	fleet.Verdict
	// Postponed are the replaces that the plan triggers, and that other batches of the play make. CheckOutside sets it.
	Postponed []engine.Trigger

	survey  *engine.Survey
	goal    fleet.Goal
	targets *fleet.Targets
	// hostBlocks are those whose instances may be a host's own, by their addresses.
	hostBlocks map[string]*config.Resource

	companions map[string]bool // by address, whichever host's
	shared     []addr.Instance // what the run's guests share with others, or with each other
	unordered  []addr.Instance // parts of the run's guests that do not depend on them, and are left out
	undecided  map[*config.Resource]error

	mu       sync.Mutex
	hostless map[string]bool
	owners   map[*eval.Instance][]string

	supplies  func() map[string]bool
	directory func() *directory
	users     func() map[*eval.Instance][]*eval.Instance
}

// Find ties the goal's hosts to their guests, and records that in the goal's Targets.
func Find(s *engine.Survey, g fleet.Goal) *Map {
	m := &Map{
		goal: g, targets: g.Targets, hostBlocks: map[string]*config.Resource{},
		companions: map[string]bool{}, hostless: map[string]bool{},
	}
	m.look(s)
	for _, r := range m.blocks() {
		if proxmox.IsAnyGuest(r.Addr) || fits(m.targets.Pattern(), r) {
			m.hostBlocks[r.Block()] = r
		}
	}
	if m.targets.Auto() {
		m.findByName()
	} else if len(g.Hosts) > 0 {
		m.checkPattern()
	}
	return m
}

// look has the map go by a survey from now on.
func (m *Map) look(s *engine.Survey) {
	m.survey, m.owners, m.supplies = s, map[*eval.Instance][]string{}, sync.OnceValue(m.othersSupplies)
	m.directory, m.users = sync.OnceValue(m.makeDirectory), sync.OnceValue(m.findUsers)
}

// blocks returns every resource and data block, in a fixed order.
func (m *Map) blocks() (all []*config.Resource) {
	for _, module := range m.survey.Config.Modules {
		all = append(all, module.SortedResources()...)
	}
	return all
}

func instancesOf(root *eval.Scope, r *config.Resource) ([]*eval.Instance, error) {
	return root.Find(addr.Target{Module: r.Module.Path, Resource: r.Addr})
}

// Foreign reports whether an instance is another host's, and so must not be planned for being referred to.
func (m *Map) Foreign(a addr.Instance) bool {
	if _, owned := m.holder(a); owned && (m.targets.VM(a) != "" || m.targets.Auto()) {
		return true
	}
	if len(m.goal.Hosts) == 0 || m.goal.All || m.goal.Removes() {
		return false
	}
	if r := m.survey.Config.Resource(a); a.Resource.Mode == addr.Data && !readsManaged(r) {
		return false
	}
	return m.supplies()[a.String()]
}

func readsManaged(r *config.Resource) bool {
	return r != nil && slices.ContainsFunc(r.Reaches(), func(other *config.Resource) bool {
		return other.Addr.Mode == addr.Managed
	})
}

// holder returns the VM whose guest or target has an instance. A guest that no name leads to goes by its address.
// Companions and supplies have no holder, and neither has a template.
func (m *Map) holder(a addr.Instance) (name string, found bool) {
	vm := m.targets.VM(a)
	switch {
	case m.companions[a.String()]:
		return "", false
	case vm != "":
		return vm, m.targets.Has(vm) || !m.isHostless(vm)
	case proxmox.IsAnyGuest(a.Resource):
		return nameless + a.String(), !m.describe(a).template
	}
	return "", false
}

// isHostless reports whether what vms_target makes of a name is no host's after all:
// it has only templates, or it has no guest though others of its pattern do.
func (m *Map) isHostless(vm string) bool {
	m.mu.Lock()
	hostless, known := m.hostless[vm]
	m.mu.Unlock()
	if !known {
		hostless = m.lacksHost(m.targets.Of(vm))
		m.mu.Lock()
		defer m.mu.Unlock()
		m.hostless[vm] = hostless
	}
	return hostless
}

func (m *Map) lacksHost(t addr.Target) bool {
	var inPattern, inTarget, mayBeTemplate bool
	for _, r := range m.hostBlocks {
		if !proxmox.IsAnyGuest(r.Addr) {
			continue
		}
		inPattern = inPattern || fits(m.targets.Pattern(), r)
		if fits(t, r) {
			_, written := r.Body.ByName[proxmox.TemplateArgument]
			inTarget, mayBeTemplate = true, mayBeTemplate || written
		}
	}
	if !mayBeTemplate {
		return inPattern && !inTarget
	}
	found, _ := m.survey.Root.Find(t)
	found = slices.DeleteFunc(found, func(i *eval.Instance) bool { return !proxmox.IsAnyGuest(i.Addr.Resource) })
	return len(found) > 0 && !slices.ContainsFunc(found, func(i *eval.Instance) bool { return !sketch(i).template })
}
