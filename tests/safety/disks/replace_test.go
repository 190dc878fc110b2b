package disks_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

var replaceA = []string{"a", "--allow=a:replace", keepData}

// guardData fails the test if a guest is ever destroyed while it owns the volume with this data.
func guardData(t *testing.T, f *testkit.Fleet, data int) pvesim.Hooks {
	return pvesim.Hooks{Before: func(r pvesim.Request) {
		for _, v := range f.Sim.Volumes() {
			destroys := r.Method == http.MethodDelete && strings.HasSuffix(r.Path, fmt.Sprint("/qemu/", v.VMID))
			if v.Data == data && destroys {
				t.Errorf("VMID %d is destroyed while it owns %s", v.VMID, v.ID)
			}
		}
	}}
}

func TestAReplaceCarriesAKeptDiskOver(t *testing.T) {
	f := starter(t, "a")
	was, old := f.Disks("a"), f.Guest("a")
	entry := f.VMs["a"]
	entry["vm_id"] = 200
	resize := func(size int) { entry["extra_disks"] = values{"data": values{"interface": "scsi2", "size_gb": size}} }

	f.Apply("a", "--allow=a:replace", "--keep-disks=scsi3").Refused("No such disk to keep")
	f.Apply("a", keepData).Refused("its disks lost but for " + old.Volume("scsi2"))
	resize(40)
	f.Apply(replaceA...).Refused("Disk would be shrunk")
	entry["extra_disks"] = values{}
	f.Apply(replaceA...).Refused("the new VM's configuration has no such disk")
	resize(60)
	entry["node_name"] = "pve2"
	f.Apply(replaceA...).Refused("only within one node")
	delete(entry, "node_name")
	f.Sim.TakeSnapshot(old.VMID, "monday")
	f.Apply(replaceA...).Refused("while it has the snapshot monday")
	f.Sim.DeleteSnapshot(old.VMID, "monday")
	f.NoWrites()

	f.Sim.SetHooks(guardData(t, f, was["scsi2"]))
	o := f.Apply(replaceA...).OK()
	if says(t, o, "keeps "+old.Volume("scsi2")); strings.Contains(o.Stdout+o.Stderr, "erases "+old.Volume("scsi2")) {
		t.Errorf("the plan erases what it keeps: %v", o)
	}
	renewed(t, f, "a", was, "scsi0", "scsi1")
	powered(t, f, "a", "shutdown", "start")
	if g := f.Guest("a"); g.VMID != 200 || !strings.Contains(g.Config["scsi2"], "size=60G") {
		t.Errorf("got %+v", g)
	}
	settled(t, f)
	f.TofuPlansNoChange()
}

