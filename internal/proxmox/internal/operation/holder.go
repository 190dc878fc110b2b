package operation

import (
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Servers tells where the configuration's provider instances lead.
type Servers interface {
	// Endpoint returns "" if that is not known, as for a key that has left the configuration.
	Endpoint(addr.ProviderConfig) string
}

// How surely a record of a guest with an operation's VMID is that operation's guest. The signs add up,
// since no one of them is enough: two clusters may hand out one VMID and one MAC, and anything can be renamed.
const (
	onlyHeir    = 1 << iota // the operation's server has left the state, and no other guest has that VMID
	sameServer              // it is under the key that the operation used
	sameAddress             // it is where the operation began
	sameMAC
)

// MayBe reports whether a record of a guest may be of the operation's, by all that is known without Proxmox.
func (op *Operation) MayBe(at addr.Instance, provider addr.ProviderConfig, g guest.Guest, servers Servers) bool {
	return op.likeness(at, provider, g, servers) > 0
}

func (op *Operation) likeness(at addr.Instance, provider addr.ProviderConfig, g guest.Guest, servers Servers) int {
	if op.VMID != g.VMID || op.Container != g.Container {
		return 0
	}
	// A carry outlives its guest, whose VMID may go to any other. That one must never get its disks.
	if op.Is(Carry) && op.Compare(g.Identity()) != guest.Proven {
		return 0
	}
	signs := 0
	if provider.String() == op.Provider {
		signs += sameServer
	}
	if at.String() == op.Record.Address {
		signs += sameAddress
	}
	if op.Compare(g.Identity()) == guest.Proven && (signs > 0 || !op.isElsewhere(provider, servers)) {
		signs += sameMAC
	}
	return signs
}

// isElsewhere reports whether a provider instance is known to lead to another endpoint than the operation's.
func (op *Operation) isElsewhere(provider addr.ProviderConfig, servers Servers) bool {
	if servers == nil {
		return false
	}
	own := op.Cluster
	if used, err := addr.ParseProviderConfig(op.Provider); own == "" && err == nil {
		own = servers.Endpoint(used)
	}
	other := servers.Endpoint(provider)
	return own != "" && other != "" && own != other
}

func findHolders(operations []*Operation, s *state.State, servers Servers) {
	if len(operations) == 0 {
		return
	}
	byKey := map[string]*state.Object{}
	byVMID := guest.ByVMID(s)
	inUse := map[string]bool{}
	for _, o := range s.Objects() {
		byKey[plan.KeyOf(o.Addr, o.Deposed)] = o
		if guest.Is(o.Addr.Resource) {
			inUse[o.Provider.String()] = true
		}
	}
	for _, op := range operations {
		if !op.OfGuest() {
			op.Holder = byKey[op.Record.Address]
			continue
		}
		op.Holder = op.likest(byVMID[op.VMID], inUse[op.Provider], servers)
		// The first release recorded no proof of a guest that the state holds, so the state's stands in.
		if op.Holder != nil && op.Cluster == "" && !op.Is(Create) {
			op.MACs = guest.HeldBy(op.Holder).MACs()
		}
	}
}

// likest returns the object, among those with the operation's VMID, that holds its guest.
func (op *Operation) likest(candidates []*state.Object, serverInUse bool, servers Servers) (holder *state.Object) {
	// A create's guest may never have been in the state, so nothing there need be its heir.
	mayInherit := !op.Is(Create) && !op.Is(Carry) && len(op.MACs) == 0 && !serverInUse && len(candidates) == 1
	best := 0
	for _, o := range candidates {
		g := guest.HeldBy(o)
		likeness := op.likeness(o.Addr, o.Provider, g, servers)
		if likeness == 0 && mayInherit && op.Container == g.Container && !op.isElsewhere(o.Provider, servers) {
			likeness = onlyHeir
		}
		if likeness > best && guest.Is(o.Addr.Resource) {
			best = likeness
			holder = o
		}
	}
	return holder
}
