// Package drift_test checks that drift lists what others changed, and nothing else.
package drift_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

// wantDrift runs the command, and compares its exit code and all of its lines.
func wantDrift(t *testing.T, f *testkit.Fleet, code int, lines ...string) {
	t.Helper()
	got := f.CLI("drift")
	if diff := cmp.Diff(strings.Join(lines, "\n")+"\n", got.Stdout); diff != "" || got.Code != code {
		t.Errorf("want exit code %d, got %d:\n%s\n%s", code, got.Code, diff, got.Stderr)
	}
}

func TestDriftIsToldFromEditsWhateverTheGuardsSay(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	a := f.AddVM("a", values{"cores": 2, "memory_mb": 2048})
	for _, name := range []string{"gone", "leaving", "moved", "off"} {
		f.AddVM(name)
	}
	f.Apply("--all").OK()
	a["cores"], a["tags"], a["docker_disk_gb"] = 4, []string{"db"}, 50
	delete(f.VMs, "leaving")
	f.AddVM("new")
	wantDrift(t, f, 0, "No drift.")

	vmid := f.Guest("a").VMID
	f.Sim.SetRunning(vmid, false)
	f.Sim.Set(vmid, map[string]string{"memory": "4096", "cores": "3", "usb0": "host=spice", "tags": "db;nixos;tofu"})
	f.Sim.SetRunning(vmid, true)
	f.Sim.Set(f.Guest("off").VMID, map[string]string{"scsi5": "local-zfs:9"})
	f.Sim.Remove(f.Guest("gone").VMID)
	f.Sim.SetRunning(f.Guest("off").VMID, false)
	f.Sim.Move(f.Guest("moved").VMID, "pve2")
	f.Sim.Reset()
	wantDrift(t, f, 2,
		"a  cores: 2 -> 3  [an edit overwrites it]",
		"a  memory_mb: 2048 -> 4096  [an apply undoes it]",
		"a  tags: [nixos, tofu] -> [db, nixos, tofu]  [an apply keeps it]",
		"a  usb0 added: {host=spice}  [an apply undoes it]",
		"gone  deleted  [an apply makes a new one]",
		"moved  node_name: pve1 -> pve2  [an apply keeps it]",
		"off  started: true -> false  [an apply undoes it]",
		fmt.Sprintf("off  scsi5 added: {size=9G, volume=%s}  [an apply keeps it]", f.Guest("off").Volume("scsi5")),
		"Drift: 8 differences in 4 resources.")
	f.NoWrites()

	// A playbook gets the same answer, even from a plan that is refused.
	var listed report.Drift
	if err := json.Unmarshal([]byte(f.CLI("drift", "gone", "--json").Stdout), &listed); err != nil {
		t.Fatal(err)
	}
	refused := f.Module(values{"hosts": "gone", "_ansible_check_mode": true}).Refused("VM has vanished")
	if diff := cmp.Diff(&listed, refused.Drift); diff != "" || len(listed.Found) != 1 {
		t.Errorf("got %+v\n%s", listed, diff)
	}

	f.Sim.Edit(f.Guest("moved").VMID, func(g *pvesim.Guest) { g.HA = true })
	if got := f.CLI("drift", "moved"); got.Code != 0 || !strings.Contains(got.Stdout, "pve2  [ignored, and not counted]") {
		t.Errorf("want a move by HA to be no drift, from %v", got)
	}
	if got := f.CLI("drift", "nobody"); got.Code != 1 {
		t.Errorf("want a name that leads nowhere to fail, from %v", got)
	}
	f.Sim.SetNodeDown("pve2", true)
	if got := f.CLI("drift", "moved", "off"); got.Code != 3 || !strings.Contains(got.Stdout, "moved  not checked: ") ||
		!strings.Contains(got.Stdout, "off  started: ") {
		t.Errorf("want one guest unchecked and the other listed, from %v", got)
	}
}

func TestDriftOutlivesARunThatFailedToUndoIt(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	a := f.AddVM("a", values{"cores": 2})
	f.Apply("a").OK()
	f.Sim.Set(100, map[string]string{"onboot": "0", "tags": "x"})
	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/qemu/100/config", Times: pvesim.Always})
	f.Apply("a").HostFailed("")
	f.Sim.ClearFaults()
	wantDrift(t, f, 2,
		"a  on_boot: true -> false  [an apply undoes it]",
		"a  tags: [nixos, tofu] -> [x]  [an apply undoes it]",
		"Drift: 2 differences in 1 resource.")

	f.Sim.Set(100, map[string]string{"onboot": "1", "tags": "y"})
	wantDrift(t, f, 2, "a  tags: [nixos, tofu] -> [y]  [an apply undoes it]", "Drift: 1 difference in 1 resource.")

	// A restart that is owed is our own doing.
	a["cores"] = 4
	f.Apply("a", "--restart=defer").OK()
	wantDrift(t, f, 0, "No drift.")
}

func TestWhatAKilledRunWroteIsNoDrift(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	a := f.AddVM("a", values{"cores": 2})
	f.Apply("a").OK()
	a["cores"] = 4
	starting, killed := make(chan struct{}), make(chan struct{})
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/status/start") {
			close(starting)
			<-killed
		}
	}})
	run := f.StartApply("a")
	run.Reaches(starting)
	run.Kill()
	close(killed)
	a["cores"] = 2
	wantDrift(t, f, 0, "a  not checked: a run began to change it, and has not finished",
		"Not checked: 1. Of the rest: No drift.")
}

const ownGuests = `
resource "proxmox_virtual_environment_vm" "web" {
  name        = "web"
  node_name   = "pve1"
  description = sensitive("the first secret")
  tags        = ["web"]
  agent { enabled = true }
  network_device { bridge = "vmbr0" }
  lifecycle { ignore_changes = [tags] }
}
resource "proxmox_pool_membership" "web" {
  pool_id = "lab"
  vm_id   = proxmox_virtual_environment_vm.web.vm_id
}
variable "motd" {}
resource "local_file" "motd" {
  filename = var.motd
  content  = "ours"
}`

func TestIgnoredSecretAndOtherResources(t *testing.T) {
	t.Parallel()
	config := fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer + ownGuests)}}
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: config})
	f.Sim.AddPool("lab")
	f.Vars["motd"] = f.Dir + "/motd"
	f.Apply("--all").OK()
	f.Sim.Set(100, map[string]string{"tags": "backup;web"})
	f.Sim.SetAgent("web", pvesim.Agent{Lease: netip.MustParseAddr("192.0.2.77")})
	ignored := "web  tags: [web] -> [backup, web]  [ignored, and not counted]"
	wantDrift(t, f, 0, ignored, "No drift.")

	f.Sim.Set(100, map[string]string{"description": "the second secret"})
	f.WriteFile("motd", "changed")
	wantDrift(t, f, 2, "local_file.motd  deleted  [an apply makes a new one]",
		"web  description: (sensitive) -> (sensitive)  [an apply undoes it]", ignored,
		"Drift: 2 differences in 2 resources.")
}
