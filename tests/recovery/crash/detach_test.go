package crash_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func dataDisk(iface string, size int) values {
	return values{"x": values{"interface": iface, "size_gb": size}}
}

// withADataDisk makes the VM a with a disk of 2 GB, and returns that.
func withADataDisk(f *testkit.Fleet, iface string) pvesim.Volume {
	f.AddVM("a", values{"extra_disks": dataDisk(iface, 2)})
	f.Apply("a").OK()
	return diskAt(f, iface)
}

func diskAt(f *testkit.Fleet, key string) pvesim.Volume {
	disk, _ := f.Sim.Disk(f.Guest("a").VMID, key)
	return disk
}

func holds(t *testing.T, f *testkit.Fleet, key string, want pvesim.Volume) {
	t.Helper()
	if got := diskAt(f, key); got.Data != want.Data {
		t.Fatalf("%s is %+v, want %+v in %v", key, got, want, f.Guest("a").Config)
	}
}

func TestKillAnywhereInAnUndoneDetach(t *testing.T) {
	t.Parallel()
	var detached sync.Map // by fleet
	isBack := func(t *testing.T, f *testkit.Fleet) {
		old, _ := detached.Load(f)
		holds(t, f, "scsi2", old.(pvesim.Volume))
		if g := f.Guest("a"); g.Config["unused0"] != "" || g.Unplugged["scsi2"] {
			t.Errorf("a has %v, and has unplugged %v", g.Config, g.Unplugged)
		}
	}
	undo := func(held bool) func(*testing.T, *testkit.Fleet) []string {
		return func(_ *testing.T, f *testkit.Fleet) []string {
			detached.Store(f, withADataDisk(f, "scsi2"))
			f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { g.KeepsDevices = held })
			f.VMs["a"]["extra_disks"] = values{}
			f.Apply("a", "--allow=a:detach")
			f.VMs["a"]["extra_disks"] = dataDisk("scsi2", 2)
			return []string{"apply", "a"}
		}
	}
	sweep(t, []story{
		{name: "unused", prepare: undo(false), check: isBack},
		{name: "pending", prepare: undo(true), check: isBack},
	}, "file", "postgres")
}

func TestAnInterfaceThatIsChangedBackGetsItsVolumeBack(t *testing.T) {
	f := newFleet(t)
	old := withADataDisk(f, "scsi2")
	f.VMs["a"]["extra_disks"] = dataDisk("scsi3", 2)
	f.Apply("a", "--allow=a:detach").OK()
	blank := diskAt(f, "scsi3")

	f.VMs["a"]["extra_disks"] = dataDisk("scsi2", 3)
	f.Apply("a", "--allow=a:detach").Refused(old.ID, "configure it as it is (2G, on local-zfs, raw)", "a:recreate")
	f.VMs["a"]["extra_disks"] = dataDisk("scsi2", 2)
	planned := f.Plan("a", "--allow=a:detach").OK()
	says(t, planned, "scsi2 gets its old volume back: "+old.ID)

	// An approval is for that volume, and not for a blank one.
	vmid := f.Guest("a").VMID
	f.Sim.Edit(vmid, func(g *pvesim.Guest) { delete(g.Config, "unused0") })
	f.Apply("a", "--allow=a:detach", "--approve="+planned.Digest).Refused("not the approved plan")
	f.Sim.Edit(vmid, func(g *pvesim.Guest) { g.Config["unused0"] = old.ID })
	f.Sim.Reset()
	f.Apply("a", "--allow=a:detach", "--approve="+planned.Digest).OK()
	holds(t, f, "scsi2", old)
	powered(t, f, "a")

	// The volume that was at scsi3 is known to be another disk.
	f.VMs["a"]["extra_disks"].(values)["y"] = values{"interface": "scsi4", "size_gb": 2}
	says(t, f.Apply("a").OK(), "new and blank: scsi4; left unused: "+blank.ID)
	sound(t, f)
}

