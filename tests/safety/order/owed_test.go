package order_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const owedOutside = "Restart owed outside this run"

func TestNoRestartIsOwedToAVMThatIsGone(t *testing.T) {
	t.Parallel()
	f := madeFleet(t, testkit.FleetOptions{}, "a")
	f.Apply("a", "--restart=defer").OK()
	f.Sim.Inject(pvesim.Fault{Path: "/config", VMID: f.Guest("a").VMID, Times: pvesim.Always})
	if o := f.Plan("a"); o.Code == 0 || strings.Contains(o.Stdout, owedOutside) {
		t.Errorf("a failed VM is still in the run: %v", o)
	}

	f.Sim.Reset()
	f.Sim.Remove(f.Guest("a").VMID)
	delete(f.VMs, "a")
	f.Tofu(testkit.TofuVersions[0]).Apply()
	if o := f.Apply("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("got %v", o.Warnings)
	}
}

func TestAnOwedRestartFollowsAMovedBlock(t *testing.T) {
	t.Parallel()
	const vm = "proxmox_virtual_environment_vm"
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer)}}})
	declare := func(name string, cores int) {
		f.WriteFile("config/envs/prod/vm.tf", fmt.Sprintf(`
resource "terraform_data" "other" {}
resource %q %q {
  name      = "a"
  node_name = "pve1"
  cpu { cores = %d }
}`, vm, name, cores))
	}
	declare("old", 2)
	f.Apply("--all").OK()
	declare("old", 4)
	f.Apply("--all", "--restart=defer").OK()
	declare("new", 4)
	f.WriteFile("config/envs/prod/moved.tf", fmt.Sprintf("moved {\nfrom = %[1]s.old\nto = %[1]s.new\n}", vm))
	f.Apply("--all", "--restart=defer").OK()

	for want, o := range map[string]*testkit.Outcome{
		"owed to a.":                  f.Apply("--extra-target", "terraform_data.other"),
		vm + ".new is owed a restart": f.CLI("doctor"),
		"restart owed":                f.CLI("list"),
	} {
		if !strings.Contains(o.Stdout, want) {
			t.Errorf("want %q from %v", want, o)
		}
	}
	f.Sim.Reset()
	if o := f.Apply("--all").OK(); strings.Contains(o.Stdout, owedOutside) || len(f.Sim.PowerActions("a")) != 2 {
		t.Errorf("a felt %q in %v", f.Sim.PowerActions("a"), o)
	}
}
