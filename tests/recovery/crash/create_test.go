package crash_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestKillInACreateOfFive(t *testing.T) {
	t.Parallel()
	tries := []int{3}
	if testkit.Whole() {
		tries = []int{1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5}
	}
	for i, n := range tries {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			f := newFleet(t, "a", "b", "c", "d", "e")
			f.Sim.SetTaskTime(time.Duration(i%4) * 300 * time.Millisecond)
			killAfter(t, f, n, []string{"/qemu", "/start"}[i/10], "--all")
			f.Apply("--all").OK()
			sound(t, f)
		})
	}
}

func TestCheckModeReportsAnUnsettledCreate(t *testing.T) {
	f := newFleet(t, "a")
	killAfter(t, f, 1, "/qemu", "a")
	f.Sim.Reset()
	before := snapshot(t, f)
	o := f.Plan("a").OK()
	says(t, o, "Unsettled change", "began to create")
	if o.Change("a").Impact != "start" {
		t.Errorf("want only a start from %v", o)
	}
	f.NoWrites()
	if snapshot(t, f) != before {
		t.Error("check mode wrote to the state or its records")
	}
}

// snapshot returns the content of a state file and its records.
func snapshot(t *testing.T, f *testkit.Fleet) string {
	t.Helper()
	content, _ := os.ReadFile(f.StateFile)
	records, err := os.ReadDir(f.StateFile + ".fleet-vms")
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range records {
		more, _ := os.ReadFile(f.StateFile + ".fleet-vms/" + record.Name())
		content = append(content, more...)
	}
	return string(content)
}

func TestTheRerunWaitsForTheCreateLock(t *testing.T) {
	f := newFleet(t, "a")
	hook, reached, release := holdTask(t, "qmcreate")
	f.Sim.SetHooks(pvesim.Hooks{Task: hook})
	first := f.StartApply("a")
	first.Reaches(reached)
	first.Kill()

	failsAlone(t, f.Plan("a"), "a", "VM stays locked", "a (VMID 100)", "qm unlock 100")

	rerun := f.StartApply("a")
	rerun.WaitFor("waiting for Proxmox to unlock a (VMID 100)")
	release()
	rerun.Wait().OK()
	sound(t, f)
}

func TestAKilledCreateAndAnotherServer(t *testing.T) {
	f := newFleet(t, "a")
	other := f.AddServer("other", pvesim.Options{})
	killAfter(t, f, 1, "/qemu", "a")
	f.VMs["a"]["server"] = "other"
	f.Apply("a").Refused("VM may exist on another server", "a:forget")
	if writes := other.Writes(); len(writes) > 0 {
		t.Errorf("the other server got %v", writes)
	}
	rule := `--rules={condition: 'action != "forget" || name != "a" || !guest', message: Keep it.}`
	f.Apply("a", "--state=forgotten", "--allow=a:forget", rule).Refused("Keep it.")
	f.Apply("a", "--state=forgotten", "--allow=a:forget").OK()
	f.Apply("a").OK()
	if len(other.Named("a")) != 1 {
		t.Errorf("the other server has %v", other.Guests())
	}
}

func TestAStrangerUnderTheClaimedVMIDIsLeftAlone(t *testing.T) {
	f := newFleet(t, "a")
	killAfter(t, f, 1, "/qemu", "a")
	f.Sim.Remove(100)
	f.Sim.AddVM(100, "a") // the same VMID and name, but not the UUID
	f.Sim.Reset()
	f.Apply("a").Refused("a")
	f.NoWrites()

	f.Sim.Rename(100, "other")
	f.Apply("a").OK()
	untouched(t, f, 100)
	if g := f.Guest("a"); g.VMID == 100 || !g.Running {
		t.Errorf("a is %+v", g)
	}
}

func untouched(t *testing.T, f *testkit.Fleet, vmid int) {
	t.Helper()
	for _, w := range f.Sim.Writes() {
		if w.VMID == vmid && !strings.HasSuffix(w.Path, "/qemu") {
			t.Errorf("the other guest got %v", w)
		}
	}
}

