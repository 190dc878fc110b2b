package crash_test

import "testing"

// With node_name set, the plan has a migration back, which would only come after the reassign.
func TestAGuestThatHasLeftItsKeptDiskIsToBeMovedBack(t *testing.T) {
	f := newFleet(t)
	kept := withADataDisk(f, "scsi2")
	f.VMs["a"]["vm_id"], f.VMs["a"]["node_name"] = 500, "pve1"
	args := []string{"a", "--allow=a:replace", "--keep-disks=scsi2"}
	killAfter(t, f, 2, "/qemu", args...) // the first makes the holder
	f.Sim.WaitIdle()
	f.Sim.Move(500, "pve2")
	f.Apply(args...).Refused("it has left node pve1", "Migrate it back")
	f.Sim.Move(500, "pve1")
	f.Apply(args...).OK()
	holds(t, f, "scsi2", kept)
	sound(t, f)
}
