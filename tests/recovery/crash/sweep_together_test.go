package crash_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// Here a story's run has two others beside it: one restarts x, and one creates y. Both have begun when it does.
// The second goes on at the story's first write to Proxmox, and so saves while that does. The first is held
// until the story's run has ended, and so has to take the turn, and save, over whatever that left.

const roomForAll = "--max-down=4"

var sharedStories = []story{
	stories[0], stories[1], destroy, diskStories[3],
	keepingData("rebuild", func(_ *testing.T, f *testkit.Fleet) []string {
		f.AddVM("a", withData)
		f.Apply("a").OK()
		return []string{"apply", "a", "--state=rebuilt", "--allow=a:rebuild"}
	}),
}

// deathAt says where a run is to die: at which moment at the API, which save, or which write to the state file.
type deathAt struct{ call, save, tear int }

func TestKillOneOfSeveralRunsAnywhere(t *testing.T) {
	t.Parallel()
	backends := []string{"file", "postgres"}
	for i, s := range sharedStories {
		for j, backend := range backends {
			if !testkit.InTurn(i*len(backends)+j, len(sharedStories)*len(backends)) {
				continue
			}
			t.Run(s.name+"/"+backend, func(t *testing.T) {
				t.Parallel()
				_, _, seen := s.playBesideOthers(t, backend, deathAt{})
				if seen.call == 0 || seen.save == 0 {
					t.Fatalf("saw %d moments at the API and %d saves", seen.call, seen.save)
				}
				random := rand.New(rand.NewPCG(uint64(i), uint64(j)))
				for _, n := range sample(random, seen.call) {
					t.Run(fmt.Sprint("api-", n), func(t *testing.T) { s.spares(t, backend, deathAt{call: n}) })
				}
				for _, n := range sample(random, seen.save) {
					t.Run(fmt.Sprint("save-", n), func(t *testing.T) { s.spares(t, backend, deathAt{save: n}) })
				}
				for n := 1; n <= seen.tear && testkit.Whole(); n++ {
					t.Run(fmt.Sprint("tear-", n), func(t *testing.T) { s.spares(t, backend, deathAt{tear: n}) })
				}
			})
		}
	}
}

// spares kills the story's run, and checks the work of the others before its rerun and after.
func (s story) spares(t *testing.T, backend string, at deathAt) {
	t.Parallel()
	f, args, _ := s.playBesideOthers(t, backend, at)
	noProcessLeft(t, f)
	othersAreStored(t, f)
	if backend == "postgres" {
		f.NewHome()
	}
	f.CLI(append(args, "--lock-timeout=20s")...).OK()
	f.Sim.WaitIdle()
	s.check(t, f)
	powered(t, f, "x", "shutdown", "start")
	powered(t, f, "y", "start")
	sound(t, f)
	f.TofuPlansNoChange()
}

// playBesideOthers makes the three runs, of which the others must end well. It returns how many moments it saw.
func (s story) playBesideOthers(t *testing.T, backend string, at deathAt) (*testkit.Fleet, []string, deathAt) {
	var options testkit.FleetOptions
	if backend == "postgres" {
		options.Database = testkit.Postgres(t)
	}
	f := testkit.NewFleet(t, options)
	args := append(s.prepare(t, f), roomForAll)
	restarted := f.AddVM("x", values{"vm_id": 400})
	f.Apply("x").OK()
	restarted["cores"] = 6
	f.AddVM("y")
	f.Sim.Reset()

	v := newVictim()
	api, saving, tearing := &trigger{victim: v, n: at.call}, &trigger{victim: v, n: at.save}, &trigger{victim: v, n: at.tear}
	x, y := newGate(t), newGate(t)
	f.Sim.SetHooks(hooksBesideOthers(f, api, map[string]*gate{"x": x, "y": y}))
	others := []*testkit.Process{f.StartApply("x", "--who=x's run", roomForAll), f.StartApply("y", "--who=y's run")}
	others[0].Reaches(x.reached)
	others[1].Reaches(y.reached)

	stop := func() { f.Env["PG_CONN_STR"] = f.Database }
	if backend == "postgres" {
		f.Env["PG_CONN_STR"] = watchDatabase(t, f.Database, saving.moment)
	} else {
		stop = watchTurns(t, f.StateFile, saving, tearing)
	}
	killed := v.run(f, args...)
	stop()
	f.Sim.SetTaskTime(0)
	x.open()
	y.open()
	seen := deathAt{api.count(), saving.count(), tearing.count()}
	switch {
	case killed:
		t.Log("killed at", api.where+saving.where+tearing.where)
	case at.call > 0:
		t.Fatalf("the run ended after %d moments at the API", seen.call)
	case at != deathAt{}:
		t.Log("the run ended first: saves are merged when they come close together, and a short one may go unseen")
	}
	for _, other := range others {
		if o := other.Wait().OK(); !o.Changed {
			t.Fatalf("want a change from %v", o)
		}
	}
	return f, args, seen
}

