package crash_test

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

const unreadSettings = `
resource "proxmox_virtual_environment_vm" "a" {
  name          = "a"
  node_name     = "pve1"
  hotplug       = var.value.a ? "disk,usb" : null
  scsi_hardware = var.value.a ? "virtio-scsi-single" : null
  memory { dedicated = var.value.a ? 65536 : 1024 }
  dynamic "disk" {
    for_each = var.value.a ? ["scsi0"] : ["scsi0", "scsi1"]
    content {
      interface    = disk.value
      datastore_id = "local-zfs"
      size         = 2
    }
  }
}
resource "proxmox_virtual_environment_vm" "b" {
  name      = "b"
  node_name = "pve1"
  cpu { cores = var.value.b }
}`

func TestThePlanAfterARevertAfterTheUnlockHasTheWholeChange(t *testing.T) {
	const a = "proxmox_virtual_environment_vm.a"
	f := flatFleet(t, unreadSettings, values{"a": false, "b": 1})
	smallNode(f)
	f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { delete(g.Config, "scsihw") })
	was, data := f.Guest("a"), diskAt(f, "scsi1")
	f.Vars["value"] = values{"a": true, "b": 1}
	f.Apply("--all", "--last="+a, "--allow="+a+":detach").HostFailed(reverted)
	runsAsBefore(t, f, was)
	holds(t, f, "scsi1", data)

	f.Vars["value"] = values{"a": true, "b": 2}
	f.Apply("b").OK() // which looks at a's restart, and must leave it on record
	says(t, f.Plan("--all", "--diff", "--allow="+a+":detach").OK(), "65536", "scsi1", "hotplug", "scsi_hardware")

	f.Sim.SetNode("pve1", pvesim.NodeLayout{})
	f.Apply("--all", "--allow="+a+":detach").OK()
	if g := f.Guest("a"); g.Config["scsi1"] != "" || g.Config["hotplug"] == "" || g.Config["scsihw"] == "" {
		t.Errorf("got %v", g.Config)
	}
	owesNothing(t, f)
	f.TofuPlansNoChange()
}

const cloneWithAMachine = `
resource "proxmox_virtual_environment_vm" "template" {
  name      = "template"
  node_name = "pve1"
  template  = true
}
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  machine   = var.value ? null : "q35"
  clone { vm_id = proxmox_virtual_environment_vm.template.vm_id }
  memory { dedicated = var.value ? 65536 : 1024 }
}`

func TestThePlanAfterTheRevertOfACloneHasWhatWasTakenOut(t *testing.T) {
	onlyWhole(t)
	f := flatFleet(t, cloneWithAMachine, false)
	smallNode(f)
	was := f.Guest("a")
	f.Vars["value"] = true
	f.Apply("--all", "--restart=defer").OK()
	f.Apply("--all").HostFailed(reverted)
	runsAsBefore(t, f, was)
	says(t, f.Plan("--all", "--diff").OK(), "65536", "q35")
}

// journalFormat returns the highest format among the batches of a journal beside a state file.
func journalFormat(t *testing.T, f *testkit.Fleet) (highest int) {
	t.Helper()
	s, sealErr := seal.Parse(nil, f.Env["TF_ENCRYPTION"], nil)
	batches, err := store.Folder(f.StateFile+".fleet-vms").Load(t.Context(), "journal")
	err = errors.Join(err, sealErr)
	for _, sealed := range batches {
		var batch struct{ Format int }
		opened, openErr := s.Open(sealed, "the journal")
		err = errors.Join(err, openErr, json.Unmarshal(opened.Plain, &batch))
		highest = max(highest, batch.Format)
	}
	if err != nil {
		t.Error(err)
	}
	return highest
}

// The first release can take over from any run that has no operation of a new kind open.
func TestOnlyAnOpenRevertTakesTheJournalOutOfFormatOne(t *testing.T) {
	f := madeFleet(t, "a")
	smallNode(f)
	var mu sync.Mutex
	highest := 0
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if r.IsWrite() {
			mu.Lock()
			defer mu.Unlock()
			highest = max(highest, journalFormat(t, f))
		}
	}})
	for _, step := range []struct {
		field  string
		value  any
		args   string
		fails  string
		format int
	}{
		{"tags", []string{"web"}, "a", "", 1},
		{"cores", 4, "a --on-failure=revert", "", 1},
		{"vm_id", 150, "a --allow=a:replace", "", 1},
		{"memory_mb", tooMuch, "a --restart=defer", "", 1},
		{"memory_mb", tooMuch, "a", reverted, 2},
	} {
		f.VMs["a"][step.field] = step.value
		endsAs(f.Apply(strings.Fields(step.args)...), step.fails)
		mu.Lock()
		if after := journalFormat(t, f); highest != step.format || after > 1 {
			t.Errorf("%s: the journal had format %d during the run, and has %d", step.field, highest, after)
		}
		highest = 0
		mu.Unlock()
	}
}
