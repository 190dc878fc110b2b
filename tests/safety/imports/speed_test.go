package imports

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"fleet.vms/tests/kit/testkit"
)

// The clock counts only in a whole run, with 200 guests. The calls to Proxmox count in every run.
func TestAnImportCostsAtMostTwoPlans(t *testing.T) {
	guests, rounds := 10, 1
	if testkit.Whole() {
		guests, rounds = 200, 3
	}
	r := newRigOf(t, fstest.MapFS{"envs/prod/main.tf": {Data: []byte(requirement)}}, "")
	r.Sim.SetLatency(5 * time.Millisecond) // as in the benchmarks
	for n := range guests {
		r.Sim.AddVM(100+n, fmt.Sprintf("vm%03d", n))
	}
	r.run(2, "import", "vm000", "--check") // It installs the provider.

	type cost struct {
		time  time.Duration
		calls int
	}
	measure := func(least *cost, args ...string) {
		r.Sim.Reset()
		began := time.Now()
		r.CLI(args...).OK()
		if took := time.Since(began); least.time == 0 || took < least.time {
			*least = cost{took, r.Sim.Requests()}
		}
	}
	var imported, planned, replanned cost
	for range rounds {
		files, _ := filepath.Glob(r.path("imported-*")) // The pattern is valid.
		for _, path := range append(files, filepath.Dir(r.StateFile)) {
			if err := os.RemoveAll(path); err != nil {
				t.Fatal(err)
			}
		}
		measure(&imported, "import", "--all")
		measure(&planned, "plan", "--all")
		measure(&replanned, "plan", "--all") // It remembers what the provider said the first time.
	}
	t.Logf("%d guests: import %v and %d calls, plan %v, plan again %v and %d calls",
		guests, imported.time, imported.calls, planned.time, replanned.time, replanned.calls)
	if imported.calls > 2*replanned.calls || testkit.Whole() && imported.time > 2*replanned.time {
		t.Error("the import costs more than two plans")
	}
}