// gate holds the start of a guest.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach = sync.OnceFunc(func() { close(g.reached) })
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

// hooksBesideOthers holds each guest that has a gate, and takes the writes to all else for the victim's.
func hooksBesideOthers(f *testkit.Fleet, api *trigger, gates map[string]*gate) pvesim.Hooks {
	gateOf := func(r pvesim.Request) *gate {
		if g, exists := f.Sim.Guest(r.VMID); exists && gates[g.Name()] != nil {
			return gates[g.Name()]
		}
		return gates[r.Params["name"]]
	}
	return pvesim.Hooks{
		Before: func(r pvesim.Request) {
			switch g := gateOf(r); {
			case !r.IsWrite():
			case g == nil:
				gates["y"].open()
				if api.count()+1 == api.n {
					f.Sim.SetTaskTime(time.Second)
				}
				api.moment(r.Route + " with its task still running")
			case r.Route == "POST /nodes/{node}/qemu/{vmid}/status/start":
				g.reach()
				<-g.opened
			}
		},
		After: func(r pvesim.Request) {
			if r.IsWrite() && gateOf(r) == nil {
				api.moment(r.Route)
			}
		},
	}
}

// othersAreStored reads the state as tofu does, which knows no journal: the others' work must be in the state itself.
func othersAreStored(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	var state struct {
		Outputs struct {
			VMs struct {
				Value map[string]struct {
					VMID int `json:"vm_id"`
				}
			}
		}
		Resources []struct {
			Module, Mode string
			Instances    []struct {
				Attributes struct {
					VMID int `json:"vm_id"`
					CPU  []struct{ Cores int }
				}
			}
		}
	}
	decode(t, f.Tofu(testkit.TofuVersions[0]).Run("state", "pull"), &state)
	cores, vmids := map[string]int{}, map[string]int{}
	for _, r := range state.Resources {
		if vm := r.Instances[0].Attributes; r.Mode == "managed" && len(vm.CPU) > 0 {
			cores[r.Module], vmids[r.Module] = vm.CPU[0].Cores, vm.VMID
		}
	}
	var history struct{ Versions []struct{ Who string } }
	decode(t, f.CLI("state", "history", "--json"), &history)
	for _, name := range []string{"x", "y"} {
		g, module := f.Guest(name), fmt.Sprintf("module.vm[%q]", name)
		if vmids[module] != g.VMID || fmt.Sprint(cores[module]) != g.Config["cores"] {
			t.Errorf("%s is stored as %d with %d cores, and is %d with %s",
				name, vmids[module], cores[module], g.VMID, g.Config["cores"])
		}
		if got := state.Outputs.VMs.Value[name].VMID; got != g.VMID {
			t.Errorf("the output gives %s the VMID %d, want %d", name, got, g.VMID)
		}
		if !slices.Contains(history.Versions, struct{ Who string }{name + "'s run"}) {
			t.Errorf("the history lacks the run for %s: %v", name, history.Versions)
		}
	}
}

func decode(t *testing.T, o *testkit.Outcome, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.OK().Stdout), into); err != nil {
		t.Fatalf("%v in %v", err, o)
	}
}
