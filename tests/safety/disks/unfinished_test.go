package disks_test

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// parked returns a fleet whose guest a is gone, while the holder, VMID 101, has its data. a is to come back as 200.
func parked(t *testing.T) (f *testkit.Fleet, was map[string]int) {
	t.Helper()
	f = starter(t, "a")
	was = f.Disks("a")
	f.VMs["a"]["vm_id"] = 200
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", Skip: 1, Times: pvesim.Always, Status: 400})
	fails(t, f.Apply(replaceA...), "The kept disks of a are safe")
	f.Sim.ClearFaults()
	f.Sim.Reset()
	return f, was
}

func TestAHolderIsNeitherImportedNorForgottenInPassing(t *testing.T) {
	f, _ := parked(t)
	says(t, f.CLI("discover"), "Guest holds another's disks", "0 can be imported")
	f.Apply("a", "--state=forgotten").Refused("no guest gets its kept disks: scsi2 as local-zfs:vm-101-disk-0")
	says(t, f.Apply("a", "--state=forgotten", "--allow=a:forget").OK(), "A helper VM stays behind", "vm-101-disk-0")
	f.NoWrites()
}

func TestAnotherGuestWithTheHoldersVMIDKeepsItsDisk(t *testing.T) {
	f, _ := parked(t)
	f.Sim.Remove(101)
	f.Apply("a").Refused("Kept disk is not where it was left", "a:forget")
	f.Sim.AddGuest(pvesim.Guest{VMID: 101, Config: map[string]string{"name": "other", "scsi2": "local-zfs:50"}})
	f.Apply("a").Refused("Kept disk is not where it was left")
	f.NoWrites()
	f.Apply("a", "--state=forgotten", "--allow=a:forget").OK()
	f.Apply("a").OK()
}

func TestOnlyAPlaceholderThatThePlanNamesIsErased(t *testing.T) {
	undelivered := func(t *testing.T) (*testkit.Fleet, map[string]int) {
		t.Helper()
		f, was := parked(t)
		f.Sim.Inject(pvesim.Fault{Path: "/move_disk", Status: 400})
		fails(t, f.Apply("a"), "Disk was not reassigned")
		return f, was
	}
	t.Run("of a guest that never ran", func(t *testing.T) {
		f, was := undelivered(t)
		placeholder := f.Guest("a").Volume("scsi2")
		says(t, f.Apply("a").OK(), "erases "+placeholder+" (scsi2, 1G)")
		renewed(t, f, "a", was, "scsi0", "scsi1")
		settled(t, f)
	})
	t.Run("and not a disk that tofu has started it on", func(t *testing.T) {
		if !testkit.Whole() {
			t.Skip("only with FLEET_TEST_WHOLE")
		}
		f, was := undelivered(t)
		f.Tofu(testkit.TofuVersions[0]).Apply().OK()
		used := f.Disks("a")["scsi2"]
		f.Apply("a").Refused("has been started without that")
		f.Sim.SetRunning(200, false)
		f.Apply("a").OK()
		if now := f.Disks("a"); now["scsi2"] != was["scsi2"] || now["unused0"]+now["unused1"] != used {
			t.Errorf("a has the data %v, want %d at scsi2 and %d unused", now, was["scsi2"], used)
		}
	})
}

// halfRebuilt returns a fleet whose guest a has a new scsi0 from the template 900, and its old scsi2.
func halfRebuilt(t *testing.T) (f *testkit.Fleet, was map[string]int) {
	t.Helper()
	f = flat(t, strings.Replace(pinnedClone, "clone {", "lifecycle { ignore_changes = [clone] }\nclone {", 1), 900)
	was = f.Disks("a")
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/config", Skip: 1, Times: pvesim.Always, Message: "no space"})
	fails(t, f.Apply(rebuild(justA)...), "VM is half rebuilt")
	return f, was
}

func TestAHalfRebuiltGuestStaysOffThoughItsTemplateChanges(t *testing.T) {
	f, was := halfRebuilt(t)
	f.Vars["value"] = 901
	fails(t, f.Apply(rebuild(justA)...), "VM is half rebuilt")
	f.Sim.ClearFaults()
	fails(t, f.Apply("a"), "VM is half rebuilt")
	powered(t, f, "a", "shutdown")
	f.Apply(rebuild(justA)...).OK()
	renewed(t, f, "a", was, "scsi0", "scsi2")
	settled(t, f)
}

func TestARebuildIsGivenUpByAttachingTheOldDisk(t *testing.T) {
	f, was := halfRebuilt(t)
	f.Sim.ClearFaults()
	fails(t, f.Apply("a"), "attach local-zfs:vm-300-disk-0 at scsi0 again")
	f.Sim.Set(300, map[string]string{"scsi0": "local-zfs:vm-300-disk-0,discard=on"})
	says(t, f.Apply("a").OK(), "Rebuild is given up")
	if now := f.Disks("a"); now["scsi0"] != was["scsi0"] || !f.Guest("a").Running {
		t.Errorf("a had the data %v, and has %v", was, now)
	}
	if o := f.Plan("a").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("a plan still warns: %q", o.Warnings)
	}
}

