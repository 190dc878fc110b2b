package preflight

import (
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

// cluster has a large node, and a small one that lacks most of the first one's bridges.
func cluster() pvesim.Options {
	disks := []string{"images", "rootdir"}
	return pvesim.Options{Layout: &pvesim.Layout{
		Nodes: map[string]pvesim.NodeLayout{
			"pve1": {CPUs: 4, MemoryMB: 65536, Bridges: []pvesim.Bridge{
				{Name: "vmbr0"}, {Name: "vmbr1", VLANAware: true, VIDs: "10-19 30"},
				{Name: "vmbr2", Inactive: true}, {Name: "vmbr3", NoPorts: true},
				{Name: "vmbr4", NoPorts: true, VLANAware: true, VIDs: "10-19"},
			}},
			"pve2": {CPUs: 2, MemoryMB: 65536, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}},
		},
		Stores: map[string]pvesim.StoreLayout{
			"local":     {Type: "dir", Content: []string{"iso", "import", "snippets", "vztmpl"}},
			"local-zfs": {Type: "zfspool", Content: disks, SizeGB: 500},
			"local-lvm": {Type: "lvmthin", Content: disks},
			"nfs":       {Type: "nfs", Content: []string{"images", "iso"}, Shared: true},
		},
		Files: map[string]int64{
			pvesim.InstallerISO: 1 << 20, pvesim.SharedISO: 1 << 20, pvesim.ContainerTemplate: 1 << 20,
			"local:import/cloud.qcow2": 3 << 30, "local:snippets/user.yaml": 100,
		},
	}}
}

func starter(t *testing.T) *testkit.Fleet {
	return testkit.NewFleet(t, testkit.FleetOptions{Sim: cluster()})
}

// refuses checks that a plan and an apply both refuse with these words, and write nothing.
func refuses(f *testkit.Fleet, vm string, words ...string) {
	f.Sim.Reset()
	f.Plan(vm).Refused(words...)
	f.Apply(vm).Refused(words...)
	f.NoWrites()
}

// warns checks that each of the words is in a warning.
func warns(t *testing.T, o *testkit.Outcome, words ...string) {
	t.Helper()
	for _, word := range words {
		if !slices.ContainsFunc(o.Warnings, func(w string) bool { return strings.Contains(w, word) }) {
			t.Errorf("want %q in a warning: %q", word, o.Warnings)
		}
	}
}
