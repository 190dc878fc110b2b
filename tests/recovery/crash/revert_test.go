package crash_test

import (
	"fmt"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// onlyWhole skips a test that takes too long for CI.
func onlyWhole(t *testing.T) {
	t.Helper()
	if !testkit.Whole() {
		t.Skip("a part of the whole suite alone")
	}
}

// refuseStarts has Proxmox refuse each start of a guest for which bad holds.
func refuseStarts(f *testkit.Fleet, bad func(pvesim.Guest) bool) {
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if g, _ := f.Sim.Guest(r.VMID); strings.HasSuffix(r.Path, "/status/start") && bad(g) {
			f.Sim.Inject(pvesim.Fault{Path: "/status/start", When: pvesim.InTask, Message: "kvm: no way"})
		}
	}})
}

func TestARefusedStartGoesBackAndStopsTheRoll(t *testing.T) {
	f := madeFleet(t, "a", "b")
	smallNode(f)
	was := map[string]pvesim.Guest{}
	for name, entry := range f.VMs {
		was[name] = f.Guest(name)
		entry["memory_mb"], entry["os_disk_gb"], entry["extra_disks"] = tooMuch, 40, oneDataDisk()
	}
	f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) {
		if e.Action == "shutdown" {
			f.Sim.Set(e.VMID, map[string]string{"description": "someone else's"})
		}
	}})
	o := f.Apply("--all").Refused(reverted, "QEMU exited with code 1", "Restart skipped",
		"scsi0, which has grown to 40G", "the added disk scsi2, which stays attached")
	down := takenDown(f)
	if len(down) != 1 {
		t.Fatalf("%q were taken down by %v", down, o)
	}
	runsAsBefore(t, f, was[down[0]], "scsi0", "scsi2", "description")
	if got := f.Guest(down[0]).Config["description"]; got != "someone else's" {
		t.Errorf("its description is %q", got)
	}
	stillPlanned(t, f, "65536")

	f.Sim.SetHooks(pvesim.Hooks{})
	f.VMs["a"]["memory_mb"], f.VMs["b"]["memory_mb"] = 8192, 8192
	f.Apply("--all").OK()
	if g := f.Guest(down[0]); g.Config["unused0"] != "" {
		t.Errorf("the new disk was added twice: %v", g.Config)
	}
}

func TestADeferredRestartGoesBackButForWhatOthersChanged(t *testing.T) {
	f := madeFleet(t, "a")
	smallNode(f)
	was := f.Guest("a")
	f.VMs["a"]["cores"] = 4
	f.Apply("a", "--restart=defer").OK()
	f.VMs["a"]["memory_mb"], f.VMs["a"]["dns_servers"] = tooMuch, []string{"192.0.2.54"}
	f.Apply("a", "--restart=defer").OK()
	f.Sim.Set(was.VMID, map[string]string{"nameserver": "192.0.2.55"})
	f.VMs["a"]["dns_servers"] = []string{"192.0.2.55"}
	failsAlone(t, f.Apply("a"), "a", reverted, "nameserver, which someone else has changed since")
	runsAsBefore(t, f, was, "nameserver")
	if got := f.Guest("a").Booted("nameserver"); got != "192.0.2.55" {
		t.Errorf("its nameserver is %q", got)
	}
	stillPlanned(t, f, "65536")
}

func TestAGuestThatIsNotReadyGoesBackOnlyIfAsked(t *testing.T) {
	f := madeFleet(t, "a")
	was, ready := f.Guest("a"), readyUnlessFourCores(t, f)
	f.VMs["a"]["cores"] = 4
	failsAlone(t, f.Apply(append(ready, "a", "--on-failure=revert")...), "a", reverted, "did not become ready", "503")
	powered(t, f, "a", "shutdown", "start", "shutdown", "start")
	runsAsBefore(t, f, was)
	for _, vm := range stored(t, f) {
		if cores := vm["cpu"].([]any)[0].(map[string]any)["cores"]; cores != 2.0 {
			t.Errorf("the state has %v cores", cores)
		}
	}
	failsAlone(t, f.Apply(append(ready, "a")...), "a", "Guest is not ready")
	if cores := f.Guest("a").Config["cores"]; cores != "4" {
		t.Errorf("it has %s cores", cores)
	}
}

