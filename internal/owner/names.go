package owner

import (
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
)

const byAddress = "Give its address in vms_target, with {name} for the host, or in vms_extra_targets."

// findByName does the work of vms_target: auto. While every host has its module.vm, it evaluates no name in there.
func (m *Map) findByName() {
	keyed := m.keyedBy()
	usual := hasKeyedModule(m.survey.Config, m.targets)
	m.targets.ByNameAlone = !usual
	var lacking []string
	for _, h := range m.goal.Hosts {
		if !keyed(h.VM) {
			lacking = append(lacking, h.VM)
		}
	}
	c := m.takeCensus(len(lacking) > 0)
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		if keyed(name) {
			continue
		}
		g, doubt := m.pick(c, name)
		if doubt != nil && m.targets.Has(name) {
			doubt.VM = name
			m.object(doubt, m.goal.All)
		} else if g != nil {
			m.tie(c, name, g)
		}
	}
	without := slices.DeleteFunc(slices.Clone(lacking), func(vm string) bool { return c.byName[vm] != nil })
	m.warnOfNearMisses(c, without)
	if len(without) == 0 || m.goal.Removes() {
		return
	}
	// A play over module.vm may have hosts that are no VMs, and a name elsewhere must not stop it.
	for _, f := range c.open.Distinct() {
		m.object(f, usual || m.goal.All)
	}
	if !usual && len(c.open) == 0 && len(without) == len(m.goal.Hosts) && !m.goal.Typed {
		m.Warnings.Add(noHostHasOne(c))
	}
}

// warnOfNearMisses tells of each host with no guest that may be meant for one: its name is
// that guest's but for a domain, or is its key. It may as well be another machine, so it does not get that guest.
func (m *Map) warnOfNearMisses(c *census, hosts []string) {
	for _, vm := range hosts {
		for _, g := range c.guests {
			name := g.name()
			key, _ := g.at.InnermostKey().AsString()
			alike := strings.HasPrefix(vm, name+".") || strings.HasPrefix(name, vm+".") || strings.EqualFold(vm, key)
			if alike && name != "" && !m.targets.Has(name) {
				f := fault.New(fault.Request, "Host is not named as its guest",
					"No guest is named %q, so that host is left alone. %s is named %q.", vm, g.at, name)
				f.VM = vm
				m.Warnings.Add(f.Then("If that is its guest, set the host's serverHostname to %s.", name))
			}
		}
	}
}

func (m *Map) object(f *fault.Fault, onlyWarn bool) {
	if onlyWarn {
		m.Warnings.Add(f)
	} else {
		m.Refusals.Add(f)
	}
}

func hasKeyedModule(c *config.Config, auto *fleet.Targets) bool {
	call := c.Root.Calls[auto.Pattern().Module[0].Name]
	return call != nil && call.ForEach != nil
}

// Guess returns what a goal will probably aim at, before the state is open. It leaves the goal as it is.
func Guess(e *engine.Engine, g fleet.Goal) []addr.Target {
	if g.All || !g.Targets.Auto() || hasKeyedModule(e.Program.Config, g.Targets) {
		return g.Aims()
	}
	g.Targets, _ = fleet.NewTargets(fleet.Auto, g.Hosts) // The goal's own were made of the same.
	Find(e.Survey(state.New()), g)
	return g.Aims()
}

// keyedBy returns a test of whether the state or the configuration has module.vm for a name.
func (m *Map) keyedBy() func(vm string) bool {
	stored := map[string]bool{}
	for _, o := range m.survey.State.Objects() {
		stored[m.targets.VM(o.Addr)] = true
	}
	return func(vm string) bool {
		if stored[vm] || !hasKeyedModule(m.survey.Config, m.targets) {
			return stored[vm]
		}
		// If it can't be told, the plan of that target says why.
		found, err := m.survey.Root.Find(m.targets.Of(vm))
		return len(found) > 0 || err != nil
	}
}

// pick returns the one guest that a name stands for, or else any doubt that should stop a run for it.
func (m *Map) pick(c *census, name string) (*guest, *fault.Fault) {
	all := c.byName[name]
	g := all[0]
	switch {
	case len(all) > 1:
		return nil, doubled(name, all)
	case !g.renamed():
		return g, nil
	case g.keepsName && !m.targets.Has(g.configured):
		if name == g.configured {
			return nil, nil
		}
		return g, nil
	case name == g.stored || m.goal.Removes():
		return nil, twoNames(g)
	}
	// As when a name is put into the middle of a counted list: one host would get another's disks.
	for _, other := range c.byName[g.stored] {
		if other.configured == g.stored && other.stored != g.stored {
			return nil, fault.New(fault.Guard, "Guests would change names",
				"%s is %q now and would become %q, while %s would take its name.", g.at, g.stored, name, other.at).
				In(g.place).
				Then("Keep each guest at its address, or give it a moved block. If it is meant: %s", byAddress)
		}
	}
	return g, nil
}

func twoNames(g *guest) *fault.Fault {
	next := "If it was renamed, run for %[1]q first, and call its host so. " +
		"If %[2]q was taken out of a counted list, put it back until it is removed."
	if g.keepsName {
		next = "Its block ignores changes of the name, so call its host %[2]q, not %[1]q."
	}
	return fault.New(fault.Guard, "Guest has two names",
		"%s is %q in the configuration, but the state has %q there.", g.at, g.configured, g.stored).
		In(g.place).Then(next+" Or: %[3]s", g.configured, g.stored, byAddress)
}

func doubled(name string, guests []*guest) *fault.Fault {
	var places []string
	next := "Give each a name of its own. Or: " + byAddress
	for _, g := range guests {
		if g.configured == name {
			places = append(places, g.at.String())
			continue
		}
		places = append(places, g.at.String()+" (in the state)")
		next = "If it is one guest with a new address, add a moved block or run `fleet-vms state mv`. Or: " + byAddress
	}
	return fault.New(fault.Configuration, "Several guests have one name",
		"%q is the name of %s.", name, report.Few(places)).In(guests[0].place).Then("%s", next)
}

// tie makes a guest that of a name. Inside module.vm that is only done for a host that asks.
func (m *Map) tie(c *census, name string, g *guest) {
	key := m.targets.Keyed(g.at)
	if key != "" && (!m.targets.Has(name) || m.targets.Has(key)) {
		return
	}
	shares := func(other *guest) bool { return other != g && m.targets.Keyed(other.at) == key }
	switch {
	case key != "" && !slices.ContainsFunc(c.guests, shares):
		m.targets.Rename(key, name)
		return
	case key != "":
		m.targets.Rename(key, "") // Its guests are hosts one by one.
	}
	m.targets.Place(name, addr.Target(g.at))
	m.targets.Assign(g.at, name)
	if from := m.survey.Origin(g.at); m.survey.State.Get(from) == nil && m.targets.VM(from) == "" {
		m.targets.Assign(from, name) // The journal and the history know it by that address.
	}
}

func noHostHasOne(c *census) *fault.Fault {
	guests := "The configuration has no guest of the provider bpg/proxmox that has a name."
	if len(c.byName) > 0 {
		guests = "The guests' names are " + report.Few(slices.Sorted(maps.Keys(c.byName))) + "."
	}
	return fault.New(fault.Request, "No host has a guest", "%s", guests).
		Then("Name each host as its guest, or set its serverHostname, or set vms_target.")
}
