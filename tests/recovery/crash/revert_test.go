package crash_test

import (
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
		"scsi0, which has grown to 40G", "the new disk scsi2, which stays attached")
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
			failsAlone(t, f.Apply("a", "--on-failure=revert", last), "a", reverted, "its guest agent, which answered before")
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
