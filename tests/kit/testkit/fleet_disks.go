package testkit

import (
	"slices"
	"strings"
)

// Disks returns what a VM's disks hold, by slot: each number stands for a volume's data, whatever its name.
// Unused volumes are among them, and CDs and the cloud-init drive are not.
func (f *Fleet) Disks(name string) map[string]int {
	f.t.Helper()
	g := f.Guest(name)
	data := map[string]int{}
	for key := range g.Config {
		if v, ok := f.Sim.Disk(g.VMID, key); ok && v.VMID != 0 && !strings.Contains(v.ID, "cloudinit") {
			data[key] = v.Data
		}
	}
	return data
}

// NoStrayVolumes fails the test if a volume is attached to no guest.
func (f *Fleet) NoStrayVolumes() {
	f.t.Helper()
	var attached []string
	for _, g := range f.Sim.Guests() {
		for key := range g.Config {
			if !strings.HasPrefix(key, "unused") {
				attached = append(attached, g.Volume(key))
			}
		}
	}
	for _, v := range f.Sim.Volumes() {
		if !slices.Contains(attached, v.ID) {
			f.t.Errorf("%s is attached to no guest", v.ID)
		}
	}
}
