package guards

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

// victim is one VM of a fleet, and what a scenario may do to it.
type victim struct {
	*testkit.Fleet
	name  string
	entry values
	vmid  int // once it is made
}

// scenario is one way to get a VM refused. All scenarios of a test share its
// runs, which also shows that the faults of a run come together.
type scenario struct {
	name    string
	entry   values
	spoil   func(v victim)
	summary string
	words   []string // the cause, and the way on
}

func disk(iface string, size int) values { return values{"interface": iface, "size_gb": size} }

func withData() values { return values{"extra_disks": values{"data": disk("scsi2", 100)}} }

// run is the arguments of a run for all of f's entries.
func run(f *testkit.Fleet, more ...string) []string {
	return slices.Concat(slices.Sorted(maps.Keys(f.VMs)), []string{"--parallelism=32", "--max-down=32"}, more)
}

// refused checks that a plan and an apply both refuse, for the scenarios' reasons and no other, and write nothing.
func refused(t *testing.T, f *testkit.Fleet, scenarios []scenario, args []string) {
	t.Helper()
	f.Sim.Reset()
	for mode, start := range map[string]func(...string) *testkit.Outcome{"check": f.Plan, "apply": f.Apply} {
		result := start(args...).Refused()
		left := slices.Clone(result.Errors)
		for _, s := range scenarios {
			at := slices.IndexFunc(left, func(e *fault.Fault) bool { return e.VM == s.name && e.Summary == s.summary })
			if at < 0 {
				t.Errorf("%s: %s was not refused with %q", mode, s.name, s.summary)
				continue
			}
			for _, word := range append(s.words, s.name) {
				if text := left[at].Error(); !strings.Contains(text, word) || left[at].Next == "" {
					t.Errorf("%s: want %q and a next step in:\n%s", mode, word, text)
				}
			}
			left = slices.Delete(left, at, at+1)
		}
		if len(left) > 0 {
			t.Errorf("%s: more was refused:\n%v", mode, left.Err())
		}
		f.NoWrites()
	}
}

func TestCreates(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	scenarios := []scenario{
		{"taken", values{"vm_id": 500}, func(v victim) { v.Sim.AddVM(500, "by-hand") }, "VMID is taken", []string{`"by-hand" (VMID 500)`, "another vm_id"}},
		{"hidden", values{"vm_id": 501}, func(v victim) { v.Sim.Hide(v.Sim.AddVM(501, "private")) }, "VMID is taken", []string{"the token can't see"}},
		{"by-container", values{"vm_id": 502}, func(v victim) {
			v.Sim.AddGuest(pvesim.Guest{VMID: 502, Type: pvesim.Container, Config: map[string]string{"hostname": "box"}})
		}, "VMID is taken", []string{`container "box"`}},
		{"unanswered", values{"vm_id": 503}, func(v victim) {
			v.Sim.Inject(pvesim.Fault{Path: "/cluster/nextid", VMID: 503, Status: 403, Times: pvesim.Always})
		}, "VMID could not be checked", []string{"403"}},
		{"twin", nil, func(v victim) { v.Sim.Move(v.Sim.AddVM(504, "Twin"), "pve3") }, "Name is taken", []string{"on node pve3", "vms_state=adopted"}},
		{"no-iso", values{"server": "bare"}, func(v victim) {
			v.AddServer("bare", pvesim.Options{}).RemoveVolume(pvesim.InstallerISO)
		}, "ISO is missing", []string{pvesim.InstallerISO, "Upload it"}},
		{"no-node", values{"node_name": "pve22"}, func(victim) {}, "No such node", []string{`Did you mean "pve2"?`}},
		{"cd-interface", values{"extra_disks": values{"data": disk("ide2", 5)}}, func(victim) {}, "Two drives have one interface", []string{"the CD drive"}},
		{"misspelt", values{"memory": 8192}, func(victim) {}, "Unknown field", []string{`"memory_mb"`, "prod.tfvars line"}},
		{"same-address", nil, func(v victim) {
			v.VMs["z-other"] = maps.Clone(v.entry)
		}, "Two entries have one address", []string{"z-other"}},
		{"same-vmid", values{"vm_id": 505}, func(v victim) { v.AddVM("z-another", values{"vm_id": 505}) }, "Two entries have one VMID", []string{"z-another"}},
	}
	f.AddVM("innocent")
	for _, s := range scenarios {
		f.AddVM(s.name, s.entry)
	}
	args := run(f)
	for _, s := range scenarios {
		s.spoil(victim{Fleet: f, name: s.name, entry: f.VMs[s.name]})
	}
	refused(t, f, scenarios, args)
}