const pinnedClone = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  vm_id     = 300
  clone { vm_id = var.value }
}`

func TestAKeptDiskOutlivesItsVMID(t *testing.T) {
	f := flat(t, pinnedClone, 900)
	was := f.Disks("a")
	f.Vars["value"] = 901
	f.Sim.SetHooks(guardData(t, f, was["scsi2"]))
	f.Apply(replaceA...).OK()
	renewed(t, f, "a", was, "scsi0")
	settled(t, f)
	f.TofuPlansNoChange()
}

// Proxmox renames the volume, writes the source and then writes the target. A node may die after either of the first.
func TestAVolumeIsFoundInTheGapOfAReassign(t *testing.T) {
	for skip, way := range []string{"to the holder", "to the new guest"} {
		for _, sourceWritten := range []bool{false, true} {
			t.Run(fmt.Sprint(way, "/source written ", sourceWritten), func(t *testing.T) {
				f := flat(t, pinnedClone, 900)
				was := f.Disks("a")
				f.Vars["value"] = 901
				f.Sim.Inject(pvesim.Fault{Path: "/move_disk", Skip: skip, When: pvesim.KillTask})
				hooks := guardData(t, f, was["scsi2"])
				var seen atomic.Int64
				run := make(chan *testkit.Process, 1)
				hooks.After = func(r pvesim.Request) {
					if strings.HasSuffix(r.Path, "/move_disk") && int(seen.Add(1)) == skip+1 {
						dieInReassign(f, r, sourceWritten)
						(<-run).Kill()
					}
				}
				f.Sim.SetHooks(hooks)
				first := f.StartApply(replaceA...)
				run <- first
				if o := first.Wait(); o.Code != -1 {
					t.Fatalf("the run was not killed: %v", o)
				}
				f.Apply(replaceA...).OK()
				renewed(t, f, "a", was, "scsi0")
				settled(t, f)
			})
		}
	}
}

func dieInReassign(f *testkit.Fleet, r pvesim.Request, sourceWritten bool) {
	var to int
	_, _ = fmt.Sscan(r.Params["target-vmid"], &to)
	source, _ := f.Sim.Guest(r.VMID)
	f.Sim.Reassign(r.VMID, "scsi2", to, "unused9")
	f.Sim.Edit(to, func(g *pvesim.Guest) { delete(g.Config, "unused9") })
	if !sourceWritten {
		f.Sim.Edit(r.VMID, func(g *pvesim.Guest) { g.Config["scsi2"] = source.Config["scsi2"] })
	}
}

func TestAGuestThatCannotGiveItsDiskAwayStays(t *testing.T) {
	f := starter(t, "a")
	was := f.Disks("a")
	f.VMs["a"]["vm_id"] = 200
	f.Sim.Inject(pvesim.Fault{Path: "/move_disk", Skip: 1, Message: "Storage does not support moving of this disk"})
	fails(t, f.Apply("a", "--allow=a:replace", "--keep-disks=scsi0,scsi2"), "does not support moving")
	renewed(t, f, "a", was)
	powered(t, f, "a", "shutdown", "start")
	delete(f.VMs["a"], "vm_id")
	f.Apply("a").OK()
	settled(t, f)
}

func TestKeptDisksGoToWhicheverGuestHasTheAddress(t *testing.T) {
	t.Run("the new one, though the rerun names none", func(t *testing.T) {
		f := starter(t, "a")
		was := f.Disks("a")
		f.VMs["a"]["vm_id"] = 200
		f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", Skip: 1, Times: pvesim.Always, Status: 400})
		fails(t, f.Apply(replaceA...), "The kept disks of a are safe")
		f.Sim.ClearFaults()
		f.AddVM("b") // It may get the old guest's VMID.
		says(t, f.Apply("b").OK(), "Replace is not finished")
		f.Apply("a").OK()
		renewed(t, f, "a", was, "scsi0", "scsi1")
		settled(t, f)
	})
	t.Run("the old one, if the edit is taken back", func(t *testing.T) {
		f := starter(t, "a")
		was, old := f.Disks("a"), f.Guest("a")
		f.VMs["a"]["vm_id"] = 200
		f.Sim.Inject(pvesim.Fault{Method: "DELETE", Times: pvesim.Always, Status: 400})
		o := f.Apply("a", "--allow=a:replace", "--keep-disks=scsi0,scsi2")
		if fails(t, o, "do not start it"); strings.Contains(o.Stdout, "or start it in Proxmox") {
			t.Errorf("it is to be started without its disks: %v", o)
		}
		f.Sim.ClearFaults()
		delete(f.VMs["a"], "vm_id")
		f.Apply("a", "--state=absent", "--allow=a:destroy").Refused("is not finished")
		f.Apply("a").OK()
		renewed(t, f, "a", was)
		if g := f.Guest("a"); !g.Running || g.Config["boot"] != old.Config["boot"] || g.VMID != old.VMID {
			t.Errorf("got %+v", g)
		}
		settled(t, f)
		f.TofuPlansNoChange()
	})
}

func TestAProtectedSuccessorGetsTheKeptDisk(t *testing.T) {
	f := flat(t, strings.Replace(pinnedClone, "clone {", "protection = true\nclone {", 1), 900)
	was := f.Disks("a")
	f.Sim.Set(300, map[string]string{"protection": "0"}) // as the refusal of its replace advises
	f.Vars["value"] = 901
	f.Apply(replaceA...).OK()
	renewed(t, f, "a", was, "scsi0")
	settled(t, f)
}

func TestAnOwnVolumeThatItsBlockNamesIsNotCarried(t *testing.T) {
	f := flat(t, `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  vm_id     = var.value
  disk {
    interface         = "scsi2"
    datastore_id      = "local-zfs"
    size              = 8
    path_in_datastore = var.value == 300 ? null : "vm-300-disk-0"
  }
}`, 300)
	f.Vars["value"] = 301
	f.Apply(replaceA...).Refused("a kept one gets another name")
	f.NoWrites()
}
