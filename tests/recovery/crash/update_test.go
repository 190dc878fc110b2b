package crash_test

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

func TestKillBetweenTheWriteAndItsRestart(t *testing.T) {
	f := madeFleet(t, "a")
	f.VMs["a"]["cores"] = 4
	killAfter(t, f, 1, "/config", "a")
	powered(t, f, "a")

	o := f.Plan("a").OK()
	if c := o.Change("a"); c.Impact != "restart" || !strings.Contains(strings.Join(c.Reasons, ";"), "restart owed for cores 2 -> 4") {
		t.Errorf("want the owed restart from %v", o)
	}
	f.Apply("a").OK()
	powered(t, f, "a", "shutdown", "start")
	sound(t, f)
}

func TestAVMLeftDownCountsAsDown(t *testing.T) {
	f := madeFleet(t, "a", "b")
	f.VMs["a"]["cores"], f.VMs["b"]["cores"] = 4, 4
	killAfter(t, f, 1, "/shutdown", "b")
	f.Sim.Reset()
	f.Sim.Inject(pvesim.Fault{Path: "/status/start", VMID: f.Guest("b").VMID, Times: pvesim.Always})
	if o := f.Apply("a", "b"); o.Change("b").Status != "failed" || o.Change("a").Status != "skipped" {
		t.Errorf("want a spared while b is down, from %v", o)
	}
	powered(t, f, "a")
	f.Sim.ClearFaults()
	f.Apply("a", "b").OK()
	sound(t, f)
}

func TestAWriteThatWasRefusedOwesNothing(t *testing.T) {
	f := madeFleet(t, "a")
	f.VMs["a"]["cores"] = 4
	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/config", Status: 403})
	failsAlone(t, f.Apply("a"), "a", "simulated fault")
	delete(f.VMs["a"], "cores")
	f.Apply("a").Unchanged()
	powered(t, f, "a")
}

func TestOneFaultInARestart(t *testing.T) {
	f := madeFleet(t, "a")
	for i, fault := range []pvesim.Fault{
		{Method: "POST", Path: "/status/start"},
		{Method: "POST", Path: "/status/shutdown"},
		{Method: "PUT", Path: "/config", When: pvesim.After, Status: 596},
		{Method: "GET", Path: "/tasks/{upid}/status"},
	} {
		f.VMs["a"]["cores"] = 3 + i
		f.Sim.Reset()
		f.Sim.Inject(fault)
		f.Apply("a").OK()
		if len(f.Sim.Faults()) > 0 {
			t.Fatalf("%+v never struck", fault)
		}
		powered(t, f, "a", "shutdown", "start")
	}
	sound(t, f)
}

func TestATokenThatSeesNoVMs(t *testing.T) {
	f := madeFleet(t, "a", "b")
	f.Sim.Hide(f.Guest("a").VMID)
	failsAlone(t, f.Apply("a", "b", "--allow=a:recreate"), "a", "VM is hidden from this token")
	failsAlone(t, f.Apply("a", "--state=absent", "--allow=a:destroy"), "a", "VM is hidden from this token")
	f.NoWrites()
	f.Sim.SetToken(f.Sim.Token(), pvesim.ACL{"/": f.Sim.Privileges()})
	sound(t, f)
}

func TestARefreshOutlastsAPassingFault(t *testing.T) {
	f := madeFleet(t, "a")
	f.Sim.Inject(pvesim.Fault{Method: "GET", Path: "/status/current", Times: 2})
	f.Apply("a").Unchanged()
	if len(f.Sim.Faults()) > 0 {
		t.Error("the fault never struck")
	}
}

func TestASilentAgentIsAskedOnceAndChangesNothing(t *testing.T) {
	f := madeFleet(t, "a")
	f.Apply("a").Unchanged()
	before, requests := snapshot(t, f), f.Sim.Requests()
	f.Sim.Reset()
	f.Sim.SetAgent("a", pvesim.Agent{Silent: true})
	if o := f.Apply("a").Unchanged(); len(o.Warnings) > 0 || f.Sim.Requests() != requests || snapshot(t, f) != before {
		t.Errorf("%d requests, not %d; the state changed: %v; warnings: %q", f.Sim.Requests(), requests, snapshot(t, f) != before, o.Warnings)
	}
}

func TestDisksArePairedByInterface(t *testing.T) {
	f := newFleet(t)
	disk := func(at string, size int) values { return values{"interface": at, "size_gb": size} }
	extra := values{"m": disk("scsi2", 5), "z": disk("scsi3", 6)}
	f.AddVM("a", values{"extra_disks": extra})
	f.Apply("a").OK()
	data := func(at string) int {
		volume, _ := f.Sim.Disk(f.Guest("a").VMID, at)
		return volume.Data
	}
	m, z := data("scsi2"), data("scsi3")

	extra["b"] = disk("scsi5", 7)
	f.Apply("a").OK()
	b := data("scsi5")
	if data("scsi2") != m || data("scsi3") != z || b == 0 || b == m || b == z {
		t.Fatalf("after adding a disk that sorts first: %v", f.Guest("a").Config)
	}
	f.TofuPlansNoChange()

	delete(extra, "m")
	extra["c"] = disk("scsi4", 8)
	f.Apply("a", "--allow=a:detach").OK()
	if c := data("scsi4"); data("unused0") != m || data("scsi2") != 0 || data("scsi3") != z || data("scsi5") != b || c <= b {
		t.Fatalf("after taking one from the middle and adding another: %v", f.Guest("a").Config)
	}

	delete(extra, "b")
	f.Apply("a", "--allow=a:detach").OK()
	if data("unused1") != b || data("scsi3") != z {
		t.Fatalf("after taking out the first: %v", f.Guest("a").Config)
	}
	powered(t, f, "a", "start")
	f.TofuPlansNoChange()
}

func TestADiskAttachedByHandIsNotDetached(t *testing.T) {
	f := madeFleet(t, "a")
	f.Sim.Set(f.Guest("a").VMID, map[string]string{"scsi7": "local-zfs:9"})
	f.VMs["a"]["os_disk_gb"] = 30
	o := f.Apply("a")
	if says(t, o, "scsi7"); o.Code == 0 {
		t.Errorf("want a failure from %v", o)
	}
	f.NoWrites()
}
