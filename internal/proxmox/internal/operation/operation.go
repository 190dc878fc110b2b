// Package operation reads the journal's operations as work on guests, and finds each one's guest
// in the state. It is pure: it asks Proxmox nothing, and writes nothing.
package operation

import (
	"cmp"
	"encoding/json"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// The kinds of operation on a guest.
const (
	Create  = journal.Kind(plan.Create)
	Update  = journal.Kind(plan.Update)
	Delete  = journal.Kind(plan.Delete)
	Restart = journal.Restart
	Revert  = journal.Kind("revert")
)

// Step is how far an operation may have got. It is recorded before the step is taken,
// and any step can be repeated. A record of the first release has none.
type Step string

// The steps of a restart, and of a create that takes several calls.
const (
	Write Step = "write" // its settings are being written, and it may be taken down with that
	Owed  Step = "owed"  // it stays up until a later run
	Down  Step = "down"  // it is being shut down and started
	Up    Step = "up"    // it was started anew, and its agent is awaited
	Away  Step = "away"  // it is being replaced, and the guest at its address is not back yet

	Bare Step = "bare" // a revert tries it without the disks that were added

	Make Step = "make" // the provider is making it, and only the mark proves it
	Made Step = "made" // it has all its settings, and its UUID or MACs are on record
)

// AgentLevel is how much a guest's agent has to say.
type AgentLevel int

// The levels. Their numbers are stored.
const (
	Silent AgentLevel = iota
	Answering
	Addressed // it reports the addresses that the provider would wait for
)

// Detail is what an operation keeps of its guest. Keys may be added to it, but none may change.
type Detail struct {
	guest.Identity
	Cluster  string `json:"cluster,omitempty"`  // the endpoint through which the guest was reached
	Provider string `json:"provider,omitempty"` // the key that this endpoint had then
	Node     string `json:"node"`
	Name     string `json:"name,omitempty"`
	Step     Step   `json:"step,omitempty"`

	// Mark is a line in the description of a clone or a container while it is
	// made, since Proxmox lets no caller choose the UUID of either.
	Mark string `json:"mark,omitempty"`

	// A create's first network device, for the guard against a twin under another name.
	Bridge string `json:"bridge,omitempty"`
	VLAN   int    `json:"vlan,omitempty"`
	IPv4   string `json:"ipv4,omitempty"`

	// Baseline is an update's, if its guest ran.
	Baseline *Baseline `json:"baseline,omitempty"`

	Disks *Disks `json:"disks,omitempty"` // a rebuild's or a carry's

	// The rest is a restart's. The first four are the guest as it was before it.
	PID     int        `json:"pid,omitempty"`
	Uptime  int        `json:"uptime,omitempty"`
	Agent   AgentLevel `json:"agent,omitempty"`
	Pending bool       `json:"pending,omitempty"` // Proxmox listed changes that wait for a start
	// Noted is when PID and Uptime were read, in Unix seconds. The record's own time moves on with a rename.
	Noted int64 `json:"noted,omitempty"`
	// Digest is that of the guest's configuration before the write. It is
	// empty once something is known to be written. A destroy keeps it too, for a guest with no other proof.
	Digest string `json:"digest,omitempty"`
	// NotBack is set if the guest had not come back from an earlier restart when this step began.
	NotBack bool `json:"not_back,omitempty"`
	// Play is the play whose last batch is to do the restart.
	Play string `json:"play,omitempty"`
	Leftover
	// OnlyLeft is set if nothing but its leftover calls for the restart, which then lapses with that.
	OnlyLeft bool `json:"only_left,omitempty"`
	// Undo is the way back from the writes that the restart is for. A revert has it too.
	Undo *Undo `json:"undo,omitempty"`
	// OnTrial is set if the guest is to go back unless vms_ready answers, so that its agent can't end the restart.
	OnTrial bool `json:"on_trial,omitempty"`
}

// Operation is one open operation, with its detail read.
type Operation struct {
	Record journal.Operation // as the journal has it
	Detail
	// Holder is the object that held its guest when the run began; nil if the state had none.
	Holder *state.Object
}

// Is reports whether the operation is of this kind.
func (op *Operation) Is(kind journal.Kind) bool { return op.Record.Kind == kind }

// OfGuest reports whether it is work on a guest. Any other has only its address to go by.
func (op *Operation) OfGuest() bool { return op.VMID > 0 }

// Addr returns where the state has its object or, if nowhere, where the object was to be.
func (op *Operation) Addr() (addr.Instance, bool) {
	if op.Holder != nil {
		return op.Holder.Addr, true
	}
	return op.BeganAt()
}

// BeganAt returns the address under which it was recorded, unless that is a deposed object's.
func (op *Operation) BeganAt() (addr.Instance, bool) {
	at, err := addr.ParseInstance(op.Record.Address)
	return at, err == nil
}

// Guest returns as much of its guest as the operation tells.
func (op *Operation) Guest() guest.Guest {
	g := guest.Guest{Exists: true, Container: op.Container, Name: op.Name}
	if op.Holder != nil {
		g = guest.HeldBy(op.Holder)
	}
	g.VMID, g.Node = op.VMID, cmp.Or(op.Node, g.Node)
	return g
}

// Encode returns what the journal is to hold for it.
func (op *Operation) Encode() (record journal.Operation, err error) {
	record = op.Record
	record.Provider = op.Provider
	record.Detail, err = json.Marshal(op.Detail)
	return record, err
}

// Read returns the operations, each with its holder in s. servers may be nil where the holder is only shown.
func Read(records []journal.Operation, s *state.State, servers Servers) []*Operation {
	var all []*Operation
	for _, record := range records {
		op := &Operation{Record: record}
		if json.Unmarshal(record.Detail, &op.Detail) != nil {
			op.Detail = Detail{}
		}
		if op.OfDisks() && op.Disks == nil {
			op.Disks = &Disks{}
		}
		op.Provider = cmp.Or(op.Provider, record.Provider)
		if at, ok := op.Addr(); ok && at.Resource.Type == guest.ContainerType {
			op.Container = true
		}
		all = append(all, op)
	}
	findHolders(all, s, servers)
	return all
}
