package disks_test

import (
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

func TestARebuildKeepsTheGuestAndTheNamedDisk(t *testing.T) {
	f := starter(t, "a")
	was, old := f.Disks("a"), f.Guest("a")
	f.VMs["a"]["cores"], f.VMs["a"]["os_disk_gb"] = 4, 10 // No update could shrink it.

	f.Apply("a", "--state=rebuilt", keepData).Refused("Rebuild needs consent", "a:rebuild", old.Volume("scsi0"))
	plan := f.Plan(rebuild(justA, keepData)...)
	says(t, plan, "erases "+old.Volume("scsi0")+" (scsi0", "erases "+old.Volume("scsi1")+" (scsi1",
		"keeps "+old.Volume("scsi2")+" (scsi2, 50G)", "scsi0 new (10G, blank)")
	f.Apply(rebuild(justA, "--approve="+plan.Digest)...).Refused("not the approved plan")
	f.NoWrites()

	if c := f.Apply(rebuild(justA, keepData, "--approve="+plan.Digest)...).OK().Change("a"); c.Action != "rebuild" {
		t.Errorf("got %+v", c)
	}
	renewed(t, f, "a", was, "scsi0", "scsi1")
	powered(t, f, "a", "shutdown", "start")
	g := f.Guest("a")
	for _, key := range []string{"net0", "smbios1", "boot", "scsi2"} {
		if g.Config[key] != old.Config[key] || g.VMID != old.VMID {
			t.Errorf("VMID %d has %s=%s, and VMID %d had %s", g.VMID, key, g.Config[key], old.VMID, old.Config[key])
		}
	}
	if g.Config["cores"] != "4" || !strings.Contains(g.Config["scsi0"], "size=10G") {
		t.Errorf("it runs with %v", g.Config)
	}
	settled(t, f)
	f.TofuPlansNoChange()

	was = f.Disks("a")
	f.Apply(rebuild(justA, keepData)...).OK()
	renewed(t, f, "a", was, "scsi0", "scsi1")
}

func TestWhatARebuildRefuses(t *testing.T) {
	f := starter(t, "a")
	vmid := f.Guest("a").VMID
	refused := func(want string, args ...string) {
		t.Helper()
		f.Apply(rebuild(justA, args...)...).Refused(want)
	}
	refused("vms_keep_disks names scsi3, but the disks of VM \"a\" are: scsi0, scsi1, scsi2", "--keep-disks=scsi3")
	refused(`"data" is not the interface of a disk`, "--keep-disks=data")
	refused("no disk that is not kept", "--keep-disks=scsi0,scsi1,scsi2")
	refused("Restart can't be deferred", keepData, "--restart=defer")
	refused("Running VM would go down", keepData, "--restart=refuse")
	refused("VM would switch off the run that changes it", keepData, "--last=a")
	f.Apply("a", "--state=absent", "--allow=a:destroy", keepData).Refused("would be destroyed, with all its disks")

	f.Sim.TakeSnapshot(vmid, "monday")
	refused("while it has the snapshot monday", keepData)
	f.Sim.DeleteSnapshot(vmid, "monday")
	f.Sim.Set(vmid, map[string]string{"protection": "1"})
	refused("VM is protected", keepData)
	f.Sim.Set(vmid, map[string]string{"protection": "0", "scsi5": "local-zfs:3"})
	refused("gives it a new scsi5", keepData)
	f.VMs["a"]["vm_id"] = 200
	refused("the plan replaces it", keepData)
	f.AddVM("b")
	f.Apply(rebuild([]string{"b"})...).Refused("it does not exist")
	f.NoWrites()
}

func TestAContainerIsNotRebuilt(t *testing.T) {
	f := flat(t, `
resource "proxmox_virtual_environment_container" "a" {
  node_name = "pve1"
  vm_id     = var.value
  initialization { hostname = "a" }
  disk { datastore_id = "local-zfs" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
}`, 200)
	f.Apply(rebuild(justA)...).Refused("it is a container")
	f.Vars["value"] = 201
	f.Apply("a", "--allow=a:replace", "--keep-disks=rootfs").Refused("Disk can't be kept")
	f.NoWrites()
}

func TestARebuildTakesTheImageThatIsConfiguredNow(t *testing.T) {
	f := flat(t, `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  bios      = "ovmf"
  efi_disk {
    datastore_id = "local-zfs"
    type         = "4m"
  }
  tpm_state { datastore_id = "local-zfs" }
  disk {
    interface    = "scsi0"
    datastore_id = "nfs"
    file_format  = "qcow2"
    import_from  = var.value
    size         = 12
  }
  lifecycle { ignore_changes = [disk] }
}
resource "proxmox_haresource" "a" {
  resource_id = "vm:${proxmox_virtual_environment_vm.a.vm_id}"
  state       = "started"
}`, "local:import/old.qcow2")
	was := f.Disks("a")
	f.Vars["value"] = "local:import/missing.qcow2"
	f.Apply(rebuild(justA)...).Refused("Image is missing")
	f.Vars["value"] = "local:import/new.qcow2"
	says(t, f.Apply(rebuild(justA, "--keep-disks=tpmstate0")...).OK(), "scsi0 new (12G, from local:import/new.qcow2)")
	renewed(t, f, "a", was, "efidisk0", "scsi0")
	g := f.Guest("a")
	if !strings.Contains(sent(f, "scsi0"), "import-from=local:import/new.qcow2") || !g.Running || !g.HA ||
		!strings.Contains(g.Config["scsi0"], ".qcow2,") || !strings.Contains(g.Config["scsi0"], "size=12G") {
		t.Errorf("got %+v after %q", g, sent(f, "scsi0"))
	}
	settled(t, f)
	f.TofuPlansNoChange()
}

func TestARebuildOfACloneTakesItsTemplatesDisks(t *testing.T) {
	for name, c := range map[string]struct{ node, full, base string }{
		"in place": {"pve1", "true", ""}, "linked": {"pve1", "false", "base-901-"},
		"another node": {"pve2", "true", ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := flat(t, `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "`+c.node+`"
  clone {
    vm_id     = var.value
    node_name = "pve1"
    full      = `+c.full+`
  }
  lifecycle { ignore_changes = [clone] }
}`, 900)
			was := f.Disks("a")
			f.Vars["value"] = 901
			says(t, f.Apply(rebuild(justA, keepData)...).OK(), "scsi0 new (from local-zfs:base-901-disk-0)")
			renewed(t, f, "a", was, "scsi0")
			g := f.Guest("a")
			if line := g.Config["scsi0"]; !strings.Contains(line, c.base) || !strings.Contains(line, "discard=on") {
				t.Errorf("scsi0 is %s", line)
			}
			if !slices.ContainsFunc(f.Sim.Writes(), func(w pvesim.Event) bool {
				return strings.HasSuffix(w.Path, "/901/clone") || strings.Contains(w.Params["scsi0"], "base-901-")
			}) {
				t.Errorf("nothing was taken from the template: %v", f.Sim.Writes())
			}
			powered(t, f, "a", "shutdown", "start")
			settled(t, f)
			f.TofuPlansNoChange()
		})
	}
}

