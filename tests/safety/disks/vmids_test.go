package disks_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const pinnedLinkedClone = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  vm_id     = 300
  clone {
    vm_id = var.value
    full  = false
  }
  lifecycle { ignore_changes = [clone] }
}`

func TestAHelperLeavesASnatchedVMID(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		resources string
		args      []string
	}{
		"a holder": {pinnedClone, replaceA},
		"a donor":  {pinnedLinkedClone, rebuild(justA, keepData)},
	} {
		t.Run(name, func(t *testing.T) {
			f := flat(t, c.resources, 900)
			was := f.Disks("a")
			f.Vars["value"] = 901
			const lowest = 100
			var once sync.Once
			f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
				if testkit.NewVMID(r) == lowest { // Its create does not end, so a run that waited for it would not either.
					once.Do(func() { f.Sim.AddGuest(pvesim.Guest{VMID: lowest, Config: map[string]string{"lock": "create"}}) })
				}
			}})
			f.Apply(c.args...).OK()
			renewed(t, f, "a", was, "scsi0")
			if _, exists := f.Sim.Guest(lowest); !exists {
				t.Error("the other guest is not there")
			}
			for _, w := range f.Sim.Writes() {
				if strings.Contains(w.Path, fmt.Sprint("/qemu/", lowest)) {
					t.Errorf("the other guest got %v", w)
				}
			}
			settled(t, f)
		})
	}
}
