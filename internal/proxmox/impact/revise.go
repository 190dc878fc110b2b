package impact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/tofu/plan"
)

// Drive is a VM's disk as Proxmox has it.
type Drive struct {
	Interface, Store, Size string
	HasAIO                 bool // its line names an aio mode, as that of a disk made by hand does not
}

// Revise corrects the Effect of a VM's update by the disks that Proxmox has.
// Three things that the provider does to them are in no plan. It puts a CD or
// the cloud-init drive in the place of a disk. And with any change of disks it
// detaches those that the state does not track, as a clone's may be, and
// restarts the VM for any that names no aio mode.
func Revise(c *plan.Change, v Verdict, drives []Drive) {
	before, after := guest.Read(guest.VMType, c.Before), guest.Read(guest.VMType, c.After)
	detach := func(d Drive, why string) {
		if !slices.Contains(c.Detaches, d.Interface) {
			c.Detaches = append(c.Detaches, d.Interface)
			c.Reasons = slices.Insert(c.Reasons, 0, d.Interface+" detached ("+why+")")
			c.Impact = c.Impact.Worse(plan.ImpactDetach)
		}
	}
	for _, d := range drives {
		_, kept := after.Disk(d.Interface)
		_, tracked := before.Disk(d.Interface)
		switch other, taken := otherDrives(after)[d.Interface]; {
		case taken && v.Touches(other.block):
			detach(d, other.name+" takes its place")
		case !v.Touches("disk"):
		case !kept:
			detach(d, "it is not in the configuration")
		default:
			if !tracked {
				c.Notes = append(c.Notes, fmt.Sprintf("%s is attached already (%s, %s), and keeps its volume", d.Interface, d.Size, d.Store))
			}
			if !d.HasAIO && c.Running && !c.TakesDown() && mayRestart(after) {
				restartFor(c, after, d.Interface+".aio is written for the first time, as with any change of disks")
			}
		}
	}
}

func restartFor(c *plan.Change, after guest.Guest, reason string) {
	c.Restarts, c.Impact, c.Reasons = true, c.Impact.Worse(plan.ImpactRestart), append(c.Reasons, reason)
	c.Notes = slices.DeleteFunc(c.Notes, func(note string) bool { return strings.HasPrefix(note, pendingNote) })
	if !after.Agent {
		c.Notes = append(c.Notes, hardStopNote)
	}
}

// otherDrive is a drive that is no disk.
type otherDrive struct{ block, name, usual string }

// otherDrives returns a VM's CD drive and cloud-init drive by interface, which is the provider's default where none is set.
func otherDrives(g guest.Guest) map[string]otherDrive {
	drives := map[string]otherDrive{}
	for _, drive := range []otherDrive{{"cdrom", "the CD drive", "ide3"}, {"initialization", "the cloud-init drive", "ide2"}} {
		if block := g.Value.Get(drive.block); len(block.List()) > 0 && !block.Get("interface").Unknown() {
			drives[cmp.Or(block.Get("interface").Text(), drive.usual)] = drive
		}
	}
	return drives
}
