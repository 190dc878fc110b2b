package operation

import (
	"slices"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/journal"
)

// The kinds of operation that exchange a guest's volumes. While one is open, the journal is in format 2.
const (
	Rebuild journal.Kind = "rebuild"
	Carry   journal.Kind = "carry" // takes the kept disks of a replace from the old guest to the new one
)

// The steps of a rebuild.
const (
	Due      Step = "due"      // its run has yet to get to it
	Swap     Step = "swap"     // its drives get new volumes, one by one
	Swapped  Step = "swapped"  // it is started, and then its old volumes are erased
	Finished Step = "finished" // it stays on record until the other rebuilds of its roll are finished too
)

// Disks is what a rebuild or a carry keeps on record.
type Disks struct {
	Roll   string   `json:"roll,omitempty"`   // the same in all rebuilds that stay open together
	Source string   `json:"source,omitempty"` // as review.Rebuild has it
	Keep   []string `json:"keep,omitempty"`   // the drives that a rebuild spares
	Swaps  []Drive  `json:"swaps,omitempty"`

	Kept []Drive `json:"kept,omitempty"` // a carry's, each under its present name
	Boot string  `json:"boot,omitempty"` // the old guest's boot order, from which a reassign strikes a drive
	// Successor is the UUID of a new guest that has never run, so that its own disks hold nothing yet.
	Successor string `json:"successor,omitempty"`

	Erases []string `json:"erases,omitempty"` // volumes to erase once they are unused
	Helper *Helper  `json:"helper,omitempty"`
	Moving *Move    `json:"moving,omitempty"`
}

// Drive is a guest's drive, and the volume that it is to have.
type Drive struct {
	Name    string `json:"name"`
	Old     string `json:"old,omitempty"`
	Volume  string `json:"volume,omitempty"`  // "" until it is known
	Size    string `json:"size,omitempty"`    // as in 20G
	Options string `json:"options,omitempty"` // the rest of its line
}

// Helper is a VM that an operation makes for itself, and never starts: a rebuild's donor or a carry's holder.
type Helper struct {
	VMID  int    `json:"vmid"`
	Node  string `json:"node"`
	Mark  string `json:"mark"` // in its description
	Whole bool   `json:"whole,omitempty"`
}

// Guest returns the helper, for a call to Proxmox.
func (h *Helper) Guest() guest.Guest { return guest.Guest{Exists: true, VMID: h.VMID, Node: h.Node} }

// Move is a reassign that may be under way. Proxmox renames the volume, then writes
// the source and then the target, so a crash leaves it under a name that nobody has heard.
type Move struct {
	Drive  string   `json:"drive"`
	Volume string   `json:"volume"` // its name before
	From   int      `json:"from"`
	To     int      `json:"to"`
	Known  []string `json:"known,omitempty"` // the target's volumes in that store before
}

// OfDisks reports whether the operation is a rebuild or a carry.
func (op *Operation) OfDisks() bool { return op.Is(Rebuild) || op.Is(Carry) }

// Drive returns the record of one of the drives that the operation swaps or carries, or nil.
func (d *Disks) Drive(name string) *Drive {
	for _, list := range [][]Drive{d.Swaps, d.Kept} {
		if i := slices.IndexFunc(list, func(one Drive) bool { return one.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return nil
}
