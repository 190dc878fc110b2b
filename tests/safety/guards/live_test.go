package guards

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/review"
	"fleet.vms/tests/kit/testkit"
)

func contains(t *testing.T, lines []string, words ...string) {
	t.Helper()
	text := strings.Join(lines, "\n")
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

func TestPlanTellsWhatOnlyProxmoxKnows(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	for _, name := range []string{"pending", "no-aio", "renamed", "new-mac", "unplugged", "doomed"} {
		f.AddVM(name, withData())
	}
	f.Apply(run(f)...).OK()
	edit := func(name string, change func(config map[string]string)) {
		f.Sim.Edit(f.Guest(name).VMID, func(g *pvesim.Guest) { change(g.Config) })
	}

	f.Sim.Set(f.Guest("pending").VMID, map[string]string{"localtime": "1"})
	f.VMs["pending"]["cores"] = 4
	edit("no-aio", func(c map[string]string) { c["scsi1"] = strings.Replace(c["scsi1"], ",aio=io_uring", ",ro=1", 1) })
	f.VMs["no-aio"]["os_disk_gb"] = 30
	f.Sim.Set(f.Guest("unplugged").VMID, map[string]string{"scsi2": ""})
	// One of name and MAC is drift, and no stranger.
	edit("renamed", func(c map[string]string) { c["name"] = "by-hand" })
	mac := f.Guest("new-mac").MAC("net0")
	edit("new-mac", func(c map[string]string) { c["net0"] = strings.Replace(c["net0"], mac, "02:00:00:00:00:01", 1) })

	f.Sim.Reset()
	result := f.Apply(run(f)...).OK()
	contains(t, result.Change("pending").Notes, "pending in Proxmox already: localtime")
	contains(t, result.Change("unplugged").Notes, "scsi2 gets its old volume back")
	if drive := f.Guest("no-aio").Config["scsi1"]; !strings.Contains(drive, "ro=1") {
		t.Errorf("a drive that was read-only is %s", drive)
	}
	contains(t, result.Change("renamed").Reasons, "name by-hand -> renamed")
	if c, felt := result.Change("no-aio"), f.Sim.PowerActions("no-aio"); c.Impact != review.ImpactRestart || len(felt) == 0 {
		t.Errorf("the plan said %+v, and the VM felt %v", c, felt)
	}

	doomed := f.Guest("doomed")
	f.Sim.Set(doomed.VMID, map[string]string{"scsi2": "", "scsi7": "ceph:3"})
	edit("doomed", func(c map[string]string) { delete(c, "scsi7") })
	f.Sim.Reset()
	notes := f.Apply("doomed", "--state=absent", "--allow=doomed:destroy").OK().Change("doomed").Notes
	contains(t, notes, doomed.Volume("scsi2")+" (unused0)", "not attached")
	erased := slices.DeleteFunc(f.Sim.Events(pvesim.Effect), func(e pvesim.Event) bool { return e.Action != "erase" })
	for _, e := range erased {
		contains(t, notes, "erases "+e.Detail+" ")
	}
	if len(erased) != len(notes) {
		t.Errorf("told of %q, but Proxmox erased %v", notes, erased)
	}
}

const lateName = testkit.OneServer + `
resource "terraform_data" "name" { input = "twin" }
resource "proxmox_virtual_environment_vm" "this" {
  name      = terraform_data.name.output
  node_name = "pve1"
}`

func TestANameThatTheApplyComputesIsCheckedToo(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(lateName)}}})
	f.Sim.AddVM(100, "twin")
	f.Apply("--all").Refused("Name is taken", `"twin" (VMID 100)`)
	f.NoWrites()
}

