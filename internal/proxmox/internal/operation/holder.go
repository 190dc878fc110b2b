package operation

import (
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Likeness is how surely a record of a guest is the one that an operation is about.
// A VMID is unique only within a cluster, and neither the state nor an old operation names that.
type Likeness int

// The likenesses, weakest first. All but the first have the operation's VMID.
const (
	Unlike      Likeness = iota
	OnlyHeir             // the operation's server has left the state, and no other guest has that VMID
	SameServer           // it is under the key that the operation used
	SameAddress          // it is where the operation began
	SameMAC
)

// Likeness compares an operation's guest with a record of one, by all that is known without Proxmox.
func (op *Operation) Likeness(at addr.Instance, provider addr.ProviderConfig, g guest.Guest) Likeness {
	proof := op.Compare(g.Identity())
	switch {
	case op.VMID != g.VMID || op.Container != g.Container:
		return Unlike
	case proof == guest.Proven:
		return SameMAC
	case at.String() == op.Record.Address:
		return SameAddress
	case provider.String() == op.Provider:
		return SameServer
	}
	return Unlike
}

func findHolders(operations []*Operation, s *state.State) {
	if len(operations) == 0 {
		return
	}
	byKey := map[string]*state.Object{}
	byVMID := guest.ByVMID(s)
	servers := map[string]bool{}
	for _, o := range s.Objects() {
		byKey[(&plan.Change{Addr: o.Addr, Deposed: o.Deposed}).Key()] = o
		if guest.Is(o.Addr.Resource) {
			servers[o.Provider.String()] = true
		}
	}
	for _, op := range operations {
		if !op.OfGuest() {
			op.Holder = byKey[op.Record.Address]
			continue
		}
		op.Holder = op.likest(byVMID[op.VMID], servers[op.Provider])
		// The first release recorded no proof of a guest that the state holds, so the state's stands in.
		if op.Holder != nil && op.Cluster == "" && !op.Is(Create) {
			op.MACs = guest.HeldBy(op.Holder).MACs()
		}
	}
}

// likest returns the object, among those with the operation's VMID, that holds its guest.
func (op *Operation) likest(candidates []*state.Object, serverInUse bool) (holder *state.Object) {
	best := Unlike
	for _, o := range candidates {
		g := guest.HeldBy(o)
		likeness := op.Likeness(o.Addr, o.Provider, g)
		// A create's guest may never have been in the state, so nothing there need be its heir.
		mayInherit := !op.Is(Create) && len(op.MACs) == 0 && op.Container == g.Container
		if likeness == Unlike && mayInherit && !serverInUse && len(candidates) == 1 {
			likeness = OnlyHeir
		}
		if likeness > best {
			best, holder = likeness, o
		}
	}
	return holder
}
