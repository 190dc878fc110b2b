package preflight

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/review"
	"fleet.vms/tests/kit/testkit"
)

// These tests are of proxmox_cloned_vm and proxmox_vm, whose devices are keyed by slot.

const (
	clonedType = "proxmox_cloned_vm"
	bareType   = "proxmox_vm"
	fromData   = "clone = { source_vm_id = 9004 };"
)

func keyed(typ, name, arguments string) string {
	if !strings.HasPrefix(arguments, onSecond) {
		arguments = `node_name = "pve1";` + arguments
	}
	return fmt.Sprintf("resource %q %q {;name = %q;stop_on_destroy = true;%s;}", typ, name, name, arguments)
}

func ofType(typ string, more ...string) []string {
	return append([]string{"--all", "--target=" + typ + ".{name}", "--parallelism=32"}, more...)
}

// withDataTemplate has the usual templates, and 9004 with a second disk.
func withDataTemplate(t *testing.T) *testkit.Fleet {
	f := flat(t, cluster())
	addTemplates(f.Sim)
	f.Sim.AddGuest(pvesim.Guest{VMID: 9004, Config: map[string]string{
		"template": "1", "scsi0": "local-zfs:4", "scsi1": "local-zfs:8", "net0": "virtio,bridge=vmbr0",
	}})
	return f
}

// refusedFor checks that each VM has a refusal with its words, and that nothing else is refused.
func refusedFor(t *testing.T, o *testkit.Outcome, want map[string]string) {
	t.Helper()
	found := map[string]bool{}
	for _, f := range o.Refused().Errors {
		words, wanted := want[f.VM]
		if !wanted || f.Next == "" {
			t.Errorf("not wanted, or with no next step: %v", f)
		}
		found[f.VM] = found[f.VM] || strings.Contains(f.Error(), words)
	}
	for vm, words := range want {
		if !found[vm] {
			t.Errorf("want %q for %s in:\n%s", words, vm, o.Msg)
		}
	}
}

func TestAClonedVMLosesNoDiskWithoutConsent(t *testing.T) {
	t.Parallel()
	f := withDataTemplate(t)
	edits := map[string][2]string{
		"deleted":  {"", `delete = { disk = ["scsi1"] }`},
		"covered":  {stopped, stopped + `cdrom = { scsi1 = { file_id = "none" } }`},
		"swapped":  {"", `disk = { scsi1 = { file = "local-zfs:vm-9003-disk-0" } }`},
		"again":    {`delete = { disk = ["scsi1"] }`, `delete = { disk = ["scsi1"] };` + plain},
		"unlisted": {`disk = { scsi1 = { size_gb = 9 } }`, ""},
	}
	write := func(side int) {
		var blocks []string
		for name, e := range edits {
			blocks = append(blocks, keyed(clonedType, name, fromData+e[side]))
		}
		configure(f, blocks...)
	}
	write(0)
	f.Apply(ofType(clonedType)...).OK()
	f.Sim.Set(f.Guest("again").VMID, map[string]string{"scsi1": "local-zfs:2"}) // each update sends its delete again
	before := map[string]string{}
	for name := range edits {
		before[name] = f.Guest(name).Volume("scsi1")
	}
	write(1)
	f.Sim.Reset()
	const loss = "would lose scsi1"
	refusedFor(t, f.Apply(ofType(clonedType)...),
		map[string]string{"deleted": loss, "covered": loss, "swapped": loss, "again": loss})
	f.NoWrites()

	f.Apply(ofType(clonedType, "--allow=deleted:detach,covered:detach,swapped:detach,again:detach")...).OK()
	for name, volume := range before {
		if kept := f.Guest(name).Volume("scsi1") == volume; kept != (name == "unlisted") {
			t.Errorf("%s had %s, and has %v", name, volume, f.Guest(name).Config)
		}
	}
	f.TofuPlansNoChange()
}

func TestAClonedVMGetsNoBlankDiskForOneThatItLost(t *testing.T) {
	t.Parallel()
	f := withDataTemplate(t)
	const disk = fromData + `disk = { scsi2 = { datastore_id = "local-zfs", size_gb = 3 } };`
	configure(f, keyed(clonedType, "a", disk))
	f.Apply(ofType(clonedType)...).OK()
	g := f.Guest("a")
	f.Sim.Set(g.VMID, map[string]string{"scsi2": ""})
	f.Sim.Reset()
	configure(f, keyed(clonedType, "a", disk+plain)) // the provider misses the disk only in its next write
	f.Apply(ofType(clonedType)...).Refused(fmt.Sprintf("qm set %d --scsi2 %s", g.VMID, g.Volume("scsi2")), "a:recreate")
	f.NoWrites()
}

func TestAClonedVMsImpactIsWhatTheProviderDoes(t *testing.T) {
	t.Parallel()
	const typ = "proxmox_virtual_environment_cloned_vm"
	f := withDataTemplate(t)
	wired := fromData + `network = { net0 = { bridge = "vmbr0" } };`
	configure(f, keyed(typ, "grown", wired), keyed(typ, "ended", fromData), keyed(typ, "begun", fromData+stopped))
	f.Apply(ofType(typ)...).OK()
	mac := f.Guest("grown").MAC("net0")
	configure(f, keyed(typ, "grown", wired+"cpu = { cores = 2 }"), keyed(typ, "ended", fromData+stopped),
		keyed(typ, "begun", fromData))
	f.Sim.Reset()
	refusedFor(t, f.Apply(ofType(typ, "--restart=refuse")...), map[string]string{"ended": "would go down"})
	f.NoWrites()

	o := f.Apply(ofType(typ)...).OK()
	impacts := map[string]review.Impact{"grown": review.ImpactLive, "ended": review.ImpactStop, "begun": review.ImpactStart}
	for name, want := range impacts {
		calls := f.Sim.PowerActions(name)
		if got := o.Change(name).Impact; got != want || (len(calls) == 0) != (want == review.ImpactLive) {
			t.Errorf("%s: the plan says %s, want %s; its power calls are %v", name, got, want, calls)
		}
	}
	notes, g := strings.Join(o.Change("grown").Notes, "\n"), f.Guest("grown")
	if !strings.Contains(notes, "until you do: cpu") || g.Pending["cores"] != "2" {
		t.Errorf("pending is %v, and the notes say: %s", g.Pending, notes)
	}
	if !strings.Contains(notes, "net0 has no mac_address") || g.MAC("net0") == mac {
		t.Errorf("its MAC went from %s to %s, and the notes say: %s", mac, g.MAC("net0"), notes)
	}
}