const aborting = "Aborting command because it would destroy some resources"

var updates = []scenario{
	{"detached", withData(), func(v victim) { delete(v.entry, "extra_disks") }, "Disk would be detached", []string{"scsi2", "detached:detach"}},
	{"hand-disk", nil, func(v victim) {
		v.Sim.Set(v.vmid, map[string]string{"scsi5": "local-zfs:9"})
		v.entry["os_disk_gb"] = 30
	}, "Disk would be detached", []string{"scsi5"}},
	{"disk-for-cd", nil, func(v victim) {
		v.Sim.SetRunning(v.vmid, false)
		v.Sim.Set(v.vmid, map[string]string{"ide2": "local-zfs:9"})
	}, "Disk would be detached", []string{"ide2", "disk-for-cd:detach"}},
	{"cd-for-disk", nil, func(v victim) {
		v.Sim.Set(v.vmid, map[string]string{"scsi2": "none,media=cdrom"})
		maps.Copy(v.entry, withData())
	}, "Two drives have one interface", []string{"scsi2", "a CD"}},
	{"second-iso", nil, func(v victim) {
		v.Sim.Edit(v.vmid, func(g *pvesim.Guest) { g.Config["ide3"] = "local:iso/gone.iso,media=cdrom" })
		v.entry["cores"] = 4
	}, "ISO is missing", []string{"gone.iso", "eject it"}},
	{"one-interface", withData(), func(v victim) {
		v.entry["extra_disks"].(values)["more"] = disk("scsi2", 200)
	}, "Two drives have one interface", []string{"scsi2", "another disk"}},
	{"no-store", nil, func(v victim) { v.entry["datastore_id"] = "local-zsf" }, "No such store", []string{`Did you mean "local-zfs"?`}},
	{"shrunk", nil, func(v victim) { v.entry["docker_disk_gb"] = 10 }, "Disk would be shrunk", []string{"scsi1 40G -> 10G", "40 or more", "prod.tfvars line"}},
	{"replaced", nil, func(v victim) { v.entry["vm_id"] = 900 }, aborting, []string{"vm_id", "replaced:replace"}},
	{"vanished", nil, func(v victim) { v.Sim.Remove(v.vmid) }, "VM has vanished", []string{"vanished:recreate"}},
	{"dropped", nil, func(v victim) { delete(v.VMs, v.name) }, aborting, []string{"left the tfvars"}},
	{"other-server", nil, func(v victim) {
		v.AddServer("far", pvesim.Options{})
		v.entry["server"] = "far"
	}, "VM would change its server", []string{`"pve"`, `"far"`}},
	{"stranger", nil, func(v victim) {
		v.Sim.Remove(v.vmid)
		v.Sim.AddVM(v.vmid, "someone-elses")
	}, "Another guest has this VMID", []string{`"someone-elses"`, "stranger:forget"}},
	{"locked", nil, func(v victim) {
		v.Sim.Set(v.vmid, map[string]string{"lock": "backup"})
		v.entry["tags"] = []string{"a"}
	}, "VM is locked", []string{`"backup"`, "qm unlock"}},
	{"protected", withData(), func(v victim) {
		v.Sim.Set(v.vmid, map[string]string{"protection": "1"})
		delete(v.entry, "extra_disks")
	}, "VM is protected", []string{"detach scsi2", "turn protection off"}},
	{"local-iso", nil, func(v victim) { v.entry["node_name"] = "pve2" }, "VM can't migrate with a local ISO", []string{pvesim.InstallerISO}},
	{"misspelt", values{"memory_mb": 8192}, func(v victim) {
		delete(v.entry, "memory_mb")
		v.entry["memroy_mb"] = 8192
	}, "Unknown field", []string{`"memory_mb"`}},
}

