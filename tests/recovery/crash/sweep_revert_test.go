package crash_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	reverted = "runs on its old settings again"
	tooMuch  = 65536 // MB, on a smallNode
)

// smallNode has too little memory to start a guest with tooMuch, which no check before the write can be sure of.
func smallNode(f *testkit.Fleet) {
	f.Sim.SetNode("pve1", pvesim.NodeLayout{MemoryMB: 32768, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
}

// readyUnlessFourCores returns a vms_ready that a guest fails for as long as it runs on four cores.
func readyUnlessFourCores(t *testing.T, f *testkit.Fleet) []string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g := f.Sim.Named(r.URL.Path[1:])[0]; !g.Running || g.Config["cores"] == "4" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return []string{"--ready=" + server.URL + "/{name}", "--ready-timeout=1s"}
}

func oneDataDisk() values { return values{"data": values{"interface": "scsi2", "size_gb": 5}} }

// runsAsBefore fails the test unless a guest runs on the options that it had, with nothing pending.
func runsAsBefore(t *testing.T, f *testkit.Fleet, was pvesim.Guest, but ...string) {
	t.Helper()
	f.Sim.WaitIdle()
	now := f.Guest(was.Name())
	if !now.Running || len(now.Pending)+len(now.Deleting) > 0 {
		t.Errorf("%s: running %v, pending %v %v", was.Name(), now.Running, now.Pending, now.Deleting)
	}
	for _, options := range []map[string]string{was.Config, now.Config} {
		for key := range options {
			if was.Config[key] != now.Config[key] && !slices.Contains(but, key) {
				t.Errorf("%s of %s was %q, and is %q", key, was.Name(), was.Config[key], now.Config[key])
			}
		}
	}
}

// stillPlanned fails the test unless our plan and tofu's both have these words, and no restart is owed.
func stillPlanned(t *testing.T, f *testkit.Fleet, words ...string) {
	t.Helper()
	owesNothing(t, f)
	says(t, f.Plan("--all", "--allow=a:detach", "--diff").OK(), words...)
	says(t, f.Tofu(testkit.TofuVersions[0]).Run("plan").OK(), words...)
}

// revertStory changes the VM a in a way that does not last, and detaches its data disk along with that.
func revertStory(name string, change values, planned string, scene func(*testing.T, *testkit.Fleet) []string) story {
	return story{
		name: name, fails: reverted,
		prepare: func(t *testing.T, f *testkit.Fleet) []string {
			f.AddVM("a", values{"extra_disks": oneDataDisk()})
			f.Apply("a").OK()
			args := scene(t, f)
			was := f.Guest("a")
			data, _ := f.Sim.Disk(was.VMID, "scsi2")
			scenes.Store(f, before{was, data.Data})
			delete(f.VMs["a"], "extra_disks")
			for field, value := range change {
				f.VMs["a"][field] = value
			}
			return append([]string{"apply", "a", "--allow=a:detach"}, args...)
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			stored, _ := scenes.Load(f)
			was := stored.(before)
			runsAsBefore(t, f, was.guest)
			if now, _ := f.Sim.Disk(was.guest.VMID, "scsi2"); now.Data != was.data || was.data == 0 {
				t.Errorf("scsi2 holds the data %d, and held %d", now.Data, was.data)
			}
			stillPlanned(t, f, planned, "scsi2")
			f.VMs["a"]["extra_disks"] = oneDataDisk()
			for field := range change {
				delete(f.VMs["a"], field)
			}
		},
	}
}

// before is a guest as a story found it, with what its data disk held.
type before struct {
	guest pvesim.Guest
	data  int
}

var scenes sync.Map // by fleet

var revertStories = []story{
	revertStory("refused", values{"memory_mb": tooMuch, "dns_servers": []string{"192.0.2.54"}}, "65536",
		func(_ *testing.T, f *testkit.Fleet) []string {
			smallNode(f)
			return nil
		}),
	revertStory("unready", values{"cores": 4}, "-> 4", func(t *testing.T, f *testkit.Fleet) []string {
		return append(readyUnlessFourCores(t, f), "--on-failure=revert")
	}),
	revertStory("ha", values{"memory_mb": tooMuch}, "65536", func(_ *testing.T, f *testkit.Fleet) []string {
		smallNode(f)
		f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { g.HA = true })
		return nil
	}),
}

func TestKillAnywhereInARevert(t *testing.T) {
	t.Parallel()
	if testkit.Whole() {
		sweep(t, revertStories, "file", "postgres")
	} else {
		sweep(t, revertStories[:1], "postgres")
	}
}

// HA carries out the shutdown that a dead run asked for in its own time, which may be in the middle of the rerun's plan.
func TestAGuestThatGoesOffWhileItIsPlannedKeepsItsWayBack(t *testing.T) {
	f := madeFleet(t, "a")
	was := f.Guest("a")
	smallNode(f)
	f.VMs["a"]["memory_mb"] = tooMuch
	killBefore(t, f, "/status/shutdown", "a")
	var read atomic.Bool
	goOff := sync.OnceFunc(func() { f.Sim.SetRunning(was.VMID, false) })
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/status/current") {
			read.Store(true)
		} else if read.Load() && strings.HasSuffix(r.Path, "/tasks") {
			goOff()
		}
	}})
	failsAlone(t, f.Apply("a"), "a", reverted)
	runsAsBefore(t, f, was)
}