func TestAClonedVMHasTheOtherGuards(t *testing.T) {
	t.Parallel()
	f := withDataTemplate(t)
	var blocks []string
	for _, name := range []string{"shrunk", "moved", "vanished", "strayed", "replaced", "dropped", "locked", "open"} {
		blocks = append(blocks, keyed(clonedType, name, fromData+stopped))
	}
	configure(f, blocks...)
	f.Apply(ofType(clonedType)...).OK()
	f.Sim.Remove(f.Guest("vanished").VMID)
	f.Sim.Move(f.Guest("strayed").VMID, "pve2")
	f.Sim.Edit(f.Guest("locked").VMID, func(g *pvesim.Guest) { g.Config["lock"] = "backup" })
	rows := map[string][2]string{
		"shrunk":   {fromData + `disk = { scsi1 = { size_gb = 2 } }`, "Disk would be shrunk"},
		"moved":    {fromData + `disk = { scsi1 = { datastore_id = "nfs" } }`, "moves no disk"},
		"vanished": {fromData, "VM has vanished"},
		"strayed":  {fromData, "VM is on another node"},
		"replaced": {"clone = { source_vm_id = 9000 }", "would be replaced"},
		"locked":   {fromData + plain, "VM is locked"},
		"open":     {fromData + "delete = { disk = terraform_data.v.output }", "Disks are not known yet"},
		"taken":    {fromData + "id = 9003", "VMID is taken"},
		"small":    {fromData + `disk = { scsi1 = { size_gb = 2 } }`, "8 or more"},
		"orphan":   {"clone = { source_vm_id = 9999 }", "Template is missing"},
		"early":    {`clone = { source_vm_id = 9001, snapshot_name = "gone" }`, `no snapshot "gone"`},
		"far":      {onSecond + `clone = { source_vm_id = 9000, source_node_name = "pve1" }`, "only node pve1 has"},
		"unwired":  {fromData + `network = { net2 = { bridge = "vmbr9" } }`, `net2 on "vmbr9"`},
		"no-iso":   {fromData + `cdrom = { ide2 = { file_id = "local:iso/gone.iso" } }`, "ISO is missing"},
		"covered":  {fromData + `cdrom = { scsi1 = { file_id = "none" } }`, "without some of its source's disks"},
	}
	blocks = []string{computed(`["scsi1"]`)}
	want := map[string]string{"dropped": "would be destroyed"}
	for name, row := range rows {
		blocks = append(blocks, keyed(clonedType, name, row[0]))
		want[name] = row[1]
	}
	configure(f, blocks...)
	f.Sim.Reset()
	refusedFor(t, f.Apply(ofType(clonedType)...), want)
	f.NoWrites()
}

func TestABareVMHasTheGuards(t *testing.T) {
	t.Parallel()
	const long = "proxmox_virtual_environment_vm2"
	f := flat(t, cluster())
	// Left to choose, the provider and we would both begin at the lowest free VMID.
	others := keyed(long, "long", "") + ";" + block("classic", stopped)
	configure(f, keyed(bareType, "app", ""), others)
	f.Apply(ofType(bareType)...).OK()
	if guests := f.Sim.Guests(); len(guests) != 3 {
		t.Fatalf("want three guests: %v", guests)
	}
	f.TofuPlansNoChange()
	vmid := f.Guest("app").VMID
	f.Sim.Set(vmid, map[string]string{"ide0": "local-zfs:2"})
	f.Sim.SetRunning(vmid, true)
	f.Sim.Reset()

	configure(f, keyed(bareType, "app", `cdrom = { ide0 = { file_id = "none" } }`), others)
	f.Apply(ofType(bareType)...).Refused("would lose ide0")
	configure(f, keyed(bareType, "app", onSecond), others)
	f.Apply(ofType(bareType)...).Refused("does not migrate a proxmox_vm", "guests.tf")
	configure(f, others)
	f.Apply(ofType(bareType, "--allow=app:destroy", "--restart=refuse")...).Refused("Running VM would go down")
	f.NoWrites()

	volume := f.Guest("app").Volume("ide0")
	notes := f.Apply(ofType(bareType, "--allow=app:destroy")...).OK().Change("app").Notes
	erases := func(note string) bool { return strings.Contains(note, "erases "+volume) }
	if _, left := f.Sim.Guest(vmid); left || !slices.ContainsFunc(notes, erases) {
		t.Errorf("it is left: %v; the notes are %q", left, notes)
	}
}

func TestAGuestIsNotTakenInUnderASecondType(t *testing.T) {
	t.Parallel()
	classic := block("app", "vm_id = 300;"+stopped)
	f := edited(t, classic, classic+";"+keyed(bareType, "twin", "")+`;import {;to = proxmox_vm.twin;id = "pve1/300";}`)
	f.Apply(everything...).Refused("One VM is at two addresses")
	f.NoWrites()
}