func TestAGuestWhoseAgentFallsSilentGoesBack(t *testing.T) {
	onlyWhole(t)
	for _, last := range []string{"--last=", "--last=a"} {
		t.Run(last, func(t *testing.T) {
			f := restartDue(t, "1s", "a")
			was := f.Guest("a")
			f.Sim.SetHooks(pvesim.Hooks{Power: func(pvesim.Event) {
				f.Sim.SetAgent("a", pvesim.Agent{Silent: f.Guest("a").Config["cores"] != was.Config["cores"]})
			}})
			o := f.Apply("a", "--on-failure=revert", last)
			failsAlone(t, o, "a", reverted, "its guest agent, which answered before")
			runsAsBefore(t, f, was)
		})
	}
}

func TestAGuestUnderHAGoesBack(t *testing.T) {
	f := madeFleet(t, "a")
	smallNode(f)
	f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { g.HA = true })
	was := f.Guest("a")
	f.VMs["a"]["memory_mb"] = tooMuch
	failsAlone(t, f.Apply("a"), "a", reverted, "the HA manager could not start it", "QEMU exited with code 1")
	runsAsBefore(t, f, was)
	if state := f.Guest("a").HASettings["state"]; state != "started" {
		t.Errorf("its HA entry asks for %q", state)
	}
}

// The HA manager tries a start that has failed on another node, before it gives the guest up.
func TestAGuestThatHAMovesBetweenItsStartsGoesBack(t *testing.T) {
	onlyWhole(t)
	f := madeFleet(t, "a")
	smallNode(f)
	f.Sim.SetNode("pve2", pvesim.NodeLayout{MemoryMB: 32768, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { g.HA = true })
	was := f.Guest("a")
	f.VMs["a"]["memory_mb"] = tooMuch
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if g := f.Guest("a"); g.HAError && g.Node == "pve1" {
			f.Sim.Move(g.VMID, "pve2")
		}
	}})
	failsAlone(t, f.Apply("a"), "a", reverted, "its migration to pve2")
	runsAsBefore(t, f, was)
	owesNothing(t, f)
}

func TestAContainerGoesBack(t *testing.T) {
	f := flatFleet(t, `
resource "proxmox_virtual_environment_container" "box" {
  node_name    = "pve1"
  unprivileged = true
  initialization { hostname = "box" }
  memory { dedicated = var.value }
  network_interface { name = "eth0" }
  disk { datastore_id = "local-zfs" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
}`, 512)
	was := f.Guest("box")
	f.Vars["value"] = 1024
	// Its reboot takes it down, and the start within that fails.
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.Contains(r.Path, "/status/") && r.IsWrite() {
			bridge := "vmbr0"
			if g := f.Guest("box"); g.Config["memory"] == "1024" || g.Pending["memory"] == "1024" {
				bridge = "vmbr9"
			}
			f.Sim.SetNode("pve1", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: bridge}}})
		}
	}})
	f.Apply("--all").Refused(reverted, "startup for container")
	runsAsBefore(t, f, was)
	owesNothing(t, f)
	says(t, f.Plan("--all").OK(), "1024")
}

func TestANewDiskThatKeepsAGuestOffIsDetached(t *testing.T) {
	onlyWhole(t)
	f := madeFleet(t, "a")
	was := f.Guest("a")
	f.VMs["a"]["cores"], f.VMs["a"]["extra_disks"] = 4, oneDataDisk()
	refuseStarts(f, func(g pvesim.Guest) bool { return g.Config["scsi2"] != "" })
	failsAlone(t, f.Apply("a"), "a", reverted, "now an unused disk")
	runsAsBefore(t, f, was, "unused0")
	aside, kept := f.Sim.Disk(was.VMID, "unused0")
	if !kept {
		t.Error("its volume is gone")
	}
	f.Sim.SetHooks(pvesim.Hooks{})
	f.Apply("a").OK()
	holds(t, f, "scsi2", aside)
}

func TestOldSettingsThatDoNotStartEither(t *testing.T) {
	onlyWhole(t)
	f := madeFleet(t, "a")
	f.VMs["a"]["cores"], f.VMs["a"]["extra_disks"] = 4, oneDataDisk()
	refuseStarts(f, func(pvesim.Guest) bool { return true })
	failsAlone(t, f.Apply("a"), "a", "did not start it either", "is switched off", "kvm: no way")
	if g := f.Guest("a"); g.Config["cores"] != "2" || g.Config["scsi2"] == "" || g.Config["unused0"] != "" {
		t.Errorf("got %v", g.Config)
	}
	f.Sim.SetHooks(pvesim.Hooks{})
	f.Apply("a").OK()
	sound(t, f)
}