func TestUpdates(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("innocent")
	for _, s := range updates {
		f.AddVM(s.name, s.entry)
	}
	// Consent for one VM is none for another, and none lifts Proxmox's protection.
	args := run(f, "--allow=protected:detach,innocent:replace,innocent:recreate")
	f.Apply(run(f)...).OK()
	f.VMs["innocent"]["cores"] = 4
	for _, s := range updates {
		s.spoil(victim{Fleet: f, name: s.name, entry: f.VMs[s.name], vmid: f.Guest(s.name).VMID})
	}
	refused(t, f, updates, args)

	// Each of these faults belongs to a VM that the run below does not change.
	f.VMs["twin"] = maps.Clone(f.VMs["innocent"])
	contains(t, f.Apply("innocent").OK().Warnings, "memroy_mb", "Entry has left the tfvars", "Two entries have one address")

	// Nor does consent to destroy reach a stranger or a protected VM.
	refused(t, f, []scenario{
		{name: "stranger", summary: "Another guest has this VMID"},
		{name: "protected", summary: "VM is protected", words: []string{"destroy it"}},
	}, []string{"stranger", "protected", "--state=absent", "--allow=stranger:destroy,protected:destroy"})

	// The ways on that the messages name lead on.
	f.Apply("stranger", "--state=forgotten", "--allow=stranger:forget").OK()
	f.VMs["hand-disk"]["extra_disks"] = values{"found": disk("scsi5", 9)}
	byHand := f.Guest("hand-disk").Volume("scsi5")
	result := f.Apply("stranger", "hand-disk", "detached", "replaced", "vanished", "--allow=detached:detach,replaced:replace,vanished:recreate").OK()
	contains(t, result.Change("hand-disk").Notes, "scsi5 is attached already (9G, local-zfs)")
	if f.Guest("hand-disk").Volume("scsi5") != byHand || f.Guest("stranger").VMID == f.Guest("someone-elses").VMID {
		t.Errorf("a disk or a VM was mistaken for another: %+v", f.Sim.Guests())
	}
	if g := f.Guest("detached"); g.Volume("scsi2") != "" || g.Volume("unused0") == "" || f.Guest("replaced").VMID != 900 || !f.Guest("vanished").Running {
		t.Errorf("consent did not do its work: %+v", f.Sim.Guests())
	}
}

func TestARenamedEntryMakesNoTwin(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("web01")
	f.Apply("web01").OK()
	f.VMs = map[string]values{"auth01": entry}
	refused(t, f, []scenario{{name: "auth01", summary: "Address is taken", words: []string{"state mv web01 auth01"}}}, run(f))
	f.CLI("state", "mv", "web01", "auth01").OK()
	contains(t, f.Plan("auth01").OK().Change("auth01").Reasons, "name web01 -> auth01")
}

func TestWhatProxmoxSpellsOtherwiseConverges(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("id01", values{"extra_disks": values{"a": disk("virtio0", 5), "b": disk("sata0", 5)}})
	f.Apply("id01").OK()
	entry["tags"] = []string{"DB"}
	f.Apply("id01").OK()
	f.Apply("id01").Unchanged()
}

func TestTwoHostsWithOneVMName(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	other := f.Host("id01")
	other["inventory_hostname"], other["serverHostname"] = "other", "ID01"
	for _, check := range []bool{true, false} {
		f.Module(values{"hosts": []values{f.Host("id01"), other}, "_ansible_check_mode": check}).Refused("Two hosts have one VM name", "other")
	}
	f.NoWrites()
}

func TestISOsAndRestarts(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("id01")
	f.Apply("id01").OK()

	f.Servers["pve"]["installer_iso"] = "local:iso/fleet-nixos-instaler.iso"
	refused(t, f, []scenario{{name: "id01", summary: "ISO is missing", words: []string{`Did you mean "` + pvesim.InstallerISO}}}, run(f))
	delete(f.Servers["pve"], "installer_iso")

	entry["cores"] = 4
	refused(t, f, []scenario{{name: "id01", summary: "Running VM would go down", words: []string{"cores 2 -> 4"}}}, run(f, "--restart=refuse"))

	f.Sim.RemoveVolume(pvesim.InstallerISO)
	refused(t, f, []scenario{{name: "id01", summary: "ISO is missing", words: []string{"to start"}}}, run(f))
}
