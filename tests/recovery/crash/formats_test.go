package crash_test

import (
	"fmt"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// onStore fails the test unless a guest runs, and these of its drives are on a store.
func onStore(t *testing.T, f *testkit.Fleet, name, store string, drives ...string) {
	t.Helper()
	g := f.Guest(name)
	for _, drive := range drives {
		if !g.Running || !strings.HasPrefix(g.Volume(drive), store+":") {
			t.Errorf("%s: running %v, with %s at %s; want it on %s", name, g.Running, g.Volume(drive), drive, store)
		}
	}
}

func TestAVMLeavesAFileStore(t *testing.T) {
	f := newFleet(t)
	f.AddVM("a", values{"datastore_id": "nfs"})
	f.AddVM("half", values{"datastore_id": "nfs"})
	f.Apply("--all").OK()

	// On its own, the provider shuts the VM down, deletes its cloud-init drive, and fails.
	f.VMs["half"]["datastore_id"] = "ceph"
	says(t, f.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve"), "qcow2")
	f.VMs["a"]["datastore_id"] = "local-zfs"
	f.Apply("--all").OK()
	onStore(t, f, "a", "local-zfs", "scsi0", "scsi1", "ide0")
	onStore(t, f, "half", "ceph", "scsi0", "scsi1", "ide0")
	sound(t, f)
	f.TofuPlansNoChange()
}

// everyDrive has a VM with each kind of drive for each element of var.value.
const everyDrive = `
resource "proxmox_virtual_environment_vm" "a" {
  for_each  = var.value
  name      = each.key
  node_name = "pve1"
  bios      = "ovmf"
  vm_id     = try(each.value.vm_id, null)
  disk {
    interface    = "scsi0"
    size         = 1
    datastore_id = each.value.store
    file_format  = try(each.value.format, null)
  }
  efi_disk {
    datastore_id = each.value.store
    file_format  = try(each.value.format, null)
  }
  tpm_state { datastore_id = each.value.store }
  initialization {
    interface    = try(each.value.interface, "ide2")
    datastore_id = each.value.store
    file_format  = try(each.value.format, null)
  }
}`

func TestEveryDriveFollowsItsStore(t *testing.T) {
	qcow2 := values{"store": "nfs", "format": "qcow2"}
	moves := map[string][2]values{
		"unset":     {qcow2, {"store": "local-lvm"}},
		"back":      {{"store": "local-zfs"}, {"store": "nfs"}},
		"interface": {qcow2, {"store": "local-zfs", "interface": "ide0"}},
		"replaced":  {qcow2, {"store": "local-zfs", "vm_id": 500}},
		"converted": {{"store": "local-zfs"}, qcow2},
	}
	all := values{}
	for name, move := range moves {
		all[name] = move[0]
	}
	f := flatFleet(t, everyDrive, all)
	disk, _ := f.Sim.Disk(f.Guest("converted").VMID, "scsi0")
	for name, move := range moves {
		all[name] = move[1]
	}
	f.Apply("--all", "--max-down=9", `--allow=`+vmA+`["replaced"]:replace`).OK()
	for name, move := range moves {
		cloudInit, ok := move[1]["interface"].(string)
		if !ok {
			cloudInit = "ide2"
		}
		onStore(t, f, name, fmt.Sprint(move[1]["store"]), "scsi0", "efidisk0", "tpmstate0", cloudInit)
	}
	if now, _ := f.Sim.Disk(f.Guest("converted").VMID, "scsi0"); now.Data != disk.Data {
		t.Errorf("the disk was %+v, and is %+v", disk, now)
	}
	f.TofuPlansNoChange()

	// The provider can't read that a drive on ZFS is raw, so here tofu alone finds the same change for ever.
	all["converted"] = values{"store": "local-zfs", "format": "raw"}
	f.Apply("--all").OK()
	f.Plan("--all").Unchanged()
}

const cloneToZFS = testkit.OneServer + `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  clone { vm_id = 900 }
  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
    size         = 4
  }
  initialization { datastore_id = "local-zfs" }
}`

func TestAHalfMadeCloneLeavesItsTemplatesFileStore(t *testing.T) {
	f := ownFleet(t, cloneToZFS, pvesim.Options{})
	f.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
		"name": "golden", "template": "1", "scsi0": "nfs:4,format=qcow2", "ide2": "nfs:cloudinit",
	}})
	killAfter(t, f, 1, "/clone", "--all")
	f.Apply("--all").OK()
	onStore(t, f, "a", "local-zfs", "scsi0", "ide2")
	f.TofuPlansNoChange()
}

const clonesToQcow2 = testkit.OneServer + `
variable "value" {}
resource "proxmox_virtual_environment_vm" "a" {
  for_each  = toset(var.value)
  name      = each.key
  node_name = "pve1"
  clone { vm_id = 900 }
  disk {
    interface    = "scsi0"
    datastore_id = "nfs"
    file_format  = "qcow2"
    size         = 5
  }
}`

func TestACloneGetsTheFormatThatItAsksFor(t *testing.T) {
	f := ownFleet(t, clonesToQcow2, pvesim.Options{})
	f.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
		"name": "golden", "template": "1", "scsi0": "local-zfs:4",
	}})
	f.Vars["value"] = []string{"killed"}
	killAfter(t, f, 1, "/move_disk", "--all")
	f.Vars["value"] = []string{"killed", "whole"}
	f.Apply("--all").OK()
	for _, name := range []string{"killed", "whole"} {
		if g := f.Guest(name); !strings.HasSuffix(g.Volume("scsi0"), ".qcow2") || g.Config["unused0"] != "" {
			t.Errorf("%s has %v", name, g.Config)
		}
	}
	f.TofuPlansNoChange()

	f.Vars["value"] = []string{"killed", "whole", "raw"}
	f.Sim.Inject(pvesim.Fault{Path: "/move_disk", Skip: 1, Status: 500, Message: "no space"})
	says(t, f.Apply("--all").OK(), "Disk keeps its source's format", "no space")
	onStore(t, f, "raw", "nfs", "scsi0")
}
