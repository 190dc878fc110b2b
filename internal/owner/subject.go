package owner

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
)

// What a resource depends on does not always tell whose it is: one guest's firewall may name another's address,
// and a module's depends_on reaches all that is in it. This file finds the guest that a resource is about.

// resident is a guest of the configuration or the state. No template is one.
type resident struct {
	holder   string
	vmid     int // 0 if only the apply knows it
	provider string
}

// directory finds guests by what other resources know of them.
type directory struct {
	byVMID   map[int][]resident
	byModule map[string][]string // the holders of the guests in a module instance, at any depth
	made     map[string]bool     // by holder
}

func (m *Map) makeDirectory() *directory {
	d := &directory{byVMID: map[int][]resident{}, byModule: map[string][]string{}, made: map[string]bool{}}
	add := func(a addr.Instance, v cty.Value, provider addr.ProviderConfig, made bool) {
		holder, held := m.holder(a)
		if !held {
			return
		}
		r := resident{holder, proxmox.VMIDOf(a.Resource, v), provider.String()}
		d.byVMID[r.vmid] = append(d.byVMID[r.vmid], r)
		d.made[holder] = d.made[holder] || made
		for depth := range a.Module {
			module := a.Module[:depth+1].String()
			d.byModule[module] = append(d.byModule[module], holder)
		}
	}
	for _, o := range m.survey.State.Objects() {
		if proxmox.IsAnyGuest(o.Addr.Resource) && o.Deposed == "" {
			add(o.Addr, stored(o, proxmox.VMIDShape(o.Addr.Resource)), o.Provider, true)
		}
	}
	for _, i := range m.survey.Root.Listed(proxmox.IsAnyGuest) {
		if m.survey.State.Get(i.Addr) == nil {
			add(i.Addr, i.Sketch(proxmox.VMIDShape(i.Addr.Resource)), providerOf(i), false)
		}
	}
	return d
}

func stored(o *state.Object, shape eval.Shape) cty.Value {
	wanted := map[string]bool{}
	for name := range shape {
		wanted[name] = true
	}
	return engine.Decode(o, wanted)
}

func providerOf(i *eval.Instance) (config addr.ProviderConfig) {
	if provider, err := i.Provider(); err == nil {
		config = provider.Addr
	}
	return config
}

// withVMID returns the holder of the one guest with a VMID, or "". Two clusters may each have
// that VMID, so a guest of another provider instance counts only if it is among the likely holders.
func (d *directory) withVMID(vmid int, provider addr.ProviderConfig, likely []string) string {
	if vmid == 0 {
		return ""
	}
	var same, others []string
	for _, r := range d.byVMID[vmid] {
		if r.provider == provider.String() {
			same = append(same, r.holder)
		} else if slices.Contains(likely, r.holder) {
			others = append(others, r.holder)
		}
	}
	return cmp.Or(sole(same), sole(others))
}

// home returns the holder of the one guest in the nearest module around an address that has any, or "".
func (d *directory) home(a addr.Instance) string {
	for depth := len(a.Module); depth > 0; depth-- {
		if holders := d.byModule[a.Module[:depth].String()]; len(holders) > 0 {
			return sole(holders)
		}
	}
	return ""
}

// sole returns the name that all of names are, or "".
func sole(names []string) string {
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return name != names[0] }) {
		return ""
	}
	return names[0]
}

// bearerOf returns the holder of the guest that Proxmox keeps a resource with, or "".
func (m *Map) bearerOf(i *eval.Instance) string {
	shape := proxmox.AttachmentShape(i.Addr.Resource)
	if shape == nil {
		return ""
	}
	arguments := i.Sketch(shape)
	vmid, attached := proxmox.AttachedTo(i.Addr.Resource, arguments)
	switch {
	case !attached:
		return ""
	case vmid == 0:
		return sole(m.holdersBehind(eval.Origins(arguments)))
	}
	return m.directory().withVMID(vmid, providerOf(i), m.ownersOf(i))
}

// homeOf returns the holder of the guest that a resource shares its module with, unless it reads another guest.
func (m *Map) homeOf(i *eval.Instance) string {
	if len(i.Addr.Module) == 0 {
		return ""
	}
	home := m.directory().home(i.Addr)
	if slices.ContainsFunc(m.readBy(i), func(holder string) bool { return holder != home }) {
		return ""
	}
	return home
}

// readBy returns those of a resource's owners whose values reach it.
func (m *Map) readBy(i *eval.Instance) []string {
	return m.holdersBehind(m.survey.Tracer().Use(i).Read)
}

// holdersBehind returns the holders of some instances, or of those whose values reach them.
func (m *Map) holdersBehind(instances []*eval.Instance) []string {
	holders, seen := map[string]bool{}, map[*eval.Instance]bool{}
	for queue := slices.Clone(instances); len(queue) > 0; queue = queue[1:] {
		i := queue[0]
		if holder, held := m.holder(i.Addr); held {
			holders[holder] = true
		} else if !seen[i] && m.dependsOnHosts(i.Block) {
			seen[i] = true
			queue = append(queue, m.survey.Tracer().Use(i).Read...)
		}
	}
	return slices.Sorted(maps.Keys(holders))
}

// findUsers returns, for each instance, the guests that need it and that depend on other guests.
func (m *Map) findUsers() map[*eval.Instance][]*eval.Instance {
	users := map[*eval.Instance][]*eval.Instance{}
	for _, r := range m.hostBlocks {
		if !proxmox.IsAnyGuest(r.Addr) || !m.dependsOnHosts(r) {
			continue
		}
		guests, _ := instancesOf(m.survey.Tracer().Root, r)
		for _, g := range guests {
			needs := m.newReach()
			needs.add([]*eval.Instance{g})
			for i := range needs.has {
				users[i] = append(users[i], g)
			}
		}
	}
	return users
}

// isSupply reports whether a resource that depends on a guest is there for another one, as a worker's cloud-init file
// with the controller's address is. That one alone needs it, and has its module or its key. siblings are its block's.
func (m *Map) isSupply(i *eval.Instance, siblings []*eval.Instance) bool {
	users := m.users()[i]
	if len(users) != 1 {
		return false
	}
	if holder, _ := m.holder(users[0].Addr); holder != "" && holder == m.directory().home(i.Addr) {
		return true
	}
	key := i.Addr.InnermostKey()
	_, named := key.AsString()
	// Two equal numbers are too often chance, unless the block's instances do not go by the guests that they read.
	alike := len(siblings) > 1 && slices.Equal(m.readBy(siblings[0]), m.readBy(siblings[1]))
	return key == users[0].Addr.InnermostKey() && (named || alike && !key.IsZero())
}
