package crash_test

import (
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// detachDeferred detaches a's data disk, and leaves a restart owed that Proxmox will refuse.
func detachDeferred(t *testing.T) (*testkit.Fleet, pvesim.Volume) {
	t.Helper()
	f := newFleet(t)
	old := withADataDisk(f, "scsi2")
	smallNode(f)
	f.VMs["a"]["memory_mb"], f.VMs["a"]["extra_disks"] = tooMuch, values{}
	f.Apply("a", "--allow=a:detach", "--restart=defer").OK()
	return f, old
}

func lend(f *testkit.Fleet, volume pvesim.Volume) {
	f.Sim.AddVM(200, "borrower")
	f.Sim.Edit(200, func(g *pvesim.Guest) { g.Config["scsi1"] = volume.ID })
}

func hasNone(t *testing.T, f *testkit.Fleet, key string) {
	t.Helper()
	if g := f.Guest("a"); !g.Running || g.Config[key] != "" {
		t.Errorf("want a to run with no %s, got %+v", key, g)
	}
}

func TestAVolumeThatAnotherGuestHasTakenIsNotAttachedAgain(t *testing.T) {
	f, old := detachDeferred(t)
	lend(f, old)
	failsAlone(t, f.Apply("a"), "a", reverted, old.ID+" is attached to VMID 200")
	hasNone(t, f, "scsi2")

	delete(f.VMs["a"], "memory_mb")
	f.VMs["a"]["extra_disks"] = dataDisk("scsi2", 2)
	f.Apply("a").Refused("attached to VMID 200", "a:recreate")
}

func TestARevertDoesNotTakeAnotherVolumeOfTheSameName(t *testing.T) {
	onlyWhole(t)
	t.Run("made by a run", func(t *testing.T) {
		f, old := detachDeferred(t)
		f.Sim.Set(old.VMID, map[string]string{"unused0": ""})
		f.VMs["a"]["extra_disks"] = dataDisk("scsi3", 2)
		f.Apply("a", "--restart=defer").OK()
		other := diskAt(f, "scsi3")
		failsAlone(t, f.Apply("a"), "a", reverted, other.ID+" is erased")
		holds(t, f, "scsi3", other)
		hasNone(t, f, "scsi2")
	})
	t.Run("made by hand", func(t *testing.T) {
		f, old := detachDeferred(t)
		f.Sim.Set(old.VMID, map[string]string{"unused0": ""})
		f.Sim.Set(old.VMID, map[string]string{"scsi5": "local-zfs:7"})
		f.Sim.Set(old.VMID, map[string]string{"scsi5": ""})
		failsAlone(t, f.Apply("a"), "a", reverted, old.ID+" has another size")
		hasNone(t, f, "scsi2")
	})
}

const handedOn = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  vm_id     = 100
  memory { dedicated = var.value ? 65536 : 1024 }
  dynamic "disk" {
    for_each = var.value ? ["scsi0"] : ["scsi0", "scsi1"]
    content {
      interface    = disk.value
      datastore_id = "local-zfs"
      size         = 2
    }
  }
}
resource "proxmox_virtual_environment_vm" "b" {
  name       = "b"
  node_name  = "pve1"
  depends_on = [proxmox_virtual_environment_vm.a]
  dynamic "disk" {
    for_each = var.value ? [1] : []
    content {
      interface         = "scsi1"
      datastore_id      = "local-zfs"
      path_in_datastore = "vm-100-disk-1"
      size              = 2
    }
  }
}`

func TestARevertLeavesAVolumeThatTheRunHandsOn(t *testing.T) {
	onlyWhole(t)
	f := flatFleet(t, handedOn, false)
	smallNode(f)
	f.Vars["value"] = true
	f.Apply("--all", "--allow=proxmox_virtual_environment_vm.a:detach").Refused(reverted, "is to be attached to")
	hasNone(t, f, "scsi1")
}

const lateDisks = `
resource "terraform_data" "disks" { input = var.value }
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  dynamic "disk" {
    for_each = range(length(var.value))
    content {
      interface    = "scsi${disk.key}"
      datastore_id = "local-zfs"
      size         = disk.key == 0 ? 2 : terraform_data.disks.output[disk.key]
    }
  }
}`

func TestADiskWhoseSizeIsKnownLateDoesNotComeBackBlank(t *testing.T) {
	onlyWhole(t)
	f := flatFleet(t, lateDisks, []int{2, 3})
	f.Vars["value"] = []int{2}
	f.Apply("--all", "--allow=proxmox_virtual_environment_vm.a:detach").OK()
	f.Vars["value"] = []int{2, 3}
	f.Apply("--all").Refused("Disk would come back blank")
}
