package silence

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// In these scenes the provider waits for a guest's lock, and takes any error for "not yet".

const (
	clone = `resource "proxmox_virtual_environment_vm" "a" {
	  name      = "a"
	  node_name = "pve1"
	  clone { vm_id = 9000 }
	}`
	container = `resource "proxmox_virtual_environment_container" "a" {
	  node_name    = "pve1"
	  unprivileged = true
	  description  = "first"
	  initialization { hostname = "a" }
	  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
	  disk { datastore_id = "local-zfs" }
	}`
)

// lockScene is silent from the provider's first look at the lock. The run after it must finish the change.
func lockScene(before, after, write string) func(*testing.T) {
	return func(t *testing.T) {
		config := fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer + before)}}
		f := testkit.NewFleet(t, testkit.FleetOptions{Config: config})
		f.Sim.AddGuest(pvesim.Guest{VMID: 9000, Config: map[string]string{"template": "1", "scsi0": "local-zfs:4"}})
		f.Sim.AddFile("local:vztmpl/debian.tar.zst")
		f.Apply("--all").OK()
		f.WriteFile(filepath.Join("config", "envs", "prod", "main.tf"), testkit.OneServer+after)
		written, looked := from(write)(), from("/status/current")()
		result := applyInSilence(t, f, func(r pvesim.Request) bool {
			if r.Method == http.MethodGet {
				return written(pvesim.Request{}) && looked(r)
			}
			return written(r) && looked(r)
		})
		if text := fmt.Sprint(result.Errors.Err()); result.Code == 0 || !strings.Contains(text, "kept asking") {
			t.Errorf("want a failure with what the provider waited for: %v", result)
		}
		f.Sim.SetHooks(pvesim.Hooks{})
		if f.Apply("--all").OK(); !f.Guest("a").Running {
			t.Error("the guest is off")
		}
		f.Plan("--all").Unchanged()
	}
}