func TestARerunFinishesARollAndErasesNothingTwice(t *testing.T) {
	all := []string{"a", "b", "c"}
	f := starter(t, all...)
	was := map[string]map[string]int{"a": f.Disks("a"), "b": f.Disks("b"), "c": f.Disks("c")}
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/config", Skip: 5, Message: "no space left"})
	o := f.Apply(rebuild(all, keepData)...)
	fails(t, o, "no space left", "VM is half rebuilt")
	var done, half string
	for _, name := range all {
		switch now := f.Disks(name); {
		case now["scsi1"] != was[name]["scsi1"]:
			done, was[name] = name, now
		case now["scsi0"] != was[name]["scsi0"]:
			half, was[name]["scsi0"] = name, now["scsi0"]
		default:
			powered(t, f, name)
		}
	}

	f.Sim.Reset()
	fails(t, f.Apply(half), "VM is half rebuilt", "vms_keep_disks=scsi2")
	f.Apply(rebuild(all)...).Refused("Rerun would erase a kept disk")
	f.Apply(rebuild(all, "--keep-disks=scsi0,scsi2")...).Refused("Disk to keep is new already")
	says(t, f.Apply(done).OK(), "Rebuild is not finished")
	says(t, f.Apply(rebuild([]string{done}, keepData)...).OK(), done+" is not rebuilt again")
	f.NoWrites()

	f.Apply(rebuild(all, keepData)...).OK()
	for _, name := range all {
		switch name {
		case done:
			renewed(t, f, name, was[name])
		case half:
			renewed(t, f, name, was[name], "scsi1")
		default:
			renewed(t, f, name, was[name], "scsi0", "scsi1")
		}
	}
	settled(t, f)
}

func TestAGuestThatGetsNoNewDiskRunsAgainOnItsOldOnes(t *testing.T) {
	f := starter(t, "a")
	was := f.Disks("a")
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/config", When: pvesim.InTask, Message: "no space left"})
	fails(t, f.Apply(rebuild(justA, keepData)...), "no space left", "No volume was erased")
	renewed(t, f, "a", was)
	powered(t, f, "a", "shutdown", "start")
	f.Apply("a").OK() // which gives the rebuild up
	settled(t, f)
}

func TestAGuestThatIsNotReadyIsNotRebuiltAgainByTheRerun(t *testing.T) {
	f := starter(t, "a")
	args := rebuild(justA, keepData, "--ready=agent", "--ready-timeout=1s")
	f.Sim.SetAgent("a", pvesim.Agent{Silent: true})
	fails(t, f.Apply(args...), "not ready")
	was := f.Disks("a")
	fails(t, f.Apply(args...), "not ready")
	f.Sim.SetAgent("a", pvesim.Agent{})
	f.Apply(args...).OK()
	renewed(t, f, "a", was)

	f.Sim.SetHooks(pvesim.Hooks{Power: func(pvesim.Event) { f.Sim.SetAgent("a", pvesim.Agent{Silent: true}) }})
	f.Apply(rebuild(justA, keepData)...).OK() // A blank VM has nothing to answer with, and is back when it runs.
	renewed(t, f, "a", was, "scsi0", "scsi1")
}

func TestANewDiskHasTheSizeAndTheStoreThatAreIgnored(t *testing.T) {
	f := flat(t, `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  disk {
    interface    = "scsi0"
    datastore_id = var.value.store
    size         = var.value.size
  }
  lifecycle { ignore_changes = [disk] }
}`, values{"store": "local-zfs", "size": 30})
	f.Vars["value"] = values{"store": "local-lvm", "size": 10}
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/config", Skip: 1, When: pvesim.After}) // the erase
	f.Apply(rebuild(justA)...).OK()
	if line := f.Guest("a").Config["scsi0"]; !strings.HasPrefix(line, "local-lvm:") || !strings.Contains(line, "=10G") {
		t.Errorf("scsi0 is %s", line)
	}
	settled(t, f)
}
