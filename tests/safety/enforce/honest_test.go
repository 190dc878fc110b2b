package enforce

import (
	"path/filepath"
	"strings"
	"testing"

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