func TestWhatIsNoRefusalOfTheSettings(t *testing.T) {
	onlyWhole(t)
	f := madeFleet(t, "a")
	for i, fault := range []pvesim.Fault{
		{Status: 403, Message: "Permission check failed (/vms/100, VM.PowerMgmt)"},
		{When: pvesim.InTask, Message: "VM is locked (backup)"},
	} {
		fault.Path, fault.Times = "/status/start", pvesim.Always
		f.Sim.Inject(fault)
		f.VMs["a"]["cores"] = 4 + i
		failsAlone(t, f.Apply("a"), "a", "VM did not start")
		if g := f.Guest("a"); g.Config["cores"] == "2" {
			t.Errorf("%q was taken for a refusal", fault.Message)
		}
		f.Sim.ClearFaults()
	}
	// The guest is still off by our doing, so its way back holds.
	refuseStarts(f, func(g pvesim.Guest) bool { return g.Config["cores"] != "2" })
	failsAlone(t, f.Apply("a"), "a", reverted)
}

func TestAGuestThatWasOffDoesNotGoBack(t *testing.T) {
	onlyWhole(t)
	f := madeFleet(t, "a")
	smallNode(f)
	f.Sim.SetRunning(f.Guest("a").VMID, false)
	f.VMs["a"]["memory_mb"] = tooMuch
	failsAlone(t, f.Apply("a"), "a", "VM did not start")
	if memory := f.Guest("a").Config["memory"]; memory != "65536" {
		t.Errorf("it has %s MB", memory)
	}
}

func TestTheRerunOnlyFinishesARevert(t *testing.T) {
	f := madeFleet(t, "a", "b")
	smallNode(f)
	was := f.Guest("a")
	f.VMs["a"]["memory_mb"], f.VMs["b"]["memory_mb"] = tooMuch, tooMuch
	killAfter(t, f, 2, "/config", "a")
	says(t, f.Plan("a").OK(), "began to revert", "only finishes that")
	f.Sim.Reset()
	f.Apply("--all", "--max-down=2").Refused(reverted, "QEMU exited with code 1", "Restart skipped")
	powered(t, f, "a", "start")
	powered(t, f, "b")
	runsAsBefore(t, f, was)
	owesNothing(t, f)
}

const manySettings = `
resource "proxmox_virtual_environment_vm" "a" {
  name          = "a"
  node_name     = "pve1"
  description   = var.value ? "new, with\ntwo lines" : null
  tags          = var.value ? ["web", "New"] : ["web"]
  protection    = var.value
  hotplug       = var.value ? "disk,usb" : null
  machine       = var.value ? "q35" : null
  scsi_hardware = var.value ? "virtio-scsi-single" : null
  cpu {
    cores = var.value ? 4 : 2
    type  = var.value ? "host" : "x86-64-v2-AES"
  }
  memory {
    dedicated = var.value ? 8192 : 1024
    floating  = var.value ? 4096 : 0
  }
  network_device {
    mtu         = var.value ? 1400 : null
    mac_address = var.value ? "02:00:00:00:00:02" : "02:00:00:00:00:01"
  }
  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
    size         = var.value ? 12 : 8
    cache        = var.value ? "writeback" : "none"
  }
  cdrom { file_id = var.value ? "none" : "local:iso/fleet-nixos-installer.iso" }
  dynamic "serial_device" {
    for_each = var.value ? [1] : []
    content {}
  }
  initialization {
    datastore_id = "local-zfs"
    dns { servers = var.value ? [] : ["192.0.2.53"] }
    ip_config {
      ipv4 { address = var.value ? "192.0.2.8/24" : "192.0.2.7/24" }
    }
    user_account {
      username = "admin"
      password = var.value ? "new-secret" : null
    }
  }
}`

