package review

import "fleet.vms/internal/tofu/plan"

// Reason is one difference, or one other cause of a change. Its texts are fit to show: none holds a secret.
type Reason struct {
	Kind          ReasonKind
	Subject       string // an attribute or a device, as in cores or scsi1
	Before, After string
	Details       []string
	Cause         plan.Cause

	Planned  bool // it sums up some of the item's Differences; any other reason is a detail by itself
	Harmless bool // a short table may leave it out
	Drift    bool // it is in no plan, and comes from what was done behind the state's back
}

// ReasonKind says what a Reason is, and so which of its fields are set.
type ReasonKind int

// The kinds of reason.
const (
	Changed       ReasonKind = iota // Subject goes from Before to After
	Setting                         // Subject is After
	Added                           // the device Subject, which Details describe
	Removed                         // likewise
	Detached                        // likewise
	Unconfigured                    // the disk Subject is detached, as the configuration lacks it; Details describe it
	Displaced                       // the disk Subject is detached, to make room for the drive After
	FirstAIO                        // the disk Subject gets an aio mode, which takes a restart
	HalfUnplugged                   // the disk Subject is put back, after Proxmox failed to unplug it
	Caused                          // by Cause
	RecordOnly                      // nothing changes but the state
	ReadLate                        // a data source waits for the apply
	Forgotten                       // the object leaves the state
	RestartOwed                     // for the reasons in Details, as the journal has them
	LeftDown                        // in a restart for the reasons in Details
	LeftAway                        // an earlier run began its replace, and it is not back
	RevertOpen                      // an earlier run began to put its old settings back
	Renewed                         // the drive Subject gets a new volume, which Details describe
	RebuildBegun                    // an earlier run began its rebuild
	CarryBegun                      // an earlier run began to carry the disks in Details over a replace
)

// Note is something else to know about a change.
type Note struct {
	Kind     NoteKind
	Subjects []string // the attributes or devices that it is about
	Details  []string
}

// NoteKind says what a Note is.
type NoteKind int

// The kinds of note.
const (
	NoRule           NoteKind = iota // covers Subjects
	StaysPending                     // Subjects wait in Proxmox for the next restart
	AlreadyPending                   // Subjects come in when it goes down
	RestartLeft                      // Subjects need a restart, which the configuration forbids
	HardStop                         // it has no agent, so its power is cut
	OffForCopy                       // it is off while its disks move
	Stopped                          // it does not run, so nothing restarts
	JoinsBootOrder                   // the drive in Subjects
	OptionsRewritten                 // a container's disk grows, and its options are written again
	OtherNetwork                     // Subjects move it to another network at once
	Replugged                        // Subjects have its network device unplugged and plugged in
	VolumeKept                       // the disk in Subjects becomes an unused one
	VolumeMoved                      // the disk in Subjects is attached again, at the interface in Details
	ComesBackBlank                   // the disk in Subjects was detached by hand
	Reattached                       // the drive in Subjects gets its old volume, which is in Details
	StaysUnused                      // the drives in Subjects get blank volumes, beside the unused ones in Details
	DetachedByHand                   // a guest that is replaced lost the disk in Subjects, whose volume is in Details
	AlreadyAttached                  // the disk in Subjects, whose size and store are in Details
	OptionLost                       // the disk in Subjects loses the option in Details
	CheckedLate                      // Proxmox can be asked about it only during the apply
	HalfMade                         // an earlier run began its create, and this one finishes that guest
	NeverRestarted                   // Subjects may wait for a restart, which the provider does not do for this type
	NewMAC                           // the network devices in Subjects name none, and are written again
	Unmanaged                        // the devices in Subjects leave the configuration, and Proxmox keeps them
	CouldMigrate                     // its change of node replaces it only because migrate is not set
	StoppedByHA                      // it has the HA manager shut down the guest in Subjects
	StartedByHA                      // it has the HA manager start the guest in Subjects, which would else be off
	TakenBack                        // it undoes what an earlier run left pending, which is in Subjects
	NewHostKeys                      // cloud-init takes it for a new machine at its next start
)
