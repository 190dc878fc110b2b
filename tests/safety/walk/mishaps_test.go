package walk_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const outageTime = 4 * time.Second

// calls are the names that a step's "at" takes, for the first such request, or with "#2" for the second.
// It also takes the number of a request.
var calls = map[string]string{
	"list":     "GET /nodes/{node}/qemu",
	"create":   "POST /nodes/{node}/qemu",
	"config":   "PUT /nodes/{node}/qemu/{vmid}/config",
	"shutdown": "POST /nodes/{node}/qemu/{vmid}/status/shutdown",
	"start":    "POST /nodes/{node}/qemu/{vmid}/status/start",
	"reassign": "POST /nodes/{node}/qemu/{vmid}/move_disk",
	"destroy":  "DELETE /nodes/{node}/qemu/{vmid}",
}

// mishap is something that goes wrong at one request of a run.
type mishap struct {
	early  bool // it strikes before the request has its effect
	strike func(*accident, pvesim.Request)
}

var mishaps = map[string]mishap{
	"kill-before": {early: true, strike: func(a *accident, r pvesim.Request) {
		a.fail(r, pvesim.Fault{Drop: true})
		a.process().Kill()
	}},
	"kill-after": {strike: func(a *accident, _ pvesim.Request) { a.process().Kill() }},
	"terminate":  {strike: func(a *accident, _ pvesim.Request) { a.process().Signal(syscall.SIGTERM) }},

	"fail": {early: true, strike: func(a *accident, r pvesim.Request) { a.fail(r, pvesim.Fault{}) }},
	"fail-task": {early: true, strike: func(a *accident, r pvesim.Request) {
		a.fail(r, pvesim.Fault{When: pvesim.InTask})
	}},
	"lose-answer": {early: true, strike: func(a *accident, r pvesim.Request) {
		a.fail(r, pvesim.Fault{When: pvesim.After, Status: 596})
	}},
	"deny": {early: true, strike: func(a *accident, r pvesim.Request) {
		a.fail(r, pvesim.Fault{Status: http.StatusForbidden, Times: pvesim.Always})
	}},
	"outage": {strike: func(a *accident, _ pvesim.Request) {
		sim := a.walk.fleet.Sim
		sim.Inject(pvesim.Fault{Status: 595, Message: "Connection refused", Times: pvesim.Always})
		timer := time.AfterFunc(outageTime, sim.ClearFaults)
		a.undo = func() { timer.Stop() }
	}},

	"cut-database": {strike: func(a *accident, _ pvesim.Request) {
		a.walk.database.Stop()
		a.undo = func() { a.walk.database.Start(a.walk.t) }
	}},
	"migrate": {strike: func(a *accident, _ pvesim.Request) {
		for _, g := range a.walk.model.present() {
			if g.maker != hand && a.step.targets(g.host) {
				a.walk.move(g.Guest)
				return
			}
		}
	}},
}

// restartDatabase is for runs side by side, which all lose their connections, and come back in any order.
const restartDatabase = "restart-database"

func mishapNamed(name string) (mishap, bool) {
	if name == restartDatabase {
		return mishap{strike: func(a *accident, _ pvesim.Request) {
			a.walk.database.Stop()
			a.walk.database.Start(a.walk.t)
		}}, true
	}
	kind, known := mishaps[name]
	return kind, known
}

// accident is a step's mishap, if it has one, while the run lasts.
type accident struct {
	mishap
	walk *walk
	step step

	concerns func(pvesim.Request) bool // which requests it counts, among runs side by side; else nil

	started  chan struct{}
	victim   *testkit.Process
	requests atomic.Int32
	alike    atomic.Int32 // the requests of the kind that it waits for
	struck   atomic.Bool
	over     chan struct{} // closed once strike has returned
	undo     func()
}

func (w *walk) newAccident(s step) *accident {
	kind, known := mishapNamed(s.option("mishap"))
	if !known && s.option("mishap") != "" {
		w.t.Fatalf("the mishap of %q is none of %q", s, slices.Sorted(maps.Keys(mishaps)))
	}
	return &accident{
		mishap: kind, walk: w, step: s, started: make(chan struct{}), over: make(chan struct{}), undo: func() {},
	}
}

// around adds the accident to the model's hooks.
func (a *accident) around(hooks pvesim.Hooks) pvesim.Hooks {
	before, after := hooks.Before, hooks.After
	switch {
	case a.strike == nil:
	case a.early:
		hooks.Before = func(r pvesim.Request) {
			before(r)
			a.consider(r)
		}
	default:
		hooks.After = func(r pvesim.Request) {
			after(r)
			a.consider(r)
		}
	}
	return hooks
}

func (a *accident) consider(r pvesim.Request) {
	if a.concerns != nil && !a.concerns(r) {
		return
	}
	at, number := a.step.option("at"), fmt.Sprint(a.requests.Add(1))
	call, nth, _ := strings.Cut(at, "#")
	named := calls[call] == r.Route && cmp.Or(nth, "1") == fmt.Sprint(a.alike.Add(1))
	if (at == number || named) && a.struck.CompareAndSwap(false, true) {
		defer close(a.over)
		a.strike(a, r)
	}
}

// befall waits for the run's end, and then lifts whatever the accident left in force.
func (a *accident) befall(victim *testkit.Process) *testkit.Outcome {
	a.aimAt(victim)
	outcome := victim.Wait()
	a.lift()
	return outcome
}

func (a *accident) aimAt(victim *testkit.Process) {
	a.victim = victim
	close(a.started)
}

func (a *accident) lift() {
	a.walk.fleet.Sim.SetHooks(a.walk.model.hooks()) // a mishap that has not struck must spare the checks' own calls
	a.walk.model.awaitQuiet()
	if a.struck.Load() {
		<-a.over
	}
	a.undo()
	a.walk.fleet.Sim.ClearFaults()
}

// process waits for the run, whose first request may come before the test has got hold of it.
func (a *accident) process() *testkit.Process {
	<-a.started
	return a.victim
}

// fail aims a fault at this very request.
func (a *accident) fail(r pvesim.Request, fault pvesim.Fault) {
	fault.Method, fault.Path = r.Method, r.Path
	if a.concerns != nil { // The creates of all runs have one path.
		fault.VMID = r.VMID
	}
	a.walk.fleet.Sim.Inject(fault)
}
