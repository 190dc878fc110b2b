package crash_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// story is a run to be killed. prepare sets the scene and returns the command line.
type story struct {
	name      string
	stateOnly bool   // it writes nothing to Proxmox
	fails     string // what it says as its host fails, if it is meant to
	prepare   func(t *testing.T, f *testkit.Fleet) []string
	check     func(t *testing.T, f *testkit.Fleet)
	ended     func(f *testkit.Fleet) bool // the killed run has left a rerun nothing to finish; may be nil
}

var stories = []story{
	{
		name: "create",
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			f.AddVM("a")
			f.AddVM("b", values{"vm_id": 100}) // the one that Proxmox would give to a
			return []string{"apply", "a", "b"}
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			powered(t, f, "a", "start")
			powered(t, f, "b", "start")
		},
	},
	{
		name: "restart",
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			entry := f.AddVM("a", values{"dns_servers": []string{"192.0.2.53"}})
			f.Apply("a").OK()
			entry["cores"], entry["dns_servers"], entry["os_disk_gb"] = 4, []string{"192.0.2.54"}, 30
			return []string{"apply", "a"}
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			powered(t, f, "a", "shutdown", "start")
			if g := f.Guest("a"); g.Config["cores"] != "4" || g.Booted("nameserver") != "192.0.2.54" {
				t.Errorf("a runs with %s cores and nameserver %s", g.Config["cores"], g.Booted("nameserver"))
			}
		},
	},
	destroy,
}

var destroy = story{
	name: "destroy",
	prepare: func(_ *testing.T, f *testkit.Fleet) []string {
		f.AddVM("a")
		f.AddVM("b")
		f.Apply("a", "b").OK()
		delete(f.VMs, "a")
		return []string{"apply", "a", "--state=absent", "--allow=a:destroy"}
	},
	check: func(t *testing.T, f *testkit.Fleet) { powered(t, f, "b") },
}

// trigger counts the moments of one kind, and kills at the nth; at none if n is 0.
type trigger struct {
	*victim
	mu    sync.Mutex
	n     int
	seen  int
	where string
}

func (tr *trigger) moment(what string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.seen++; tr.seen == tr.n {
		tr.where = what
		tr.kill()
	}
}

func (tr *trigger) count() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.seen
}

func TestKillAnywhere(t *testing.T) {
	t.Parallel()
	sweep(t, stories, "file", "postgres", "s3")
}

// The rerun has only this node's journal and its note of the lock to go by.
func TestKillAnywhereOverHTTP(t *testing.T) {
	if !testkit.Whole() {
		t.Skip("a part of the whole suite alone")
	}
	t.Parallel()
	sweep(t, stories, "http")
}

// The second write is the outcome. Its intent is still open then, and the outputs still have the VM.
func TestKillJustAfterADestroyIsRecorded(t *testing.T) {
	destroy.recovers(t, "postgres", 0, 2)
}

// Neither task shows a lock, and a plan made while it runs would repeat it.
func TestARerunWaitsForTheTaskThatTheDeadRunBegan(t *testing.T) {
	for _, s := range []story{stories[1], destroy} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := testkit.NewFleet(t, testkit.FleetOptions{})
			args, v := s.prepare(t, f), newVictim()
			task, ending := "qmshutdown", "/status/shutdown"
			if s.name == destroy.name {
				task, ending = "qmdestroy", fmt.Sprint("/qemu/", f.Guest("a").VMID)
			}
			f.Sim.Reset()
			released := make(chan struct{})
			release := sync.OnceFunc(func() { close(released) })
			defer release()
			hold := sync.OnceFunc(func() {
				v.kill()
				<-released
			})
			f.Sim.SetHooks(pvesim.Hooks{Task: func(e pvesim.Event) {
				if e.Detail == task {
					hold()
				}
			}})
			if !v.run(f, args...) {
				t.Fatalf("the run never began a %s", task)
			}
			noProcessLeft(t, f)
			rerun := f.Start(args...)
			rerun.WaitFor("an earlier task")
			release()
			rerun.Wait().OK()
			sent := slices.DeleteFunc(f.Sim.Writes(), func(w pvesim.Event) bool { return !strings.HasSuffix(w.Path, ending) })
			if s.check(t, f); len(sent) != 1 {
				t.Errorf("%s was sent %d times", ending, len(sent))
			}
		})
	}
}

