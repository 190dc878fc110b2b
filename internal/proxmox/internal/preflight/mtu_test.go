package preflight

import (
	"testing"

	"fleet.vms/internal/proxmox/internal/api"
)

func TestAPortHasItsOwnMTUOrThatOfItsLowerDevice(t *testing.T) {
	all := []api.Interface{
		{Name: "eno1", Type: "eth"}, {Name: "bond0", Type: "bond", MTU: 9000}, {Name: "vmbr0", Type: "bridge"},
		{Name: "bond0.20", Type: "vlan", MTU: 4000}, {Name: "vlan30", Type: "vlan", RawDevice: "bond0"},
		{Name: "loop", Type: "vlan", RawDevice: "loop"},
	}
	for port, want := range map[string]int{
		"eno1": 1500, "eno1.10": 1500, "bond0": 9000, "bond0.10": 9000, "bond0.20": 4000, "vlan30": 9000,
		"vmbr0.10": 0, "unlisted": 0, "loop": 0,
	} {
		if got := portMTU(all, port); got != want {
			t.Errorf("%s has %d, want %d", port, got, want)
		}
	}
}
