package review

import "time"

// Rebuild is the new disks that a guest gets in place.
type Rebuild struct {
	Disks []NewDisk // those that an earlier run has made too
	// Source names all that they are made from, so that a later run can tell whether it asks for the same.
	// It is "" if only the apply knows.
	Source string
	// Swapped is set if an earlier run has made all its disks, so that the guest need not go down again.
	Swapped bool
	Blank   bool // it is left with no system to boot, and so with nothing to answer with
}

// NewDisk is one drive of a rebuild.
type NewDisk struct {
	Drive    string // as in scsi0 or efidisk0
	Replaces string // the volume that is there; "" for none
	Origin   Origin
	From     string // the image or the template's volume, unless it is blank or only the apply knows
	Store    string
	Format   string // "" for the store's own
	SizeGB   int    // 0 for an EFI disk or a TPM, and for a template's disk that keeps its size
	Made     string // the volume that an earlier run has put there; "" if that is still to do
}

// Origin is where a new disk's content comes from.
type Origin int

// The origins.
const (
	Blank    Origin = iota
	Image           // Proxmox imports it
	Template        // Proxmox copies the template's volume
	Donor           // only a create can make it, so a VM is made that gives it away
)

// OpenRebuild is what the journal has of a guest's rebuild that an earlier run asked for.
type OpenRebuild struct {
	Who   string
	Time  time.Time
	Stage Stage
	UUID  string   // of its guest; "" if that is not known
	Keep  []string // by interface

	Source   string // as Rebuild has it
	Outdated bool   // this run asks for disks from another source, so that none of its new ones counts
	Moving   bool   // a volume may be on its way from the donor

	Disks  []NewDisk // with Drive, Replaces and Made
	Erases []string  // the old volumes that may still be there
}

// Stage is how far an open rebuild has got.
type Stage int

// The stages.
const (
	Due      Stage = iota // nothing was written for it
	Swapping              // some of its disks may be new
	Swapped               // all are, and the old volumes may still be there
	Finished              // it only waits for the other rebuilds of its run
)

// Carry is the kept disks of a replace that an earlier run began. They go to whichever guest has the address.
type Carry struct {
	Disks []Volume // under the names that they had when they were last on record
	Node  string

	Mark   string // in the description of the VM that holds them
	Moving string // the drive whose volume may have another name by now

	Successor    string   // the UUID of a new guest that was never started, so that its own disks hold nothing
	Placeholders []string // those of them that are on record to be erased
}

// UnfinishedRebuild is a guest outside the plan, or one that this run does not rebuild, whose rebuild is still open.
type UnfinishedRebuild struct {
	Name string
	Item *Item // nil if the plan does not reach it
	OpenRebuild
}
