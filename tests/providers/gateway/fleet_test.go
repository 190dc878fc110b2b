// Package gateway tests that the real provider connects, logs in and sends files under fleet-vms as it does under
// tofu, although all of its requests pass through our process.
package gateway

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	byToken = "api_token = var.server_api_tokens.pve"
	oneVM   = `
resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 7100
  cpu { cores = var.cores }
}
`
)

// newFleet returns a fleet whose provider block has these settings besides the endpoint.
func newFleet(t *testing.T, settings string, resources ...string) *testkit.Fleet {
	t.Helper()
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{}})
	configure(f, settings, resources...)
	return f
}

func configure(f *testkit.Fleet, settings string, resources ...string) {
	f.WriteFile("config/envs/prod/main.tf", testkit.Declarations+fmt.Sprintf(`
variable "cores" { default = 1 }
provider "proxmox" {
  endpoint = var.servers.pve.endpoint
  insecure = var.servers.pve.insecure
  %s
}
`, settings)+strings.Join(resources, ""))
}

// makeAndRestart takes oneVM through the provider's reads and writes, and through our own. It returns all output.
func makeAndRestart(t *testing.T, f *testkit.Fleet) string {
	t.Helper()
	made := f.Apply("--all").OK()
	f.Vars["cores"] = 2
	changed := f.Apply("--all", "--last", "proxmox_virtual_environment_vm.web").OK() // so that the restart is ours to do
	if cores := f.Guest("web").Config["cores"]; cores != "2" {
		t.Errorf("web has %s cores, want 2", cores)
	}
	if actions := f.Sim.PowerActions("web"); len(actions) != 3 || !f.Guest("web").Running {
		t.Errorf("web went through %v, want a start and one restart", actions)
	}
	if warnings := slices.Concat(made.Warnings, changed.Warnings); len(warnings) > 0 {
		t.Errorf("want no warning, such as that of a check that could not log in: %q", warnings)
	}
	f.TofuPlansNoChange()
	return made.String() + changed.String()
}

// file returns the simulator's file with this ID, and fails the test if there is none.
func file(t *testing.T, f *testkit.Fleet, id string) pvesim.Volume {
	t.Helper()
	files := f.Sim.Files()
	i := slices.IndexFunc(files, func(v pvesim.Volume) bool { return v.ID == id })
	if i < 0 {
		t.Fatalf("Proxmox has no %s among %v", id, files)
	}
	return files[i]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
