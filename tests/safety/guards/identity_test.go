package guards

import (
	"fmt"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestAVMAtTwoAddressesIsNotChanged(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("live")
	f.Apply("live").OK()
	f.AddVM("stale")
	id := fmt.Sprint("pve1/", f.Guest("live").VMID)
	f.Tofu(testkit.TofuVersions[0]).Run("import", `module.vm["stale"].proxmox_virtual_environment_vm.this`, id).OK()

	twice := []scenario{{name: "stale", summary: "One VM is at two addresses", words: []string{`module.vm["live"]`, "stale:forget"}}}
	refused(t, f, twice, []string{"stale", "--state=absent", "--allow=stale:destroy"})
	refused(t, f, twice, []string{"stale"})
	f.Apply("stale", "--state=forgotten", "--allow=stale:forget").OK()
	f.Apply("live", "--state=absent", "--allow=live:destroy").OK()
}

func TestAVMInTheStateIsNotImportedAgain(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("live")
	f.Apply("live").OK()
	f.AddVM("again")
	f.WriteFile("config/envs/prod/import.tf", fmt.Sprintf(`
import {
  to = module.vm["again"].proxmox_virtual_environment_vm.this
  id = "pve1/%d"
}`, f.Guest("live").VMID))
	f.Sim.Reset()
	f.Apply("again").Refused("One VM is at two addresses", `module.vm["live"]`)
	f.NoWrites()
}

func TestTwoClustersMayHaveOneVMIDAndOneMAC(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	other := f.AddServer("other", pvesim.Options{})
	f.AddVM("a", testkit.Values{"vm_id": 100})
	f.AddVM("b", testkit.Values{"vm_id": 100, "server": "other"})
	f.Apply("--all").OK()
	other.Edit(100, func(g *pvesim.Guest) { g.Config["net0"] = f.Guest("a").Config["net0"] })
	f.Apply("b").OK()
	f.Apply("a", "--state=absent", "--allow=a:destroy").OK()
	if len(other.Guests()) != 1 || len(f.Sim.Guests()) != 0 {
		t.Errorf("got %v and %v", f.Sim.Guests(), other.Guests())
	}
}

func TestForgettingOneOfTwoAddressesKeepsTheOwedRestart(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("old")
	f.Apply("old").OK()
	entry["cores"] = 4
	f.Apply("old", "--restart=defer").OK()
	f.VMs = map[string]testkit.Values{"new": entry}
	id := fmt.Sprint("pve1/", f.Guest("old").VMID)
	f.Tofu(testkit.TofuVersions[0]).Run("import", `module.vm["new"].proxmox_virtual_environment_vm.this`, id).OK()

	f.Apply("old", "--state=forgotten", "--allow=old:forget").OK()
	contains(t, f.Plan("new").OK().Change("new").Reasons, "restart owed")
}
