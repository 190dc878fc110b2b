// Package together_test runs the real binary several times at once on one state, in a file and in PostgreSQL.
package together_test

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// onBoth plays a test on both backends that can be shared, or on one of them in turn.
func onBoth(t *testing.T, test func(t *testing.T, options testkit.FleetOptions)) {
	t.Helper()
	t.Parallel()
	for i, backend := range []string{"file", "postgres"} {
		if !testkit.InTurn(testkit.Number(t.Name())+i, 2) {
			continue
		}
		t.Run(backend, func(t *testing.T) {
			var options testkit.FleetOptions
			if backend == "postgres" {
				options.Database = testkit.Postgres(t)
			}
			test(t, options)
		})
	}
}

func newFleet(t *testing.T, options testkit.FleetOptions, names ...string) *testkit.Fleet {
	t.Helper()
	f := testkit.NewFleet(t, options)
	for _, name := range names {
		f.AddVM(name)
	}
	return f
}

// madeFleet returns a fleet whose VMs run, and whose entries then ask for a restart.
func madeFleet(t *testing.T, options testkit.FleetOptions, names ...string) *testkit.Fleet {
	t.Helper()
	f := newFleet(t, options, names...)
	f.Apply(names...).OK()
	f.Sim.Reset()
	for _, name := range names {
		f.VMs[name]["cores"] = 4
	}
	return f
}

// starts holds the start of each named guest open, until it is released.
type starts struct {
	reached, released map[string]chan struct{}
	release           map[string]func()
}

func holdStarts(t *testing.T, f *testkit.Fleet, names ...string) starts {
	t.Helper()
	s := starts{map[string]chan struct{}{}, map[string]chan struct{}{}, map[string]func(){}}
	reach := map[string]func(){}
	for _, name := range names {
		reached, released := make(chan struct{}), make(chan struct{})
		s.reached[name], s.released[name] = reached, released
		reach[name] = sync.OnceFunc(func() { close(reached) })
		s.release[name] = sync.OnceFunc(func() { close(released) })
		t.Cleanup(s.release[name])
	}
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if !strings.HasSuffix(r.Path, "/status/start") {
			return
		}
		for _, g := range f.Sim.Guests() {
			if name := g.Name(); g.VMID == r.VMID && slices.Contains(names, name) {
				reach[name]()
				<-s.released[name]
			}
		}
	}})
	return s
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// authors returns who is named in the history, oldest first.
func authors(t *testing.T, f *testkit.Fleet) (names []string) {
	t.Helper()
	var history struct {
		Versions []struct{ Who string }
	}
	if err := json.Unmarshal([]byte(f.CLI("state", "history", "--json").OK().Stdout), &history); err != nil {
		t.Fatal(err)
	}
	for _, v := range history.Versions {
		names = append(names, v.Who)
	}
	return names
}

// mostDown returns how many guests were off at once.
func mostDown(f *testkit.Fleet) (most int) {
	down := map[string]bool{}
	for _, e := range f.Sim.Events(pvesim.Power) {
		if down[e.Name] = true; e.Action == "start" {
			delete(down, e.Name)
		}
		most = max(most, len(down))
	}
	return most
}
