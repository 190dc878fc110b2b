package proxmox

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
)

// IsAnyGuest reports whether r is a managed VM or container, of any of the provider's types.
func IsAnyGuest(r addr.Resource) bool { return guest.IsAny(r) }

// MeantToRun reports whether a guest exists, and its value does not have it switched off.
func MeantToRun(r addr.Resource, value cty.Value) bool { return guest.Read(r.Type, value).Started }

// Portrait is one guest, as a play is told of it.
type Portrait struct {
	guest    guest.Guest
	provider addr.ProviderConfig
	unsure   bool // only a plan can tell its next addresses
}

// Made portrays a guest that exists, from its value with the marks on.
func Made(r addr.Resource, provider addr.ProviderConfig, value cty.Value) Portrait {
	return Portrait{guest: guest.Read(r.Type, guest.WithoutSecrets(value)), provider: provider}
}

// Portray portrays an item's guest by its value now, with the marks on, or as planned if it has none.
func (s *Session) Portray(it *review.Item, now cty.Value) Portrait {
	if !now.IsNull() {
		p := Made(it.Addr.Resource, it.Provider, now)
		p.guest = s.guests.WithHeard(it.Addr, p.guest)
		return p
	}
	var marks []cty.PathValueMarks
	for _, path := range it.Sensitive {
		marks = append(marks, cty.PathValueMarks{Path: path, Marks: cty.NewValueMarks("sensitive")})
	}
	return Made(it.Addr.Resource, it.Provider, it.After.MarkWithPaths(marks)).unmade()
}

// Configured portrays the guest that a block asks for. It needs no provider.
func Configured(i *eval.Instance) Portrait {
	typ := i.Addr.Resource.Type
	shape := maps.Clone(claimsShape(typ))
	shape["name"], shape["tags"], shape["disk"] = nil, nil, nil
	if !guest.IsKeyed(typ) {
		shape["disk"] = eval.Shape{"interface": nil, "size": nil, "datastore_id": nil}
		shape["mount_point"] = eval.Shape{"volume": nil, "size": nil}
		shape["initialization"] = maps.Clone(shape["initialization"])
		shape["initialization"]["user_account"] = eval.Shape{"username": nil}
	}
	p := Portrait{guest: guest.Sketched(typ, guest.WithoutSecrets(i.Sketch(shape)))}
	if provider, err := i.Provider(); err == nil {
		p.provider = provider.Addr
	}
	return p.unmade()
}

func (p Portrait) unmade() Portrait {
	p.guest.Node, p.guest.VMID, p.guest.Started = "", 0, false
	return p
}

// IsTemplate reports whether the guest is a template, and so no host.
func (p Portrait) IsTemplate() bool { return p.guest.Template }

// Facts returns the fact vms_vm, for a configuration with no vms output.
func (p Portrait) Facts() map[string]any { return p.guest.Facts(p.provider) }

// Guest returns the fact vms_guest.
func (p Portrait) Guest() *report.Guest {
	g := p.guest
	fact := &report.Guest{
		Type: "vm", Name: ifSet(g.Name), Node: ifSet(g.Node), VMID: ifSet(g.VMID), Running: g.Started,
		Address: ifSet(g.Address()), Addresses: g.Reachable(), Tags: append([]string{}, g.Tags...),
		NICs: []report.NIC{}, Disks: map[string]report.Disk{},
	}
	if g.Container {
		fact.Type = "container"
	}
	for slot, n := range g.NICs {
		if n == (guest.NIC{}) { // a gap between two cards
			continue
		}
		fact.NICs = append(fact.NICs, report.NIC{
			Interface: "net" + strconv.Itoa(slot), Bridge: ifSet(n.Bridge), VLAN: ifSet(n.VLAN), MAC: ifSet(n.MAC),
			IPv4: ifSet(n.IPv4), Gateway4: ifSet(n.Gateway4), IPv6: ifSet(n.IPv6), Gateway6: ifSet(n.Gateway6),
			Addresses: g.AddressesOn(slot),
		})
	}
	for _, d := range g.Disks {
		if d.Interface != "" {
			fact.Disks[d.Interface] = report.Disk{SizeGB: ifSet(d.SizeGB), Store: ifSet(d.Store)}
		}
	}
	return fact
}

func ifSet[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// Reconfigured returns a guest that exists with the addresses, nameservers, user and tags of its next run.
// What its block ignores, or leaves to a value that the state lacks, stays as it is.
func (p Portrait) Reconfigured(i *eval.Instance) Portrait {
	wanted := Configured(i)
	if tags := wanted.guest.Value.Get("tags"); tags.Set() && tags.Cty().IsWhollyKnown() {
		p.guest.Tags = wanted.guest.Tags
	}
	settings := wanted.guest.Value.Get("initialization")
	if wanted.guest.User != "" && !ignoresSetting(i.Block, "user_account") {
		p.guest.User = wanted.guest.User
	}
	if ignoresSetting(i.Block, "ip_config") {
		return p
	}
	if servers := settings.Get("dns"); servers.Set() && servers.Cty().IsWhollyKnown() {
		p.guest.Nameservers = wanted.guest.Nameservers
	}
	configs := settings.Get("ip_config")
	p.unsure = configs.Unknown() || configs.Set() && !configs.Cty().IsWhollyKnown()
	if configs.Set() && !p.unsure {
		cards := slices.Clone(wanted.guest.NICs)
		for slot := range min(len(cards), len(p.guest.NICs)) {
			cards[slot].MAC = p.guest.NICs[slot].MAC
		}
		p.guest.NICs = cards
	}
	return p
}

// Listing returns what an inventory says of the guest.
func (p Portrait) Listing() report.Listing {
	g := p.guest
	l := report.Listing{Address: g.Address(), DNS: g.Nameservers, Tags: slices.Clone(g.Tags), User: g.User}
	l.Provisional = p.unsure || g.Unheard().AwaitsLease()
	l.Server, _ = p.Facts()["server"].(string)
	for _, n := range g.NICs {
		for written, gateway := range map[string]string{n.IPv4: n.Gateway4, n.IPv6: n.Gateway6} {
			if prefix, err := netip.ParsePrefix(written); err == nil && prefix.Addr().String() == l.Address {
				l.PrefixLength, l.Gateway = prefix.Bits(), gateway
			}
		}
	}
	return l
}
