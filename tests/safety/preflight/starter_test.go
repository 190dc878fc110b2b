package preflight

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/doctor"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// These three edits were made on Proxmox's own code, and each harmed a running VM there.

func TestAMistypedBridgeLeavesTheVMOnItsNetwork(t *testing.T) {
	t.Parallel()
	f := starter(t)
	entry := f.AddVM("app")
	f.Apply("app").OK()
	entry["bridge"] = "vmbr9"
	refuses(f, "app", "No such bridge", `net0 on "vmbr9"`, "pve1 are: vmbr0, vmbr1, vmbr2, vmbr3", "prod.tfvars line")
	entry["bridge"] = "vmbr1"
	f.Apply("app").OK()
	if g := f.Guest("app"); g.Link("net0") != "vmbr1" || g.Boots != 1 {
		t.Errorf("got %+v", g)
	}
}

func TestMoreCoresThanTheNodeHasLeaveTheVMRunning(t *testing.T) {
	t.Parallel()
	f := starter(t)
	entry := f.AddVM("app")
	f.Apply("app").OK()
	entry["cores"] = 5
	refuses(f, "app", "Too many cores", "5 cores", "node pve1 has 4 CPUs")
	f.Apply("app", "--restart=defer").Refused("Too many cores")
	entry["cores"] = 4
	f.Apply("app").OK()
	if g := f.Guest("app"); !g.Running || g.Config["cores"] != "4" {
		t.Errorf("got %+v", g)
	}
}

func TestASnapshotStopsADiskMoveBeforeTheShutdown(t *testing.T) {
	t.Parallel()
	f := starter(t)
	entry := f.AddVM("app")
	f.Apply("app").OK()
	f.Sim.TakeSnapshot(f.Guest("app").VMID, "before-upgrade")
	entry["datastore_id"] = "local-lvm"
	refuses(f, "app", "Snapshot is in the way", "scsi0, scsi1", "snapshot before-upgrade")

	// A disk that is younger than the snapshot can move, and any can grow.
	delete(entry, "datastore_id")
	data := values{"interface": "scsi2", "size_gb": 1}
	entry["extra_disks"], entry["os_disk_gb"] = values{"data": data}, 21
	f.Apply("app").OK()
	data["datastore_id"] = "local-lvm"
	f.Apply("app").OK()
	if volume := f.Guest("app").Volume("scsi2"); !strings.HasPrefix(volume, "local-lvm:") {
		t.Error(volume)
	}
}

func TestAReplaceIsCheckedBeforeItsDestroy(t *testing.T) {
	t.Parallel()
	f := starter(t)
	entry := f.AddVM("app")
	f.Apply("app").OK()
	entry["vm_id"], entry["bridge"], entry["cores"], entry["datastore_id"] = 900, "vmbr9", 8, "local"
	f.Sim.Reset()
	f.Apply("app", "--allow=app:replace").Refused("No such bridge", "Too many cores", "holds no disks")
	f.NoWrites()
}

func TestARestartIsRefusedIfTheVMCouldNotComeBack(t *testing.T) {
	t.Parallel()
	f := starter(t)
	entry := f.AddVM("app", values{"bridge": "vmbr1", "cores": 4})
	f.Apply("app").OK()
	f.Sim.SetNode("pve1", pvesim.NodeLayout{CPUs: 2, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})

	entry["tags"] = []string{"live"}
	f.Apply("app").OK()
	entry["memory_mb"] = 4096
	refuses(f, "app", "No such bridge", "Too many cores")
}

func TestAStoppedVMMayLackWhatItWouldNeedToStart(t *testing.T) {
	t.Parallel()
	f := starter(t)
	entry := f.AddVM("app", values{"started": false, "bridge": "vmbr9", "cores": 8})
	warns(t, f.Apply("app").OK(), "No such bridge", "Too many cores")
	entry["started"] = true
	refuses(f, "app", "No such bridge", "Too many cores")
}

func TestShortagesAddUpAndOnlyWarn(t *testing.T) {
	t.Parallel()
	f := starter(t)
	f.AddVM("a", values{"memory_mb": 40000, "os_disk_gb": 300})
	f.AddVM("b", values{"memory_mb": 40000, "os_disk_gb": 300})
	if warnings := f.Plan("a").OK().Warnings; len(warnings) > 0 {
		t.Errorf("one alone fits: %q", warnings)
	}
	warns(t, f.Plan("a", "b").OK(), "78.1 GiB more of memory on node pve1, for a, b",
		`680.0 GiB more of the store "local-zfs" on node pve1`)
}

func TestWhatTheTokenMayNotSeeIsNeverMissing(t *testing.T) {
	t.Parallel()
	f := starter(t)
	f.AddVM("app", values{"bridge": "vmbr1", "cores": 8, "datastore_id": "nfs"})
	f.AddVM("zoned", values{"bridge": "guests"})
	f.AddVM("typo", values{"bridge": "vmbr9"})
	all := f.Sim.Privileges()
	f.Sim.SetToken(f.Sim.Token(), pvesim.ACL{
		"/vms": all, "/storage": all, "/storage/nfs": {},
		"/sdn/zones/localnetwork": all, "/sdn/zones/localnetwork/vmbr1": {},
	})
	warns(t, f.Plan("app", "zoned").OK(), `the bridge "vmbr1" could not be checked`, `the store "nfs" could not be checked`,
		"the CPUs of node pve1 could not be checked", `the bridge "guests" could not be checked`)
	f.Plan("typo").Refused("No such bridge", "are: vmbr0, vmbr2, vmbr3")
}

func TestWithNoLayoutAnyBridgeAndAnyCoresWillDo(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("app", values{"bridge": "lan", "vlan_id": 4000, "cores": 256, "memory_mb": 4 << 20})
	if warnings := f.Apply("app").OK().Warnings; len(warnings) > 0 {
		t.Errorf("warnings: %q", warnings)
	}
	entry["bridge"] = "vmbr77"
	f.Apply("app").OK()
	if link := f.Guest("app").Link("net0"); link != "vmbr77" {
		t.Errorf("net0 is on %q", link)
	}
}

func TestTheDoctorChecksEveryEntry(t *testing.T) {
	t.Parallel()
	f := starter(t)
	f.AddVM("fine")
	f.AddVM("unchanged", values{"bridge": "vmbr1"})
	edited := f.AddVM("edited")
	f.Apply("fine", "unchanged", "edited").OK()
	f.Sim.SetNode("pve1", pvesim.NodeLayout{CPUs: 4, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	edited["cores"] = 6
	f.AddVM("new", values{"datastore_id": "tank"})

	f.Sim.Reset()
	o := f.CLI("doctor", "--json")
	var answer struct{ Checks []doctor.Finding }
	if err := json.Unmarshal([]byte(o.Stdout), &answer); err != nil {
		t.Fatalf("%v in %v", err, o)
	}
	var got []string
	for _, c := range answer.Checks {
		if strings.HasPrefix(c.Check, "entr") {
			summary, _, _ := strings.Cut(c.Detail, "\n")
			summary, _, _ = strings.Cut(summary, " (")
			got = append(got, c.Check+" "+string(c.Status)+": "+summary)
		}
	}
	want := []string{
		"entry edited failed: Too many cores", "entry new failed: No such store", "entry unchanged failed: No such bridge",
		"entries ok: guests with nothing in their way: 1",
	}
	if !slices.Equal(got, want) || o.Code != 1 {
		t.Errorf("want %q and exit code 1, got %q from %v", want, got, o)
	}
	f.NoWrites()
}
