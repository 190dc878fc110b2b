package drift_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestAGuestThatAnotherRunIsChangingIsNotChecked(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	a := f.AddVM("a", values{"cores": 2})
	f.AddVM("b")
	f.Apply("--all").OK()
	f.Sim.Set(f.Guest("b").VMID, map[string]string{"onboot": "0"})
	a["cores"] = 4
	starting, released := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/status/start") {
			close(starting)
			<-released
		}
	}})
	run := f.StartApply("a", "--who=ada")
	run.Reaches(starting)
	byHand := "b  on_boot: true -> false  [an apply undoes it]"
	wantDrift(t, f, 2, byHand, "a  not checked: it is being changed by ada",
		"Not checked: 1. Of the rest: Drift: 1 difference in 1 resource.")
	release()
	run.Wait().OK()

	// The warnings of a plan with a restart are about an apply.
	a["cores"] = 6
	if got := f.CLI("drift"); got.Stdout != byHand+"\nDrift: 1 difference in 1 resource.\n" ||
		strings.Contains(got.Stderr, "Warning") {
		t.Errorf("want b alone and no warning, from %v", got)
	}
}

func TestRunsThatOvertakeEveryReadingMakeNoDrift(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	a := f.AddVM("a")
	f.Apply("a").OK()
	var applying atomic.Bool
	reading, applied := make(chan struct{}), make(chan struct{})
	defer close(applied)
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/qemu/100/config") && applying.CompareAndSwap(false, true) {
			reading <- struct{}{}
			<-applied
		}
	}})
	ended := make(chan *testkit.Outcome, 1)
	drift := f.Start("drift")
	go func() { ended <- drift.Wait() }()
	for n := 0; ; n++ {
		select {
		case <-reading:
			a["tags"] = []string{fmt.Sprint("edit", n)}
			f.Apply("a").OK()
			applying.Store(false)
			applied <- struct{}{}
		case got := <-ended:
			want := "a  not checked: another run changed it meanwhile\nNot checked: 1. Of the rest: No drift.\n"
			if got.Code != 0 || got.Stdout != want || !strings.Contains(got.Stderr, "keep getting in between") {
				t.Errorf("after %d runs, got %v", n, got)
			}
			return
		}
	}
}
