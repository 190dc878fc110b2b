package guards

import (
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestARenamedServerIsCheckedAsUnderItsOldKey(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	scenarios := []scenario{
		{"moved", values{"vm_id": 500}, func(v victim) {
			v.Sim.AddVM(600, "someone-elses")
			v.entry["vm_id"] = 600
		}, "VMID is taken", []string{"someone-elses"}},
		{"shrunk", nil, func(v victim) { v.entry["docker_disk_gb"] = 10 }, "Disk would be shrunk", nil},
		{"swapped", nil, func(v victim) {
			v.Sim.Remove(v.vmid)
			v.Sim.AddVM(v.vmid, "swapped")
		}, "VM would change its server", nil},
	}
	for _, s := range scenarios {
		f.AddVM(s.name, s.entry)
	}
	f.Apply(run(f)...).OK()
	f.RenameServer("pve", "renamed")
	for _, s := range scenarios {
		s.spoil(victim{Fleet: f, name: s.name, entry: f.VMs[s.name], vmid: f.Guest(s.name).VMID})
	}
	refused(t, f, scenarios, run(f, "--allow=moved:replace"))
}