func TestARebuildWhoseDisksAreAllNewIsGivenUpLikewise(t *testing.T) {
	f := flat(t, pinnedClone, 900)
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/config", Skip: 1, Message: "busy"})
	fails(t, f.Apply(rebuild(justA, keepData)...), "Old volume was not erased")
	says(t, f.Apply("a").OK(), "Rebuild is not finished")
	f.Sim.SetRunning(300, false)
	f.Sim.Set(300, map[string]string{"scsi0": "local-zfs:vm-300-disk-0,discard=on"})
	says(t, f.Apply("a").OK(), "Rebuild is given up")
}

const linkedClone = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  clone {
    vm_id = var.value
    full  = false
  }
}`

// killedAt kills a rebuild of a once Proxmox has taken a request with this ending.
func killedAt(t *testing.T, f *testkit.Fleet, ending string) {
	t.Helper()
	run := make(chan *testkit.Process, 1)
	f.Sim.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, ending) {
			(<-run).Kill()
		}
	}})
	first := f.StartApply(rebuild(justA)...)
	run <- first
	if o := first.Wait(); o.Code != -1 {
		t.Fatalf("the run was not killed: %v", o)
	}
	f.Sim.SetHooks(pvesim.Hooks{})
	f.Sim.WaitIdle()
}

func TestARebuildThatHasOnlyItsDonorCanBeGivenUp(t *testing.T) {
	f := flat(t, linkedClone, 900)
	was := f.Disks("a")
	killedAt(t, f, "/clone")
	says(t, f.Apply("a").OK(), "A helper VM stays behind", "VMID 101")
	renewed(t, f, "a", was)
	powered(t, f, "a")
}

func TestADonorsDiskThatIsOnItsWay(t *testing.T) {
	t.Run("leaves a drive that the rerun keeps", func(t *testing.T) {
		f := flat(t, linkedClone, 900)
		was := f.Disks("a")
		killedAt(t, f, "/move_disk")
		f.Apply(rebuild(justA, "--keep-disks=scsi0")...).OK()
		if now := f.Disks("a"); now["scsi0"] != was["scsi0"] || now["scsi2"] == was["scsi2"] {
			t.Errorf("a had the data %v, and has %v", was, now)
		}
	})
	t.Run("is not put into a guest that runs", func(t *testing.T) {
		f := flat(t, linkedClone, 900)
		was := f.Disks("a")
		killedAt(t, f, "/move_disk")
		f.Sim.Set(100, map[string]string{"ide2": "local-zfs:cloudinit"}) // Like a backup, it is no reassigned volume.
		f.Sim.SetRunning(100, true)
		f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
			if g, _ := f.Sim.Guest(r.VMID); g.Running && r.Params["scsi0"] != "" {
				t.Errorf("VMID %d runs, and gets scsi0=%s", r.VMID, r.Params["scsi0"])
			}
		}})
		f.Apply(rebuild(justA)...).OK()
		renewed(t, f, "a", was, "scsi0", "scsi2")
		settled(t, f)
	})
}

func TestHADoesNotStartAHalfRebuiltGuest(t *testing.T) {
	f := flat(t, strings.Replace(pinnedClone, "var.value", "900", 1)+`
resource "proxmox_haresource" "a" {
  count       = var.value
  resource_id = "vm:300"
  state       = "started"
}`, 0)
	f.Vars["value"] = 1
	f.Apply("--all").OK()
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/config", Skip: 1})
	fails(t, f.Apply(rebuild(justA)...), "VM is half rebuilt")
	f.Sim.Reset()
	says(t, f.Apply("--all"), "VM is half rebuilt")
	f.NoWrites()
}

// The starter leaves a VM on the node where it finds it, and else takes the server's default.
func TestTheNewGuestIsMadeWhereItsKeptDisksWait(t *testing.T) {
	f := starter(t, "a")
	was := f.Disks("a")
	f.Sim.Move(f.Guest("a").VMID, "pve2")
	f.VMs["a"]["vm_id"] = 200
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", Skip: 1, Times: pvesim.Always, Status: 400})
	fails(t, f.Apply(replaceA...), "The kept disks of a are safe")
	f.Sim.ClearFaults()
	f.Apply(replaceA...).OK()
	renewed(t, f, "a", was, "scsi0", "scsi1")
	if node := f.Guest("a").Node; node != "pve2" {
		t.Errorf("a is on %s", node)
	}
	settled(t, f)
}