func TestEveryKindOfSettingGoesBack(t *testing.T) {
	onlyWhole(t)
	for _, how := range []string{"at once", "deferred", "killed", "killed in the revert"} {
		t.Run(how, func(t *testing.T) {
			f := flatFleet(t, manySettings, false)
			was := f.Guest("a")
			f.Vars["value"] = true
			switch how {
			case "deferred":
				f.Apply("--all", "--restart=defer").OK()
			case "killed":
				killAfter(t, f, 2, "/config", "--all")
			case "killed in the revert":
				f.Apply("--all", "--restart=defer").OK()
				f.Sim.Inject(pvesim.Fault{Path: "/status/start", Times: 3, When: pvesim.InTask})
				killAfter(t, f, 1, "/config", "--all")
			}
			refuseStarts(f, func(g pvesim.Guest) bool { return g.Config["cores"] == "4" })
			o := f.Apply("--all").HostFailed(reverted)
			says(t, o, "scsi0, which has grown to 12G", "its password")
			said := o.Stdout + o.Stderr
			if strings.Contains(said, "secret") || strings.Contains(said, "someone else") {
				t.Errorf("got %v", o)
			}
			runsAsBefore(t, f, was, "scsi0", "cipassword")
			disk := f.Guest("a").Config["scsi0"]
			if disk != strings.Replace(was.Config["scsi0"], "8G", "12G", 1) {
				t.Errorf("scsi0 is %q, and was %q", disk, was.Config["scsi0"])
			}
			owesNothing(t, f)
			says(t, f.Tofu(testkit.TofuVersions[0]).Run("plan").OK(), "description", "tags", "protection", "hotplug",
				"machine", "scsi_hardware", "cores", "floating", "mtu", "cache", "file_id", "serial_device",
				"192.0.2.8")
		})
	}
}

func TestAnOldValueThatIsRefusedHoldsUpNoOther(t *testing.T) {
	onlyWhole(t)
	f := flatFleet(t, manySettings, false)
	f.Vars["value"] = true
	refuseStarts(f, func(g pvesim.Guest) bool {
		f.Sim.RemoveVolume("local:iso/fleet-nixos-installer.iso")
		return g.Config["cores"] == "4"
	})
	says(t, f.Apply("--all").HostFailed(reverted), "ide3, whose old value Proxmox refused")
	if g := f.Guest("a"); !g.Running || g.Config["cores"] != "2" || g.Config["memory"] != "1024" {
		t.Errorf("got %+v", g)
	}
}

// The provider reboots a VM for a disk that grows without hot-plug, and would wait half an hour for it to run.
func TestARefusedStartInTheProvidersReboot(t *testing.T) {
	onlyWhole(t)
	f := flatFleet(t, `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  hotplug   = "network"
  agent { enabled = true }
  network_device { bridge = var.value == 8 ? "vmbr0" : "vmbr1" }
  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
    size         = var.value
  }
}`, 8)
	was := f.Guest("a")
	f.Sim.SetNode("pve1", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: "vmbr0"}, {Name: "vmbr1"}}})
	f.Sim.SetHooks(pvesim.Hooks{Before: onWrite(1, "/reboot", func() { smallNode(f) })})
	f.Vars["value"] = 9
	f.Apply("--all").HostFailed(reverted)
	powered(t, f, "a", "reboot", "start")
	runsAsBefore(t, f, was, "scsi0")
}

func TestSettingsEditedAlongWithARebuildGoBack(t *testing.T) {
	onlyWhole(t)
	for _, killed := range []bool{false, true} {
		t.Run(fmt.Sprint("killed=", killed), func(t *testing.T) {
			f := newFleet(t, "a")
			f.VMs["a"]["extra_disks"] = oneDataDisk()
			f.Apply("a").OK()
			smallNode(f)
			was := f.Guest("a")
			system, _ := f.Sim.Disk(was.VMID, "scsi0")
			data, _ := f.Sim.Disk(was.VMID, "scsi2")
			f.VMs["a"]["memory_mb"] = tooMuch
			rebuild := []string{"a", "--state=rebuilt", "--allow=a:rebuild", "--keep-disks=scsi2"}
			if killed {
				killAfter(t, f, 5, "/start", rebuild...) // the provider's, three of ours, and the revert's
			}
			says(t, f.Apply(rebuild...).HostFailed(reverted), "the new disks of its rebuild")
			runsAsBefore(t, f, was, "scsi0", "scsi1", "unused0", "unused1")
			made, _ := f.Sim.Disk(was.VMID, "scsi0")

			delete(f.VMs["a"], "memory_mb")
			f.Apply(rebuild...).OK()
			now, _ := f.Sim.Disk(was.VMID, "scsi0")
			kept, _ := f.Sim.Disk(was.VMID, "scsi2")
			if kept.Data != data.Data || made.Data == system.Data || now != made {
				t.Errorf("scsi0 was %v, then %v, and is %v; scsi2 was %v, and is %v", system, made, now, data, kept)
			}
			sound(t, f)
		})
	}
}