func TestMissingPrivilegesComeInOneWarning(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01", values{"vm_id": 500, "vlan_id": 7})
	if warnings := f.Plan("id01").OK().Warnings; len(warnings) > 0 {
		t.Errorf("with every privilege: %q", warnings)
	}
	f.Sim.SetToken(f.Sim.Token(), pvesim.ACL{"/": f.Sim.Privileges("VM.PowerMgmt", "SDN.Use"), "/storage/local": {}})
	warnings := f.Plan("id01").OK().Warnings
	contains(t, warnings, "VM.PowerMgmt on /vms/500", "SDN.Use on /sdn/zones/localnetwork/vmbr0/7", "the ISO could not be checked")
	if len(warnings) != 1 {
		t.Errorf("want one warning: %q", warnings)
	}
	f.NoWrites()
}

func TestNoVMMovesBecauseAListLacksIt(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.Servers["pve"]["installer_iso"] = pvesim.SharedISO
	entry := f.AddVM("id01")
	f.Apply("id01").OK()
	vmid := f.Guest("id01").VMID
	f.Sim.Move(vmid, "pve2")

	// The node misses the list, and is back for the refresh.
	f.Sim.Inject(pvesim.Fault{Method: "GET", Path: "/nodes/pve2/qemu", Status: 595, Times: pvesim.Always})
	f.Sim.Reset()
	if failed := f.Apply("id01").FailedHosts(); !slices.Equal(failed, []string{"id01"}) {
		t.Errorf("failed hosts: %v", failed)
	}
	f.NoWrites()
	f.Sim.ClearFaults()

	f.Sim.Set(vmid, map[string]string{"tags": "mine"})
	refused(t, f, []scenario{{name: "id01", summary: "VM would be moved by mistake", words: []string{"node_name to pve2"}}}, run(f))
	entry["node_name"] = "pve2"
	f.Apply("id01").OK()
	entry["node_name"] = "pve3"
	if c := f.Apply("id01").OK().Change("id01"); c.Impact != review.ImpactMigrate || f.Guest("id01").Node != "pve3" {
		t.Errorf("a wanted move gave %+v", c)
	}
}

func TestCreateOnADeadNodeFailsItsHostAlone(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("unlucky", values{"node_name": "pve2"})
	f.AddVM("lucky", values{"node_name": "pve1"})
	f.Sim.SetNodeDown("pve2", true)
	result := f.Apply(run(f)...)
	if result.Failed || !slices.Equal(result.FailedHosts(), []string{"unlucky"}) || len(f.Sim.Guests()) != 1 || !f.Guest("lucky").Running {
		t.Fatal(result)
	}
	contains(t, []string{result.Hosts["unlucky"].Msg}, "pve2")
}

func TestReplacingAVMAndKeepingItsData(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*testkit.Fleet){
		"tofu forgets": func(f *testkit.Fleet) {
			f.Tofu(testkit.TofuVersions[0]).Run("state", "rm", `module.vm["id01"].proxmox_virtual_environment_vm.this`).OK()
		},
		"we forget": func(f *testkit.Fleet) { f.Apply("id01", "--state=forgotten", "--allow=id01:forget").OK() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := testkit.NewFleet(t, testkit.FleetOptions{})
			entry := f.AddVM("id01", withData(), values{"vm_id": 500})
			f.Apply("id01").OK()
			data, _ := f.Sim.Disk(500, "scsi2")

			f.Sim.Rename(500, "id01-old")
			forget(f)
			maps.Copy(entry, values{"vm_id": 501, "started": false})
			f.Sim.Reset()
			f.Apply("id01").OK()

			f.Sim.SetRunning(500, false)
			f.Sim.Set(501, map[string]string{"scsi2": ""})
			f.Sim.Reassign(500, "scsi2", 501, "scsi2")
			delete(entry, "started")
			if c := f.Apply("id01").OK().Change("id01"); c.Impact != review.ImpactStart {
				t.Errorf("got %+v", c)
			}
			if now, _ := f.Sim.Disk(501, "scsi2"); now.Data != data.Data || !f.Guest("id01").Running {
				t.Errorf("scsi2 was %+v and is %+v", data, now)
			}
			if slices.ContainsFunc(f.Sim.Writes(), func(e pvesim.Event) bool { return e.VMID == 500 }) {
				t.Errorf("the old VM was written to: %v", f.Sim.Writes())
			}
			f.Apply("id01").Unchanged()
		})
	}
}
