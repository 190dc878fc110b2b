package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// disks returns the guest's attached volumes, without its CDs and its cloud-init drive.
func (s *subject) disks() []volume {
	return slices.DeleteFunc(volumesIn(s.config), func(v volume) bool {
		return !s.config.HasDisk(v.key) || v.isUnused() || v.key == "vmstate"
	})
}

func (s *subject) keeps(drive string) bool {
	return slices.ContainsFunc(s.Keeps, func(v review.Volume) bool { return v.Drive == drive })
}

func (s *subject) keep(v volume) {
	s.Keeps = append(s.Keeps, review.Volume{ID: v.id, Drive: v.key, Size: v.size})
}

// keepNamed keeps the disks that vms_keep_disks names, and reports whether the guest has them all.
func (s *subject) keepNamed() bool {
	var has, lacks []string
	for _, v := range s.disks() {
		has = append(has, v.key)
		if slices.Contains(s.KeepDisks, v.key) && !s.keeps(v.key) {
			s.keep(v)
		}
	}
	for _, drive := range s.KeepDisks {
		if !s.keeps(drive) {
			lacks = append(lacks, drive)
		} else if slices.Contains(s.Detaches, drive) {
			s.cantKeep(drive, "the plan detaches it", "Have its configuration name that disk.")
		}
	}
	if len(lacks) > 0 { // No name is suggested: the nearest may well be the system's disk.
		s.refuse(fault.New(fault.Guard, "No such disk to keep", "vms_keep_disks names %s, but the disks of %s are: %s.",
			some(lacks), s.name(), strings.Join(has, ", ")).
			Then("Correct vms_keep_disks: each disk that it does not name is erased. " +
				"Guests with other disks need a run of their own."))
	}
	return len(lacks) == 0
}

func (s *subject) cantKeep(what, why, next string) {
	s.refuse(fault.New(fault.Guard, "Disk can't be kept", "%s is to keep %s, but %s.", s.name(), what, why).
		Then("%s", next))
}

// keepOverLoss is for a guest that is destroyed. A replace carries its kept disks over, and a mere destroy can't.
func (s *subject) keepOverLoss(ctx context.Context) {
	if s.Action == plan.Delete {
		if named := slices.DeleteFunc(slices.Clone(s.KeepDisks), func(drive string) bool {
			return !s.config.HasDisk(drive)
		}); len(named) > 0 {
			s.cantKeep(some(named), "it would be destroyed, with all its disks",
				"To destroy it all the same, run with an empty vms_keep_disks.")
		}
		return
	}
	if len(s.KeepDisks) == 0 && s.Carry == nil || !s.keepNamed() {
		return
	}
	all := some(s.keptDrives())
	switch {
	case !guest.IsVM(s.Addr.Resource) || s.before.Template || s.after.Template:
		s.cantKeep(all, "only a "+guest.VMType+" that is no template can",
			"Move that volume to another guest in Proxmox first, and run with an empty vms_keep_disks.")
	case s.CreateFirst:
		s.cantKeep(all, "under create_before_destroy the old guest and the new one would both need it",
			"Take create_before_destroy out for this run.")
	case s.after.Node != s.before.Node:
		s.cantKeep(all, "Proxmox reassigns a disk only within one node, and the new VM is not to be on "+s.before.Node,
			"Replace it where it is, and move it in another run, with migrate = true.")
	default:
		for _, v := range s.Keeps {
			s.fitsSuccessor(v)
		}
		own := slices.DeleteFunc(slices.Clone(s.Keeps), func(v review.Volume) bool {
			return guest.Owner(v.ID) != s.before.VMID
		})
		s.heldBySnapshots(ctx, own, "give away")
	}
	s.Erases = slices.DeleteFunc(s.Erases, func(erased review.Volume) bool {
		return slices.ContainsFunc(s.Keeps, func(kept review.Volume) bool { return kept.ID == erased.ID })
	})
}

func (s *subject) keptDrives() (drives []string) {
	for _, v := range s.Keeps {
		drives = append(drives, v.Drive)
	}
	return drives
}

// fitsSuccessor refuses a kept disk for which the new guest's configuration has no like place.
// The next plan would else detach it, or fail to shrink it.
func (s *subject) fitsSuccessor(kept review.Volume) {
	v := parseVolume(kept.Drive, kept.ID)
	v.size = kept.Size
	want, configured := s.after.Disk(v.key)
	format := guest.DiskBlock(s.Config, v.key).Get("file_format").Text()
	const apart = "Make that change in a run of its own."
	for _, system := range guest.SystemDrives {
		if block := s.after.Value.Get(system.Block); system.Key == v.key && len(block.List()) > 0 {
			want.Store, configured = block.Get("datastore_id").Text(), true
			if kind := block.Get(system.Kind).Text(); s.config.Get(v.key) != "" && kind != system.KindIn(s.config) {
				s.cantKeep(v.key, "the new VM's is to have the "+system.Kind+" "+kind, "Set that back.")
			}
		}
	}
	switch {
	case want.Volume != "" && (v.owner() == s.before.VMID || !s.before.Exists):
		s.cantKeep(v.key, "its path_in_datastore names a volume, and a kept one gets another name",
			"Take path_in_datastore out of that disk's block.")
	case want.Volume != "": // the new guest attaches it by its name
	case !configured && s.clones() && (len(s.after.Disks) == 0 || !driveKey.MatchString(v.key)):
	case !configured:
		s.cantKeep(v.key, "the new VM's configuration has no such disk", "Add it there.")
	case s.Carry == nil && v.owner() != s.before.VMID:
		s.cantKeep(v.key, v.id+" is not its own volume", "Name that volume in the disk's path_in_datastore.")
	case want.Store != v.store:
		s.cantKeep(v.key, fmt.Sprintf("it is in the store %q, and is to be in %q", v.store, want.Store), apart)
	case format != "" && format != v.format():
		s.cantKeep(v.key, fmt.Sprintf("it is %s, and is to be %s", v.format(), format), apart)
	case want.SizeGB != 0 && int64(want.SizeGB) < v.bytes()/gibibyte:
		s.refuse(s.tooSmall(v.key, int64(want.SizeGB)*gibibyte, "the kept one", v.bytes()))
	}
}

// heldBySnapshots refuses to erase or give away a volume that a snapshot has.
func (s *subject) heldBySnapshots(ctx context.Context, volumes []review.Volume, verb string) {
	if len(volumes) == 0 {
		return
	}
	list := s.readSnapshots(ctx)
	var drives, names []string
	for _, v := range volumes {
		if holders := list.holding(v.ID); len(holders) > 0 {
			drives = append(drives, v.Drive)
			names = append(names, holders...)
		}
	}
	if len(drives) > 0 {
		s.refuseForSnapshots(verb+" the volume of "+strings.Join(drives, ", "), names, "")
	}
}
