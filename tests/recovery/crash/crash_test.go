// Package crash_test stops the real binary at its worst moments, and checks
// that one more run makes all well. Its sweeps kill a run at each write to Proxmox and each save,
// rerun it once, and check the result with tofu.
package crash_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

// newFleet returns a fleet with its state in a file, and an entry for each name.
func newFleet(t *testing.T, names ...string) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	for _, name := range names {
		f.AddVM(name)
	}
	return f
}

// madeFleet is newFleet with the VMs made, and the simulator's log empty.
func madeFleet(t *testing.T, names ...string) *testkit.Fleet {
	t.Helper()
	f := newFleet(t, names...)
	f.Apply(names...).OK()
	f.Sim.Reset()
	return f
}

// victim is a run that a hook may kill, even before the test has got hold of it.
type victim struct {
	started chan struct{}
	process *testkit.Process
	fails   string // what it is to fail with, if it is not killed
}

func newVictim() *victim { return &victim{started: make(chan struct{})} }

func (v *victim) kill() {
	<-v.started
	v.process.Kill()
}

// run runs a command, and reports whether it was killed. One that was not must succeed.
func (v *victim) run(f *testkit.Fleet, args ...string) (killed bool) {
	v.process = f.Start(args...)
	close(v.started)
	o := v.process.Wait()
	f.Sim.SetHooks(pvesim.Hooks{})
	if o.Code != -1 {
		endsAs(o, v.fails)
	}
	return o.Code == -1
}

// endsAs fails the test unless a host has failed with these words or, with none, the run has succeeded.
func endsAs(o *testkit.Outcome, failure string) {
	if failure == "" {
		o.OK()
	} else {
		o.HostFailed(failure)
	}
}

// killAfter applies, and kills the run when the nth write to a path with this ending has had its effect.
func killAfter(t *testing.T, f *testkit.Fleet, n int, ending string, args ...string) {
	t.Helper()
	v := newVictim()
	f.Sim.SetHooks(pvesim.Hooks{After: onWrite(n, ending, v.kill)})
	if !v.run(f, append([]string{"apply"}, args...)...) {
		t.Fatalf("the run never wrote to %s", ending)
	}
}

// killBefore is killAfter for a write that is refused, and so has no effect.
func killBefore(t *testing.T, f *testkit.Fleet, ending string, args ...string) {
	t.Helper()
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: ending})
	v := newVictim()
	f.Sim.SetHooks(pvesim.Hooks{Before: onWrite(1, ending, v.kill)})
	if !v.run(f, append([]string{"apply"}, args...)...) {
		t.Fatalf("the run never wrote to %s", ending)
	}
	for len(f.Sim.Faults()) > 0 { // the request goes on for a moment after its sender has died
		time.Sleep(time.Millisecond)
	}
}

func onWrite(n int, ending string, do func()) func(pvesim.Request) {
	var mu sync.Mutex
	return func(r pvesim.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.IsWrite() && strings.HasSuffix(r.Path, ending) {
			if n--; n == 0 {
				do()
			}
		}
	}
}

// holdTask keeps each task of one type from its effect, until release is called.
func holdTask(t *testing.T, kind string) (hook func(pvesim.Event), reached <-chan struct{}, release func()) {
	arrived, open := make(chan struct{}), make(chan struct{})
	arrive, release := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(open) })
	t.Cleanup(release)
	return func(e pvesim.Event) {
		if e.Detail == kind {
			arrive()
			<-open
		}
	}, arrived, release
}

// sound fails the test unless Proxmox has exactly the entries' VMs, each once and
// running with nothing pending, no other volume, and nothing is left to do or to settle.
func sound(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	f.Sim.WaitIdle()
	var names []string
	for _, g := range f.Sim.Guests() {
		names = append(names, g.Name())
		if !g.Running || len(g.Pending) > 0 || g.Config["lock"] != "" {
			t.Errorf("%s: running %v, pending %v, lock %q", g.Name(), g.Running, g.Pending, g.Config["lock"])
		}
	}
	if slices.Sort(names); !slices.Equal(names, slices.Sorted(maps.Keys(f.VMs))) {
		t.Fatalf("Proxmox has %q", names)
	}
	for _, volume := range f.Sim.Volumes() {
		if _, ok := f.Sim.Guest(volume.VMID); !ok {
			t.Errorf("%s belongs to no VM", volume.ID)
		}
	}
	if o := f.Plan("--all", "--lock-timeout=5s").Unchanged(); len(o.Warnings) > 0 {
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

func failsAlone(t *testing.T, o *testkit.Outcome, host string, words ...string) {
	t.Helper()
	if o.Failed || !slices.Equal(o.FailedHosts(), []string{host}) {
		t.Fatalf("want %s alone to fail in %v", host, o)
	}
	says(t, o, words...)
}

func powered(t *testing.T, f *testkit.Fleet, name string, want ...string) {
	t.Helper()
	if got := f.Sim.PowerActions(name); !slices.Equal(got, want) {
		t.Errorf("%s felt %q, want %q", name, got, want)
	}
}

// stored returns the attributes of each managed resource, by address, as tofu reads them from the state.
func stored(t *testing.T, f *testkit.Fleet) map[string]values {
	t.Helper()
	var s struct {
		Resources []struct {
			Module, Mode, Name string
			Instances          []struct{ Attributes values }
		}
	}
	if err := json.Unmarshal([]byte(f.Tofu(testkit.TofuVersions[0]).Run("state", "pull").OK().Stdout), &s); err != nil {
		t.Fatal(err)
	}
	all := map[string]values{}
	for _, r := range s.Resources {
		if r.Mode == "managed" {
			all[r.Module+r.Name] = r.Instances[0].Attributes
		}
	}
	return all
}

// noProcessLeft looks, where there is a /proc, for processes that work in the fleet's folder.
func noProcessLeft(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		all, _ := filepath.Glob("/proc/[0-9]*/cwd")
		left := slices.DeleteFunc(all, func(cwd string) bool {
			dir, _ := os.Readlink(cwd)
			return !strings.HasPrefix(dir+"/", f.Dir+"/")
		})
		if len(left) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("processes are left: %v", left)
		}
	}
}
