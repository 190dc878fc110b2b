package crash_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func loseState(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	if err := os.RemoveAll(filepath.Dir(f.StateFile)); err != nil {
		t.Fatal(err)
	}
	f.NewHome()
	f.Sim.Reset()
}

func TestOneRunRebuildsALostState(t *testing.T) {
	f := newFleet(t, "a")
	f.AddVM("b", values{"vm_id": 300, "agent_timeout": "9m", "vlan_id": 7, "dns_servers": []string{"192.0.2.53"}, "extra_disks": values{
		"x": values{"interface": "scsi4", "size_gb": 5}, "y": values{"interface": "scsi2", "size_gb": 6},
	}})
	f.Apply("a", "b").OK()
	f.Sim.Move(f.Guest("a").VMID, "pve2")
	loseState(t, f)

	f.Sim.SetAgent("a", pvesim.Agent{Silent: true})
	if o := f.Plan("a", "b", "--state=adopted").OK(); len(o.Changes) != 2 {
		t.Errorf("want two adoptions from %v", o)
	}
	if _, err := os.Stat(f.StateFile); err == nil {
		t.Error("check mode made a state")
	}
	f.Apply("a", "b", "--state=adopted").OK()
	f.Apply("a", "b", "--state=adopted").Unchanged()
	f.NoWrites()
	sound(t, f)
	f.Sim.SetAgent("a", pvesim.Agent{}) // or tofu would wait for it
	f.TofuPlansNoChange()
}

func TestAfterAdoptionOnlyRealDifferencesArePlanned(t *testing.T) {
	f := madeFleet(t, "a")
	f.Sim.Set(f.Guest("a").VMID, map[string]string{"onboot": "0", "scsi7": "local-zfs:9"})
	loseState(t, f)
	f.Apply("a", "--state=adopted").OK()
	f.Plan("a").Refused("scsi7", "a:detach")
	o := f.Plan("a", "--allow=a:detach").OK()
	if c := o.Change("a"); len(c.Reasons) != 2 || !slices.Contains(c.Reasons, "on_boot false -> true") {
		t.Errorf("want on_boot and the disk from %v", o)
	}
	f.NoWrites()
}

func TestAdoptionNeverGuesses(t *testing.T) {
	f := madeFleet(t, "twin")
	real := f.Guest("twin").VMID
	f.Sim.AddVM(500, "twin")
	f.Sim.AddVM(501, "other")
	f.AddVM("missing")
	f.AddVM("misnamed", values{"vm_id": 501})
	loseState(t, f)
	f.Apply("twin", "missing", "misnamed", "--state=adopted").
		Refused("2 guests are named twin", "500 on pve1", "no guest named missing", `VMID 501 is named "other"`)

	f.VMs["twin"]["vm_id"] = real
	f.Apply("twin", "--state=adopted").OK()
	f.Plan("twin").Unchanged()
	f.NoWrites()
}

func TestAbsent(t *testing.T) {
	f := madeFleet(t, "a", "b", "c")
	vmid := f.Guest("a").VMID
	f.Sim.Set(vmid, map[string]string{"scsi7": "local-zfs:9"})
	f.Sim.Set(vmid, map[string]string{"scsi7": ""})
	unused, _ := f.Sim.Disk(vmid, "unused0")

	f.Apply("a", "--state=absent").Refused("a:destroy")
	says(t, f.Plan("a", "--state=absent", "--allow=a:destroy").OK(), f.Guest("a").Volume("scsi0"), unused.ID)
	f.NoWrites()

	delete(f.VMs, "b") // one has its entry, and one has not
	f.Apply("a", "b", "--state=absent", "--allow=a:destroy,b:destroy").OK()
	delete(f.VMs, "a")
	powered(t, f, "c")
	sound(t, f)
}

func TestAbsentAfterAKilledCreateLeavesNoOrphan(t *testing.T) {
	f := newFleet(t, "a")
	killAfter(t, f, 1, "/qemu", "a")
	f.Apply("a", "--state=absent", "--allow=a:destroy").Refused("Unsettled change")
	f.Apply("a").OK()
	f.Apply("a", "--state=absent", "--allow=a:destroy").OK()
	delete(f.VMs, "a")
	sound(t, f)
}

func TestForgottenNeedsNoProxmox(t *testing.T) {
	f := madeFleet(t, "a", "b")
	f.VMs["a"]["cores"] = 4
	f.Apply("a", "--restart=defer").OK()
	f.Sim.Reset()
	f.Sim.SetDown(true)
	f.Apply("a", "--state=forgotten").Refused("a:forget")
	f.Apply("a", "--state=forgotten", "--allow=a:forget").OK()
	f.Sim.SetDown(false)
	delete(f.VMs, "a")
	f.NoWrites()
	if all := stored(t, f); len(all) != 1 || !f.Guest("a").Running {
		t.Errorf("want a running, and b alone in the state: %v", all)
	}
	if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("a plan still warns: %q", o.Warnings)
	}
}
