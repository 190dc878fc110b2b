package owner

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
)

// guest is a VM or a container, as far as its name goes. Names are in lower case.
type guest struct {
	at         addr.Instance
	place      fault.Place
	configured string // "" if it has none, or has left the configuration
	stored     string
	unknown    bool // only the apply knows its configured name
	template   bool
	keepsName  bool // ignore_changes keeps the configured name from it once it is made
}

// name returns the name by which a host finds the guest, or "".
func (g *guest) name() string { return cmp.Or(g.configured, g.stored) }

func (g *guest) renamed() bool {
	return g.configured != "" && g.stored != "" && g.configured != g.stored
}

func sketch(i *eval.Instance) *guest {
	n := proxmox.NamingOf(i.Addr.Resource, i.Sketch(proxmox.NamingShape(i.Addr.Resource)))
	return &guest{
		at: i.Addr, place: fault.At(i.Block.Range),
		configured: strings.ToLower(n.Name), unknown: n.Unknown, template: n.Template,
		keepsName: proxmox.IgnoresName(i.Block),
	}
}

// describe returns the guest at an address.
func (m *Map) describe(a addr.Instance) *guest {
	i, _ := m.survey.Root.Instance(a)
	return m.withStored(a, i)
}

// withStored adds what the state says of a guest. i is nil if the configuration lacks it.
func (m *Map) withStored(a addr.Instance, i *eval.Instance) *guest {
	g := &guest{at: a}
	if i != nil {
		g = sketch(i)
	}
	if o := m.survey.State.Get(a); o != nil {
		n := proxmox.NamingOf(a.Resource, stored(o, proxmox.NamingShape(a.Resource)))
		g.stored, g.template = strings.ToLower(n.Name), g.template || n.Template
	}
	if host := proxmox.LabelledHost(a); host != "" {
		g.goBy(host, i != nil)
	}
	return g
}

// goBy puts the host that the guest's label names in the place of its own names.
func (g *guest) goBy(host string, configured bool) {
	g.configured, g.stored, g.unknown = "", host, false
	if configured {
		g.configured = host
	}
}

// census is the guests of the configuration and the state.
type census struct {
	guests []*guest // no templates
	byName map[string][]*guest
	// open says why there may be more guests, or more names.
	open fault.List
}

// takeCensus finds the guests: all of them, or only those outside module.vm.
func (m *Map) takeCensus(all bool) *census {
	c := &census{byName: map[string][]*guest{}}
	found := map[string]*guest{}
	for _, block := range slices.Sorted(maps.Keys(m.hostBlocks)) {
		r := m.hostBlocks[block]
		if !proxmox.IsAnyGuest(r.Addr) || !all && fits(m.targets.Pattern(), r) {
			continue
		}
		instances, err := instancesOf(m.survey.Root, r)
		c.open.Add(err)
		for _, i := range instances {
			found[i.Addr.String()] = m.withStored(i.Addr, i)
		}
	}
	c.open.Add(m.unloaded())
	for _, o := range m.survey.State.Objects() {
		wanted := o.Deposed == "" && proxmox.IsAnyGuest(o.Addr.Resource) && (all || m.targets.VM(o.Addr) == "")
		if wanted && found[o.Addr.String()] == nil {
			found[o.Addr.String()] = m.withStored(o.Addr, nil)
		}
	}
	for _, address := range slices.Sorted(maps.Keys(found)) {
		c.add(found[address])
	}
	return c
}

func (c *census) add(g *guest) {
	if g.template {
		return
	}
	c.guests = append(c.guests, g)
	if g.name() != "" {
		c.byName[g.name()] = append(c.byName[g.name()], g)
	}
	if g.renamed() {
		c.byName[g.stored] = append(c.byName[g.stored], g)
	}
	if g.unknown && g.stored == "" {
		f := fault.New(fault.Configuration, "Guest's name is not known",
			"The name of %s can't be told before the apply, so no host can be tied to it.", g.at).In(g.place)
		f.Address = g.at.String()
		c.open.Add(f.Then("Give its address in vms_target, with {name} for the host. " +
			"Or make it with vms_all; from then on its stored name counts."))
	}
}