func TestAVolumeOfUnknownOriginIsNeitherAttachedNorPassedOver(t *testing.T) {
	f := newFleet(t)
	old := withADataDisk(f, "scsi2")
	vmid := f.Guest("a").VMID
	f.VMs["a"]["extra_disks"] = values{}
	f.Apply("a", "--allow=a:detach").OK()

	// Its name goes to another disk, which is then detached as well.
	f.Sim.Set(vmid, map[string]string{"unused0": ""})
	f.Sim.Set(vmid, map[string]string{"scsi5": "local-zfs:2"})
	f.VMs["a"]["tags"] = []string{"seen"}
	f.Apply("a").OK()
	f.Sim.Set(vmid, map[string]string{"scsi5": ""})
	other := diskAt(f, "unused0")
	if other.ID != old.ID || other.Data == old.Data {
		t.Fatalf("want another volume under the name of %+v, got %+v", old, other)
	}

	f.Sim.Reset()
	f.VMs["a"]["extra_disks"] = dataDisk("scsi2", 2)
	o := f.Apply("a").Refused("Disk would come back blank", "a:recreate")
	f.NoWrites()
	_, line, _ := strings.Cut(o.Msg, fmt.Sprintf("`qm set %d --scsi2 ", vmid))
	line, _, _ = strings.Cut(line, "`")
	f.Sim.Set(vmid, map[string]string{"scsi2": line})
	f.Apply("a").OK()
	holds(t, f, "scsi2", other)
	powered(t, f, "a")
	sound(t, f)
}

func TestTheSourceOfADiskThatWasMovedAndDetachedByHandIsNotAttached(t *testing.T) {
	onlyWhole(t)
	f := newFleet(t)
	stale := withADataDisk(f, "scsi2")
	f.Sim.Set(stale.VMID, map[string]string{"scsi2": ""})
	f.Sim.Set(stale.VMID, map[string]string{"scsi2": "local-lvm:2"})
	moved := diskAt(f, "scsi2")
	f.Sim.Set(stale.VMID, map[string]string{"scsi2": ""})
	f.Sim.Reset()
	f.Apply("a").Refused("Disk would come back blank", stale.ID, moved.ID)
	f.NoWrites()
}

func TestABlankDiskBesideAnUnusedOne(t *testing.T) {
	f := newFleet(t)
	withADataDisk(f, "scsi2")
	vmid := f.Guest("a").VMID
	f.Sim.Set(vmid, map[string]string{"scsi5": "local-zfs:7"})
	f.Sim.Set(vmid, map[string]string{"scsi5": ""})
	unused, disks := diskAt(f, "unused0"), f.VMs["a"]["extra_disks"].(values)

	disks["y"] = values{"interface": "scsi3", "size_gb": 3}
	says(t, f.Apply("a").OK(), "new and blank: scsi3; left unused: "+unused.ID)
	disks["z"] = values{"interface": "scsi4", "size_gb": 7}
	f.Apply("a").Refused("a:recreate")
	says(t, f.Apply("a", "--allow=a:recreate").OK(), "new and blank: scsi4")
	holds(t, f, "unused0", unused)
}

func TestAVolumeThatGoesAfterThePlanIsNotReplacedByABlankOne(t *testing.T) {
	f := newFleet(t)
	withADataDisk(f, "scsi2")
	vmid := f.Guest("a").VMID
	f.Sim.Set(vmid, map[string]string{"scsi2": ""})
	f.Sim.Reset()
	f.Apply("a", "--state=rebuilt", "--allow=a:rebuild").Refused("VM can't be rebuilt", "back at scsi2")
	f.Sim.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/pending") {
			f.Sim.Edit(vmid, func(g *pvesim.Guest) { delete(g.Config, "unused0") })
		}
	}})
	failsAlone(t, f.Apply("a"), "a", "Disks have changed since the plan")
	f.NoWrites()
}

