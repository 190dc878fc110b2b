// Package silence tests, with the real limits, that a Proxmox which stops answering ends a run.
package silence

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const limit = 150 * time.Second

// scene is a run that meets silence.
type scene struct {
	vms    int
	edit   testkit.Values
	silent func() func(pvesim.Request) bool // picks the requests that take effect, and get no answer
	says   []string                         // none if the run is to succeed
}

func only(part string) func() func(pvesim.Request) bool {
	return func() func(pvesim.Request) bool {
		return func(r pvesim.Request) bool { return strings.Contains(r.Path, part) }
	}
}

// from picks a request, and all that follow it.
func from(part string) func() func(pvesim.Request) bool {
	return func() func(pvesim.Request) bool {
		var begun atomic.Bool
		return func(r pvesim.Request) bool {
			begun.CompareAndSwap(false, strings.Contains(r.Path, part))
			return begun.Load()
		}
	}
}

// The scenes share one test, since they only wait and so need no turn of their own.
func TestASilentProxmoxEndsARun(t *testing.T) {
	restart := testkit.Values{"cores": 4}
	scenes := map[string]scene{
		"every read":           {30, nil, only("/"), []string{"no answer from https://127.0.0.1", "GET /"}},
		"one shutdown":         {1, restart, only("/status/shutdown"), nil},
		"all from a shutdown":  {2, restart, from("/status/shutdown"), []string{"no answer from", "may be switched off"}},
		"all from a start":     {1, restart, from("/status/start"), []string{"no answer from", "off"}},
		"all from the agent's": {1, restart, afterStart, []string{"no answer from", "GET /"}},
	}
	if testkit.Whole() {
		scenes["every task"] = scene{1, restart, only("/tasks"), nil}
		scenes["every volume"] = scene{60, nil, only("/content/"), []string{"no answer from"}}
		scenes["all from a create"] = scene{0, nil, from("/nodes/pve1/qemu/1"), []string{"no answer from"}}
	}
	var all sync.WaitGroup
	for name, s := range scenes {
		all.Go(func() { t.Run(name, s.play) })
	}
	all.Go(func() { t.Run("a clone's lock", lockScene("", clone, "/clone")) })
	all.Go(func() {
		t.Run("a container's lock", lockScene(container, strings.Replace(container, "first", "next", 1), "/config"))
	})
	all.Wait()
}

// afterStart picks all from the first question to the agent of a guest that was started.
func afterStart() func(pvesim.Request) bool {
	started, asked := from("/status/start")(), from("/agent/")()
	return func(r pvesim.Request) bool { return started(r) && asked(r) }
}

func (s scene) play(t *testing.T) {
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	for i := range s.vms {
		f.AddVM(fmt.Sprint("vm", i))
	}
	f.Apply("--all").OK()
	if s.vms == 0 {
		f.AddVM("vm0")
	}
	for _, entry := range f.VMs {
		for name, value := range s.edit {
			entry[name] = value
		}
	}
	result := applyInSilence(t, f, s.silent())
	if s.says == nil {
		if result.OK(); !f.Guest("vm0").Running {
			t.Error("the VM is off")
		}
	}
	for _, words := range s.says {
		if !strings.Contains(fmt.Sprint(result.Errors.Err()), words) || result.Code == 0 {
			t.Errorf("want a failure with %q from %v", words, result)
		}
	}
}

func applyInSilence(t *testing.T, f *testkit.Fleet, silent func(pvesim.Request) bool) *testkit.Outcome {
	f.Sim.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
		if silent(r) {
			<-t.Context().Done()
		}
	}})
	began := time.Now()
	result := f.Apply("--all")
	if took := time.Since(began); took > limit {
		t.Errorf("it took %s", took)
	} else {
		t.Logf("it took %s: %v", took.Round(time.Second), result.Errors[:min(2, len(result.Errors))].Err())
	}
	return result
}
