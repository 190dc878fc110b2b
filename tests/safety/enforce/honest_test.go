package enforce

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// An entry of the HA manager is no guest, but its state is a power call by another route.
func TestAnHAEntryMayAskForTheStateThatItNames(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("web")
	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/ha.tf"), `
		resource "proxmox_virtual_environment_haresource" "web" {
		  provider    = proxmox.server["pve"]
		  resource_id = "vm:${module.vm["web"].vm_id}"
		  state       = "started"
		}`)
	if f.Apply("--all").OK(); f.Sim.Counts()["POST /cluster/ha/resources"] != 1 {
		t.Errorf("it was not made: %v", f.Sim.Writes())
	}
}

func TestAnHAEntryThatStopsARunningGuestSaysSo(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.Sim.AddVM(300, "by-hand")
	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/ha.tf"), `
		resource "proxmox_virtual_environment_haresource" "web" {
		  provider    = proxmox.server["pve"]
		  resource_id = "vm:300"
		  state       = "stopped"
		}`)
	if table := strings.Join(f.Plan("--all").OK().Table, "\n"); !strings.Contains(table, "HA shuts down the running guest") {
		t.Errorf("the plan does not say so: %s", table)
	}
	f.Apply("--all", "--restart=refuse").Refused("Running VM would go down")
	f.NoWrites()
	f.Sim.SetRunning(300, false)
	f.Apply("--all", "--restart=refuse").OK()
}

func TestAHeadersValueIsMasked(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("web")
	const secret = "the-proxys-own-secret"
	f.Env["PROXMOX_VE_API_HEADERS"] = "X-Access=" + secret
	f.Sim.Inject(pvesim.Fault{Status: 400, Message: "unknown key " + secret, Times: pvesim.Always})
	if said := f.Plan("web").String(); !strings.Contains(said, "unknown key") || strings.Contains(said, secret) {
		t.Errorf("want the reason without the secret: %s", said)
	}
	f.Env["PROXMOX_VE_API_HEADERS"] = "X-Id=1,X-Access: " + secret
	said := f.Plan("web").String()
	if !strings.Contains(said, "entry 2 of PROXMOX_VE_API_HEADERS is not of the form NAME=VALUE") || strings.Contains(said, secret) {
		t.Errorf("want the cause without the secret: %s", said)
	}
}

// The provider has HA migrate a guest that runs. One that is off it takes out of HA, migrates, and puts back.
func TestGuestsUnderHAMayBeMigratedRestartedAndDestroyed(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{
		Sim: pvesim.Options{Nodes: []string{"pve1", "pve2"}},
		Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer + `
			variable "guests" {}
			variable "node" {}
			resource "proxmox_virtual_environment_vm" "a" {
			  for_each  = var.guests
			  name      = each.key
			  node_name = var.node
			  migrate   = true
			  started   = each.value
			  acpi      = var.node == "pve1"
			}
			resource "proxmox_virtual_environment_haresource" "a" {
			  for_each    = var.guests
			  resource_id = "vm:${proxmox_virtual_environment_vm.a[each.key].vm_id}"
			  state       = each.value ? "started" : "stopped"
			}`)}},
	})
	f.Vars["guests"], f.Vars["node"] = testkit.Values{"on": true, "off": false}, "pve1"
	f.Apply("--all").OK()
	f.Vars["node"] = "pve2"
	f.Sim.Reset()
	f.Apply("--all").OK()
	powered(t, f, "on", "stop", "start")
	if on, off := f.Guest("on"), f.Guest("off"); on.Node != "pve2" || off.Node != "pve2" || off.Running {
		t.Errorf("got %+v and %+v", on, off)
	}
	f.Plan("--all").Unchanged()
	f.Vars["guests"] = testkit.Values{}
	const at = `proxmox_virtual_environment_%s.a["%s"]:destroy`
	var consent []string
	for _, name := range []string{"on", "off"} {
		consent = append(consent, "--allow="+fmt.Sprintf(at, "vm", name), "--allow="+fmt.Sprintf(at, "haresource", name))
	}
	if f.Apply(append(consent, "--all")...).OK(); len(f.Sim.Guests()) > 0 {
		t.Errorf("left are %v", f.Sim.Guests())
	}
}

// Without disk hotplug the provider restarts a VM whose disk grows.
func TestARestartThatHangsOnAnUnknownValueIsAnnouncedAndDoneOnlyIfNeeded(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{
		Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer + `
			variable "size" {}
			resource "terraform_data" "late" { input = var.size }
			resource "proxmox_virtual_environment_vm" "a" {
			  for_each  = { cold = "network", hot = "disk" }
			  name      = each.key
			  node_name = "pve1"
			  hotplug   = terraform_data.late.output > 0 ? each.value : "0"
			  disk {
			    interface    = "scsi0"
			    datastore_id = "local-zfs"
			    size         = var.size
			  }
			}`)}},
	})
	f.Vars["size"] = 4
	f.Apply("--all").OK()
	f.Vars["size"] = 5
	f.Sim.Reset()
	f.Apply("--all").OK()
	powered(t, f, "cold", "stop", "start")
	powered(t, f, "hot")
	f.Plan("--all").Unchanged()
}
