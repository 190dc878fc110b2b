package guards

import (
	"fmt"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestAVMAtTwoAddressesIsNotDestroyed(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("live")
	f.Apply("live").OK()
	f.AddVM("stale")
	id := fmt.Sprint("pve1/", f.Guest("live").VMID)
	f.Tofu(testkit.TofuVersions[0]).Run("import", `module.vm["stale"].proxmox_virtual_environment_vm.this`, id).OK()

	twice := []scenario{{name: "stale", summary: "One VM is at two addresses", words: []string{`module.vm["live"]`, "stale:forget"}}}
	refused(t, f, twice, []string{"stale", "--state=absent", "--allow=stale:destroy"})
	f.Apply("stale", "--state=forgotten", "--allow=stale:forget").OK()
	f.Apply("live", "--state=absent", "--allow=live:destroy").OK()
}
