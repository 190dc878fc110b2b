package proxmox

import (
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// IsGuest reports whether r is a managed VM or container.
func IsGuest(r addr.Resource) bool { return guest.Is(r) }

// SameGuest reports whether two objects of a state are records of one guest.
func SameGuest(a, b *state.Object) bool { return guest.Same(a, b) }

// Pending is an open operation, as far as the journal and the state tell of it.
type Pending struct {
	journal.Operation
	Holder *state.Object // the object that has its guest, wherever that is by now; nil if the state lacks it
	VMID   int           // 0 if it is no guest's
}

// Operations returns what is open in the journal, each with its object. It does not ask Proxmox.
func Operations(j *journal.Journal, s *state.State) (list []Pending) {
	for _, op := range operation.Read(j.Operations(), s, nil) {
		list = append(list, Pending{Operation: op.Record, Holder: op.Holder, VMID: op.VMID})
	}
	return list
}

// Creates reports whether the operation is a create.
func (p Pending) Creates() bool { return p.Kind == operation.Create }

// FollowsItsGuest reports whether the operation holds whatever address its guest is given.
func (p Pending) FollowsItsGuest() bool { return p.Kind == operation.Restart || p.Rebuilds() }

// Rebuilds reports whether the operation is a rebuild.
func (p Pending) Rebuilds() bool { return p.Kind == operation.Rebuild }

// Where returns the address that its object has now or, if the state lacks that, was to have.
func (p Pending) Where() string {
	if p.Holder != nil && p.Holder.Deposed == "" {
		return p.Holder.Addr.String()
	}
	return p.Address
}

// IsContainer reports whether r is a managed container.
func IsContainer(r addr.Resource) bool { return guest.Is(r) && !guest.IsVM(r) }
