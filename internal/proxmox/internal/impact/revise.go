package impact

import (
	"cmp"
	"slices"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

// Drive is a VM's disk as Proxmox has it.
type Drive struct {
	Interface, Store, Size string
	Volume                 string // as in local-zfs:vm-100-disk-0
	HasAIO                 bool   // its line names an aio mode, as that of a disk made by hand does not
}

// Revise corrects the Effect of a VM's update by the disks that Proxmox has.
// Two things that the provider does to them are in no plan. With any change of disks it
// detaches those that the state does not track, as a clone's may be, and
// restarts the VM for any that names no aio mode.
func Revise(it *review.Item, v Verdict, drives []Drive) {
	before, after := guest.Read(guest.VMType, it.Before), guest.Read(guest.VMType, it.After)
	for _, d := range drives {
		_, kept := after.Disk(d.Interface)
		_, tracked := before.Disk(d.Interface)
		switch {
		case !v.Touches("disk") || slices.Contains(it.Detaches, d.Interface):
		case !kept:
			lose(it, d, review.Reason{Kind: review.Unconfigured})
		default:
			if !tracked {
				it.Notes = append(it.Notes, review.Note{
					Kind: review.AlreadyAttached, Subjects: []string{d.Interface}, Details: []string{d.Size, d.Store},
				})
			}
			if !d.HasAIO && it.Running && !it.TakesDown() && MayRestart(after) {
				restartFor(it, after, review.Reason{Kind: review.FirstAIO, Subject: d.Interface})
			}
		}
	}
}

// lose adds a drive to those that a guest loses.
func lose(it *review.Item, d Drive, why review.Reason) {
	if !slices.Contains(it.Detaches, d.Interface) {
		it.Detaches = append(it.Detaches, d.Interface)
		why.Subject, why.Details = d.Interface, []string{d.Size, d.Store}
		why.Drift = untracked(it.Change, d.Interface)
		it.Reasons = slices.Insert(it.Reasons, 0, why)
		it.Impact = it.Impact.Worse(review.ImpactDetach)
	}
}

func restartFor(it *review.Item, after guest.Guest, reason review.Reason) {
	it.Restart = review.Now
	it.Impact = it.Impact.Worse(review.ImpactRestart)
	it.Reasons = append(it.Reasons, reason)
	it.Notes = slices.DeleteFunc(it.Notes, func(n review.Note) bool { return n.Kind == review.StaysPending })
	if !after.Agent && guest.Grace(after.Value) == 0 {
		it.Notes = append(it.Notes, note(review.HardStop))
	}
}

// otherDrive is a drive that is no disk.
type otherDrive struct{ block, name, usual string }

// otherDrives returns a VM's CD drive and cloud-init drive by interface,
// which is the provider's default where none is set. A cloud-init drive that exists, at cloudInit, stays there.
func otherDrives(g guest.Guest, cloudInit string) map[string]otherDrive {
	drives := map[string]otherDrive{}
	kinds := []otherDrive{
		{"cdrom", "the CD drive", "ide3"}, {"initialization", "the cloud-init drive", cmp.Or(cloudInit, "ide2")},
	}
	for _, drive := range kinds {
		if block := g.Value.Get(drive.block); len(block.List()) > 0 && !block.Get("interface").Unknown() {
			drives[cmp.Or(block.Get("interface").Text(), drive.usual)] = drive
		}
	}
	return drives
}
