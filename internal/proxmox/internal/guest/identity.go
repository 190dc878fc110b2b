package guest

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/storage/state"
)

// Identity names a guest within its cluster. Proxmox hands a freed VMID to the next guest, and
// anyone may give that the same name, so only the UUID or the MACs prove which guest it is.
// Its address and its provider's key are no part of it: a user may rename either.
type Identity struct {
	VMID      int      `json:"vmid"`
	Container bool     `json:"container,omitempty"`
	UUID      string   `json:"uuid,omitempty"` // a VM's SMBIOS UUID, which the state does not keep
	MACs      []string `json:"macs,omitempty"`
}

// Proof is what comparing two identities shows.
type Proof int

// The proofs.
const (
	Unproven Proof = iota // they have the same VMID, and nothing else to compare
	Proven
	Disproven
)

// Compare tells whether two identities are of one guest. The UUID outranks the MACs,
// which a configuration may set, and so hand on to a guest's successor.
func (id Identity) Compare(other Identity) Proof {
	switch {
	case id.VMID != other.VMID:
		return Disproven
	case id.UUID != "" && other.UUID != "":
		return proof(strings.EqualFold(id.UUID, other.UUID))
	case len(id.MACs) > 0 && len(other.MACs) > 0:
		return proof(slices.ContainsFunc(id.MACs, func(mac string) bool { return slices.Contains(other.MACs, mac) }))
	}
	return Unproven
}

func proof(same bool) Proof {
	if same {
		return Proven
	}
	return Disproven
}

// Identity returns as much of a guest's identity as the provider's value holds.
func (g Guest) Identity() Identity {
	return Identity{VMID: g.VMID, Container: g.Container, MACs: g.MACs()}
}

var (
	nicOption  = regexp.MustCompile(`^net\d+$`)
	macPattern = regexp.MustCompile(`(?i)\b[0-9a-f]{2}(:[0-9a-f]{2}){5}\b`)
)

// Configured returns the place, the name and the network devices of the guest that has this configuration in Proxmox.
func Configured(ref api.Ref, config api.Config) Guest {
	g := Guest{
		Exists: true, Container: ref.Container, Node: ref.Node, VMID: ref.VMID,
		Name: config.Get("name") + config.Get("hostname"),
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if !IsCard(key) {
			continue
		}
		nic := NIC{
			MAC:    strings.ToUpper(macPattern.FindString(config.Get(key))),
			Bridge: config.Part(key, "bridge"),
			IPv4:   cmp.Or(config.Part(key, "ip"), config.Part("ipconfig"+strings.TrimPrefix(key, "net"), "ip")),
		}
		nic.VLAN, _ = strconv.Atoi(config.Part(key, "tag"))
		g.NICs = append(g.NICs, nic)
	}
	return g
}

// Identify returns the identity of the guest that has this configuration in Proxmox.
func Identify(ref api.Ref, config api.Config) Identity {
	id := Configured(ref, config).Identity()
	id.UUID = config.Part("smbios1", "uuid")
	return id
}

// Resembles reports whether two guests have one name or one static address. That is no proof,
// but beside a MAC it tells a guest from its like on another cluster.
func (g Guest) Resembles(other Guest) bool {
	address := g.Primary().IPv4
	return g.Name == other.Name || strings.Contains(address, "/") && address == other.Primary().IPv4
}

// Same reports whether two objects of a state are records of one guest. Under two keys, which
// may be one server's, a MAC is not enough: two clusters may hand out the same one.
func Same(a, b *state.Object) bool {
	if !Is(a.Addr.Resource) || a.Addr.Resource.Type != b.Addr.Resource.Type || a.ID() != b.ID() {
		return false
	}
	if state.SameProvider(a.Provider, b.Provider) { // to tofu, both would be whatever has that VMID
		return true
	}
	one, other := HeldBy(a), HeldBy(b)
	return one.Identity().Compare(other.Identity()) == Proven && one.Resembles(other)
}

// ByVMID returns the guests of a state by VMID. Those of different clusters may share one.
func ByVMID(s *state.State) map[int][]*state.Object {
	all := map[int][]*state.Object{}
	for _, o := range s.Objects() {
		var attributes struct {
			VMID int `json:"vm_id"`
		}
		if IsKeyed(o.Addr.Resource.Type) && IsAny(o.Addr.Resource) {
			vmid := HeldBy(o).VMID
			all[vmid] = append(all[vmid], o)
		} else if Is(o.Addr.Resource) && json.Unmarshal(o.Attributes, &attributes) == nil {
			all[attributes.VMID] = append(all[attributes.VMID], o)
		}
	}
	return all
}

// HeldBy returns the guest that an object of the state records.
func HeldBy(o *state.Object) Guest { return Stored(o.Addr.Resource.Type, o.Attributes) }
