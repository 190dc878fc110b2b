package crash_test

import (
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// ownFleet returns a fleet with this text as its configuration.
func ownFleet(t *testing.T, text string, sim pvesim.Options) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	config := fstest.MapFS{"envs/prod/main.tf": {Data: []byte(text)}}
	return testkit.NewFleet(t, testkit.FleetOptions{Config: config, Sim: sim})
}

// flatFleet returns a fleet whose configuration is these resources, which may use var.value.
func flatFleet(t *testing.T, resources string, value any) *testkit.Fleet {
	t.Helper()
	f := ownFleet(t, testkit.OneServer+`variable "value" {}`+resources, pvesim.Options{})
	f.Vars["value"] = value
	f.Apply("--all").OK()
	f.Sim.Reset()
	return f
}

const createFirst = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  vm_id     = var.value
  lifecycle { create_before_destroy = true }
}`

var replaceA = []string{"--all", "--allow=proxmox_virtual_environment_vm.a:replace"}

func TestOneRerunFinishesAReplaceThatCreatesFirst(t *testing.T) {
	f := flatFleet(t, createFirst, 200)
	f.Vars["value"] = 201
	killAfter(t, f, 1, "/qemu", replaceA...)
	f.Apply(replaceA...).OK()
	if g := f.Guest("a"); g.VMID != 201 || !g.Running {
		t.Errorf("got %+v", g)
	}
	f.TofuPlansNoChange()
}

func TestAReplaceThatCreatesFirstSparesTheOldVMIDsNewGuest(t *testing.T) {
	f := flatFleet(t, createFirst, 200)
	f.Vars["value"] = 201
	killAfter(t, f, 1, "/200", replaceA...)
	f.Sim.WaitIdle()
	f.Sim.AddGuest(pvesim.Guest{VMID: 200, Running: true, Config: map[string]string{"name": "a"}})
	f.Sim.Reset()
	f.Apply(replaceA...).OK()
	f.NoWrites()
	if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("a plan still warns: %q", o.Warnings)
	}
}

func TestTheRerunOfADestroySparesASuccessorWithNoProof(t *testing.T) {
	f := flatFleet(t, `
resource "proxmox_virtual_environment_container" "box" {
  count        = var.value
  node_name    = "pve1"
  unprivileged = true
  initialization { hostname = "box" }
  disk { datastore_id = "local-zfs" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
}`, 1)
	destroy := []string{"--all", "--allow=proxmox_virtual_environment_container.box[0]:destroy"}
	f.Vars["value"] = 0
	killAfter(t, f, 1, "/100", destroy...)
	f.Sim.WaitIdle()
	f.Sim.AddGuest(pvesim.Guest{
		VMID: 100, Type: pvesim.Container, Running: true, Config: map[string]string{"hostname": "box", "rootfs": "local-zfs:4"},
	})
	f.Sim.Reset()
	says(t, f.Apply(destroy...).OK(), "VMID has a new guest")
	f.NoWrites()
}

func TestIgnoreChangesDoesNotKeepOffAVMThatWeLeftOff(t *testing.T) {
	f := flatFleet(t, `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  cpu { cores = var.value }
  lifecycle { ignore_changes = [started] }
}`, 2)
	f.Vars["value"] = 4
	killBefore(t, f, "/start", "--all")
	says(t, f.Apply("--all").OK(), "left it down")
	if !f.Guest("a").Running {
		t.Error("it is still off")
	}
	f.TofuPlansNoChange()
}