func TestAVMIDSnatchedAtTheLastMoment(t *testing.T) {
	t.Parallel()
	for name, entry := range map[string]values{"chosen": {}, "pinned": {"vm_id": 100}} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.AddVM("a", entry)
			f.Sim.SetHooks(pvesim.Hooks{Before: onWrite(1, "/qemu", func() { f.Sim.SetRunning(f.Sim.AddVM(100, "other"), false) })})
			o := f.Apply("a")
			untouched(t, f, 100)
			if name == "pinned" {
				failsAlone(t, o, "a", "VMID is taken")
				f.VMs["a"]["vm_id"] = 101
				o = f.Apply("a")
			}
			if got := o.OK().VMs["a"]["vm_id"]; got == 100.0 || got != float64(f.Guest("a").VMID) {
				t.Errorf("a is stored as %v", got)
			}
		})
	}
}

func TestOneFaultInACreate(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]pvesim.Fault{
		"start":               {Method: "POST", Path: "/status/start"},
		"start's answer lost": {Method: "POST", Path: "/status/start", When: pvesim.After, Status: 596},
		"read":                {Method: "GET", Path: "/qemu/{vmid}/config"},
		"task status":         {Method: "GET", Path: "/tasks/{upid}/status"},
		"create's answer":     {Method: "POST", Path: "/qemu", When: pvesim.After, Drop: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "a")
			f.Sim.Inject(fault)
			f.Apply("a").OK()
			if len(f.Sim.Faults()) > 0 {
				t.Fatal("the fault never struck")
			}
			powered(t, f, "a", "start")
			sound(t, f)
		})
	}
}

func TestALastingFaultInACreateIsFinishedInPlace(t *testing.T) {
	t.Parallel()
	start := pvesim.Fault{Method: "POST", Path: "/status/start", Times: pvesim.Always}
	read := pvesim.Fault{Method: "GET", Path: "/qemu/{vmid}/config", Times: pvesim.Always}
	for name, fault := range map[string]pvesim.Fault{"start": start, "read": read, "tofu's start": start, "tofu's read": read} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "a")
			f.Sim.Inject(fault)
			if !strings.HasPrefix(name, "tofu") {
				failsAlone(t, f.Apply("a"), "a", "simulated fault")
			} else if o := f.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve"); o.Code == 0 {
				t.Fatalf("want a failure from %v", o)
			}
			disk, _ := f.Sim.Disk(f.Guest("a").VMID, "scsi0")
			f.Sim.ClearFaults()
			f.Apply("a").OK()
			if now, _ := f.Sim.Disk(f.Guest("a").VMID, "scsi0"); now != disk {
				t.Errorf("its disk was %v and is %v", disk, now)
			}
			sound(t, f)
		})
	}
}

func TestATaintByHandIsStillAReplace(t *testing.T) {
	f := madeFleet(t, "a")
	f.Tofu(testkit.TofuVersions[0]).Run("taint", `module.vm["a"].proxmox_virtual_environment_vm.this`).OK()
	f.Apply("a").Refused("a:replace")
	f.NoWrites()
}

func TestKillInAReplaceOrRecreate(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string]string{"replace, in the destroy": "/100", "replace, in the create": "/qemu", "recreate": "/qemu"} {
		t.Run(name, func(t *testing.T) {
			f, consent := madeFleet(t, "a"), "--allow=a:replace"
			if name == "recreate" {
				f.Sim.Remove(100)
				consent = "--allow=a:recreate"
			} else {
				f.VMs["a"]["vm_id"] = 200
			}
			killAfter(t, f, 1, ending, "a", consent)
			f.Apply("a", consent).OK()
			sound(t, f)
		})
	}
}

func TestCreatesTakeTurnsAtAStore(t *testing.T) {
	f := newFleet(t, strings.Fields("a b c d e f g h")...)
	var mu sync.Mutex
	var now, most int
	count := func(n int) {
		mu.Lock()
		defer mu.Unlock()
		now += n
		most = max(most, now)
	}
	f.Sim.SetHooks(pvesim.Hooks{Task: func(e pvesim.Event) {
		if e.Detail == "qmcreate" {
			count(1)
			time.Sleep(1500 * time.Millisecond)
			count(-1)
		}
	}})
	f.Apply("--all").OK()
	if count(0); most < 2 || most > 5 {
		t.Errorf("%d creates ran at once, want several but at most 5", most)
	}
}
