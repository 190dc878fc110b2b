package owner

import (
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/eval"
)

// companion is a resource that goes with one holder's guest.
type companion struct {
	*eval.Instance
	holder   string
	attached bool // Proxmox keeps it with that guest, so it can't outlast it
}

// spareStaying returns the companions without those that must outlast a guest that goes: what is the cluster's or
// another guest's, and what in Proxmox such a one still refers to. others are the resources that are no companions.
func (m *Map) spareStaying(companions []companion, others []*eval.Instance) []companion {
	var staying []string
	spare := func(stays func(companion) bool) {
		companions = slices.DeleteFunc(companions, func(c companion) bool {
			spared := m.targets.Has(c.holder) && !c.attached && !m.goal.IsExtra(c.Addr) &&
				m.survey.State.Get(c.Addr) != nil && stays(c)
			if spared {
				others, staying = append(others, c.Instance), append(staying, c.Addr.String())
			}
			return spared
		})
	}
	spare(func(c companion) bool { return outlastsGuests(m.survey.State.Get(c.Addr)) })
	for _, c := range companions {
		if !m.targets.Has(c.holder) {
			others = append(others, c.Instance)
		}
	}
	needs := m.newReach()
	needs.add(slices.DeleteFunc(slices.Clone(others), func(i *eval.Instance) bool {
		return m.survey.State.Get(i.Addr) == nil || m.goal.IsExtra(i.Addr) || !proxmox.InProxmox(i.Addr.Resource)
	}))
	spare(func(c companion) bool { return needs.has[c.Instance] && proxmox.InProxmox(c.Addr.Resource) })
	if len(staying) > 0 {
		slices.Sort(staying)
		m.Warnings.Add(fault.New(fault.Guard, "Resources of the cluster stay",
			"These depend on a guest that goes, but serve more than that guest: %s.", report.Few(staying)).
			Then("Take the guest out of the configuration, and run with vms_all to bring them up to date."))
	}
	return companions
}

// outlastsGuests reports whether an object that no guest of the configuration bears is the cluster's, or a stranger's.
func outlastsGuests(o *state.Object) bool {
	r := o.Addr.Resource
	v := stored(o, proxmox.ScopeShape(r))
	_, attached := proxmox.AttachedTo(r, v)
	return attached || proxmox.IsClusterWide(r, v)
}