// sweep first counts a run's API writes and saves, then kills one run at each. A story has its backends in turn.
func sweep(t *testing.T, stories []story, backends ...string) {
	for i, s := range stories {
		for j, backend := range backends {
			if !testkit.InTurn(i+j, len(backends)) {
				continue
			}
			t.Run(s.name+"/"+backend, func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(uint64(i), uint64(j)))
				_, _, calls, saves := s.play(t, backend, 0, 0)
				if (calls == 0) != s.stateOnly || saves == 0 {
					t.Fatalf("saw %d moments at the API and %d saves", calls, saves)
				}
				for _, n := range sample(random, calls) {
					t.Run(fmt.Sprint("api-", n), func(t *testing.T) { s.recovers(t, backend, n, 0) })
				}
				for _, n := range sample(random, saves) {
					t.Run(fmt.Sprint("save-", n), func(t *testing.T) { s.recovers(t, backend, 0, n) })
				}
			})
		}
	}
}

func sample(random *rand.Rand, total int) []int {
	if !testkit.Whole() {
		return []int{1 + random.IntN(total)}
	}
	all := make([]int, total)
	for i := range all {
		all[i] = i + 1
	}
	return all
}

// play makes the story's run, and kills it at the given moment at the API or the given save.
func (s story) play(t *testing.T, backend string, call, save int) (f *testkit.Fleet, args []string, calls, saves int) {
	var options testkit.FleetOptions
	switch backend {
	case "postgres":
		options.Database = testkit.Postgres(t)
	case "s3":
		options.Bucket = testkit.MinIO(t)
	}
	f = testkit.NewFleet(t, options)
	var server *testkit.StateServer
	if backend == "http" {
		server = testkit.NewStateServer(t, testkit.GitLab)
		maps.Copy(f.Env, server.Env())
		delete(f.Env, "FLEET_VMS_BACKEND")
		f.SetBackend("terraform {\n  backend \"http\" {}\n}\n")
	}
	args = s.prepare(t, f)
	f.Sim.Reset()

	v := newVictim()
	v.fails = s.fails
	api, saving := &trigger{victim: v, n: call}, &trigger{victim: v, n: save}
	f.Sim.SetHooks(pvesim.Hooks{
		Before: func(r pvesim.Request) {
			if r.IsWrite() {
				// The request has left the run, so it has its effect all the same. Its task outlives the run.
				if api.count()+1 == call {
					f.Sim.SetTaskTime(time.Second)
				}
				api.moment(r.Route + " with its task still running")
			}
		},
		After: func(r pvesim.Request) {
			if r.IsWrite() {
				api.moment(r.Route)
			}
		},
	})
	switch backend {
	case "postgres":
		f.Env["PG_CONN_STR"] = watchDatabase(t, f.Database, saving.moment)
		defer func() { f.Env["PG_CONN_STR"] = f.Database }()
	case "s3":
		defer watchBucket(f.Bucket, saving.moment)()
	case "http":
		defer watchServer(server, saving.moment)()
	default:
		defer watchFiles(t, f.StateFile, saving.moment)()
	}
	killed := v.run(f, args...)
	calls, saves = api.count(), saving.count()
	switch {
	case killed:
		t.Log("killed at", api.where+saving.where)
	case call > 0:
		t.Fatalf("the run ended after %d moments at the API", calls)
	case save > 0:
		t.Log("the run ended first: saves are merged when they come close together")
	}
	return f, args, calls, saves
}

func (s story) recovers(t *testing.T, backend string, call, save int) {
	t.Parallel()
	f, args, _, _ := s.play(t, backend, call, save)
	noProcessLeft(t, f)
	f.Sim.SetTaskTime(0)
	if backend == "postgres" || backend == "s3" {
		f.NewHome()
	}
	if backend == "s3" {
		f.Bucket.ShortenLease(100 * time.Millisecond)
	}
	if s.ended == nil || !s.ended(f) {
		endsAs(f.CLI(append(args, "--lock-timeout=20s")...), s.fails)
	}
	f.Sim.WaitIdle()
	s.check(t, f)
	sound(t, f)
	f.TofuPlansNoChange()
}
