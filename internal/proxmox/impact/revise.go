package impact

import (
	"slices"

	"fleet.vms/internal/plan"
	"fleet.vms/internal/proxmox/guest"
)

// Drive is a VM's disk as Proxmox has it.
type Drive struct {
	Interface string
	HasAIO    bool // its line names an aio mode, as that of a disk made by hand does not
}

// Revise corrects the Effect of an update that touches a VM's disks. The
// provider then goes over every drive that Proxmox has, and two things that it
// does to them are in no plan: it detaches those that the state does not track,
// as a clone's may be, and restarts the VM for any that names no aio mode.
func Revise(c *plan.Change, drives []Drive) {
	before, after := guest.Read(guest.VMType, c.Before), guest.Read(guest.VMType, c.After)
	for _, d := range drives {
		_, kept := after.Disk(d.Interface)
		if _, tracked := before.Disk(d.Interface); kept && !tracked {
			c.Notes = append(c.Notes, d.Interface+" is attached already, and keeps its volume")
		}
		switch {
		case !kept && !slices.Contains(c.Detaches, d.Interface):
			c.Detaches = append(c.Detaches, d.Interface)
			c.Reasons = append(c.Reasons, d.Interface+" detached (it is not in the configuration)")
			c.Impact = c.Impact.Worse(plan.ImpactDetach)
		case kept && !d.HasAIO && c.Running && !c.TakesDown() && mayRestart(after):
			c.Restarts, c.Impact = true, c.Impact.Worse(plan.ImpactRestart)
			c.Reasons = append(c.Reasons, d.Interface+".aio is written for the first time, as with any change of disks")
			if !after.Agent {
				c.Notes = append(c.Notes, hardStopNote)
			}
		}
	}
}