func TestADiskThatIsPutBackWhileItsRemovalIsPending(t *testing.T) {
	for iface, power := range map[string][]string{"scsi2": {"shutdown", "start"}, "sata1": nil} {
		t.Run(iface, func(t *testing.T) {
			f := newFleet(t)
			old := withADataDisk(f, iface)
			f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { g.KeepsDevices = true })
			f.VMs["a"]["extra_disks"] = values{}
			says(t, f.Apply("a", "--allow=a:detach"), iface+" (pending)")
			f.Apply("a", "--restart=defer").OK() // now the state has lost the disk as well

			f.Sim.Reset()
			f.VMs["a"]["extra_disks"] = dataDisk(iface, 3)
			f.Apply("a", "--allow=a:recreate").Refused("Disk's removal is pending", "as it is (2G")
			f.NoWrites()
			f.VMs["a"]["extra_disks"] = dataDisk(iface, 2)
			f.Apply("a").OK()
			holds(t, f, iface, old)
			powered(t, f, "a", power...)
			sound(t, f)
		})
	}
}

const systemDrives = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  bios      = "ovmf"
  efi_disk {
    datastore_id      = "local-zfs"
    type              = "4m"
    pre_enrolled_keys = try(var.value.keys, false)
  }
  dynamic "tpm_state" {
    for_each = try(var.value.tpm, ["v2.0"])
    content {
      datastore_id = "local-zfs"
      version      = tpm_state.value
    }
  }
}`

func TestATPMAndAnEFIDiskComeBack(t *testing.T) {
	f := flatFleet(t, systemDrives, values{})
	tpm, efi := diskAt(f, "tpmstate0"), diskAt(f, "efidisk0")
	detach := []string{"--all", "--allow=proxmox_virtual_environment_vm.a:detach"}
	f.Vars["value"] = values{"keys": true, "tpm": []string{}}
	f.Apply(detach...).OK()

	f.Vars["value"] = values{"keys": true, "tpm": []string{"v1.2"}}
	f.Apply("--all").Refused(tpm.ID, "version=v2.0")
	f.Vars["value"] = values{}
	says(t, f.Apply(detach...).OK(), "its earlier volume takes its place")
	holds(t, f, "tpmstate0", tpm)
	holds(t, f, "efidisk0", efi)
	f.Plan("--all").Unchanged()
	f.TofuPlansNoChange()
}

const mounted = `
resource "proxmox_virtual_environment_container" "a" {
  node_name = "pve1"
  initialization { hostname = "a" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
  disk { datastore_id = "local-zfs" }
  network_interface { name = "eth0" }
  mount_point {
    volume = "local-zfs"
    size   = "2G"
    path   = "/data"
  }
  mount_point {
    volume = "local-zfs"
    size   = "3G"
    path   = "/logs"
  }
}`

func TestAContainerThatLostAMountByHandIsToldHowToKeepIt(t *testing.T) {
	f := ownFleet(t, testkit.OneServer+mounted, pvesim.Options{})
	f.Sim.AddFile("local:vztmpl/debian.tar.zst")
	f.Apply("--all").OK()
	f.Sim.Reset()
	old := diskAt(f, "mp1")
	f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) {
		delete(g.Config, "mp1")
		g.Config["unused0"] = old.ID
	})
	says(t, f.Apply("--all").Refused(":replace"), "mp1 was detached in Proxmox; to keep its data, attach "+old.ID)
	f.NoWrites()
}

const fromAnImage = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  disk {
    interface    = "scsi0"
    datastore_id = "nfs"
    file_format  = "qcow2"
    import_from  = "local:import/debian.qcow2"
    size         = 10
  }
}`

func TestADiskThatWasDetachedByHandIsNotImportedAgain(t *testing.T) {
	f := ownFleet(t, testkit.OneServer+fromAnImage, pvesim.Options{})
	f.Sim.AddFile("local:import/debian.qcow2")
	f.Apply("--all").OK()
	old, vmid := diskAt(f, "scsi0"), f.Guest("a").VMID
	f.Sim.SetRunning(vmid, false)
	f.Sim.Set(vmid, map[string]string{"scsi0": ""})
	says(t, f.Apply("--all").OK(), "scsi0 gets its old volume back")
	holds(t, f, "scsi0", old)
	f.Plan("--all").Unchanged()
	f.TofuPlansNoChange()
}
