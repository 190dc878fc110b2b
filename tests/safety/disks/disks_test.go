// Package disks_test rebuilds and replaces guests, and follows their data by the simulator's identity of each volume.
package disks_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

const keepData = "--keep-disks=scsi2"

// starter returns a fleet of running VMs, each with its data at scsi2.
func starter(t *testing.T, names ...string) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	for _, name := range names {
		f.AddVM(name, values{"extra_disks": values{"data": values{"interface": "scsi2", "size_gb": 50}}})
	}
	f.Apply(names...).OK()
	f.Sim.Reset()
	return f
}

// flat returns a fleet with the templates 900 and 901 on pve1, and these resources made. They may use var.value.
func flat(t *testing.T, resources string, value any) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	text := testkit.OneServer + `variable "value" {}` + resources
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(text)}}})
	for _, vmid := range []int{900, 901} {
		f.Sim.AddGuest(pvesim.Guest{VMID: vmid, Config: map[string]string{
			"name": "golden", "template": "1", "boot": "order=scsi0", "net0": "virtio,bridge=vmbr0",
			"scsi0": "local-zfs:4,discard=on", "scsi2": "local-zfs:2",
		}})
	}
	f.Sim.AddFile("local:import/old.qcow2")
	f.Sim.AddFile("local:import/new.qcow2")
	f.Vars["value"] = value
	f.Apply("--all").OK()
	f.Sim.Reset()
	return f
}

func rebuild(names []string, more ...string) []string {
	args := append(slices.Clone(names), "--state=rebuilt")
	for _, name := range names {
		args = append(args, "--allow="+name+":rebuild")
	}
	return append(args, more...)
}

var justA = []string{"a"}

// renewed fails the test unless a VM has the slots that it had, with other data in exactly these.
func renewed(t *testing.T, f *testkit.Fleet, name string, was map[string]int, slots ...string) {
	t.Helper()
	now := f.Disks(name)
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(now)), func(slot string) bool { return now[slot] == was[slot] })
	if !slices.Equal(changed, slots) || len(now) != len(was) {
		t.Errorf("%s had the data %v and has %v, want %q to be new", name, was, now, slots)
	}
}

// settled fails the test unless nothing is left over, on record or to do.
func settled(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	f.NoStrayVolumes()
	for _, g := range f.Sim.Guests() {
		if strings.HasPrefix(g.Name(), "fleet-vms-") {
			t.Errorf("the helper %s is still there", g.Name())
		}
	}
	if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("a plan still warns: %q", o.Warnings)
	}
}

func says(t *testing.T, o *testkit.Outcome, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(o.Stdout+o.Stderr, word) {
			t.Errorf("want %q from %v", word, o)
		}
	}
}

func fails(t *testing.T, o *testkit.Outcome, words ...string) {
	t.Helper()
	if o.Code != 3 {
		t.Fatalf("want a host to fail in %v", o)
	}
	says(t, o, words...)
}

func powered(t *testing.T, f *testkit.Fleet, name string, want ...string) {
	t.Helper()
	if got := f.Sim.PowerActions(name); !slices.Equal(got, want) {
		t.Errorf("%s felt %q, want %q", name, got, want)
	}
}

// sent returns the values that the writes had for a parameter.
func sent(f *testkit.Fleet, parameter string) (all string) {
	for _, w := range f.Sim.Writes() {
		all += w.Params[parameter] + "\n"
	}
	return all
}
