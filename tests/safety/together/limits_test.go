package together_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/throttle"
	"fleet.vms/tests/kit/testkit"
)

const waitsForAPlace = "for a place under vms_max_down, held by "

func TestMaxDownHoldsAcrossRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a", "b", "c")
		f.AddVM("new")
		held := holdStarts(t, f, "a", "b")
		a := f.StartApply("a", "--max-down=2", "--who=ada")
		a.Reaches(held.reached["a"])
		f.Apply("b", "--max-down=1", "--lock-timeout=0").Refused(waitsForAPlace + "ada")
		b := f.StartApply("b", "--max-down=2")
		b.Reaches(held.reached["b"])
		c := f.StartApply("c", "--max-down=3") // The strictest of the runs counts.
		c.WaitFor(waitsForAPlace)
		f.Apply("new", "--lock-timeout=0").OK()

		held.release["a"]()
		a.Wait().OK()
		c.Wait().OK()
		held.release["b"]()
		b.Wait().OK()
		if most := mostDown(f); most != 2 {
			t.Errorf("%d were down at once, want 2", most)
		}
	})
}

// wantBSpared checks that a run left b alone, since a still has the one place.
func wantBSpared(t *testing.T, f *testkit.Fleet, run *testkit.Outcome) {
	t.Helper()
	run.HostFailed("a did not come back")
	if felt := f.Sim.PowerActions("b"); len(felt) > 0 {
		t.Errorf("b felt %q while a was not back", felt)
	}
}

func TestTheGuestOfAKilledRunKeepsItsPlace(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a", "b")
		held := holdStarts(t, f, "a")
		a := f.StartApply("a")
		a.Reaches(held.reached["a"])
		b := f.StartApply("b")
		b.WaitFor(waitsForAPlace)
		a.Kill()
		wantBSpared(t, f, b.Wait())
	})
}

func TestAGuestKeepsItsPlaceUntilItIsReady(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a", "b")
		ready, heal := sickly(t)
		a := f.StartApply("a", ready, "--who=ada")
		a.WaitFor("Waiting up to")
		b := f.StartApply("b", ready)
		b.WaitFor(waitsForAPlace + "ada")
		heal()
		a.Wait().OK()
		b.Wait().OK()
		if o := f.Apply("a", "b", ready).Unchanged(); strings.Contains(o.Stderr, "Waiting") {
			t.Errorf("a guest that has answered is still on record: %v", o)
		}
	})
}

func TestAPlaceIsGivenBackBeforeASlowCreateEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a", "b")
		f.AddVM("slow")
		held := holdStarts(t, f, "slow")
		first := f.StartApply("a", "slow")
		first.Reaches(held.reached["slow"])
		f.Apply("b", "--lock-timeout=1m").OK()
		held.release["slow"]()
		first.Wait().OK()
		if most := mostDown(f); most != 1 {
			t.Errorf("%d were down at once, want 1", most)
		}
	})
}

func TestTheLastGuestGoesAfterOtherRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "db")
		f.AddVM("slow")
		f.AddVM("later")
		held := holdStarts(t, f, "slow")
		slow := f.StartApply("slow", "--last=db", "--who=ada")
		slow.Reaches(held.reached["slow"])
		const waits = "for db, which goes last, held by ada"
		f.Apply("db", "--lock-timeout=0").Refused(waits) // Only the other run knows what lives there.
		last := f.StartApply("db", "--last=db", "--who=bob")
		last.WaitFor(waits)

		rebooting, goOn := make(chan struct{}), make(chan struct{})
		f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
			if strings.HasSuffix(r.Path, "/status/reboot") {
				close(rebooting)
				<-goOn
			}
		}})
		held.release["slow"]()
		slow.Wait().OK()
		last.Reaches(rebooting)
		later := f.StartApply("later")
		later.WaitFor("for the restart of db, held by bob")
		close(goOn)
		last.Wait().OK()
		later.Wait().OK()
	})
}

func TestAStoreTakesOnlySoManyCreatesOfAllRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := newFleet(t, options)
		var names []string
		for i := range 2 * (throttle.CreatesPerPool - 1) {
			names = append(names, fmt.Sprint("vm", i))
			f.AddVM(names[i])
		}
		var creates atomic.Int32
		half, full, goOn := make(chan struct{}), make(chan struct{}), make(chan struct{})
		f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
			if testkit.NewVMID(r) == 0 {
				return
			}
			switch int(creates.Add(1)) {
			case len(names) / 2:
				close(half)
			case throttle.CreatesPerPool:
				close(full)
			}
			<-goOn
		}})
		first := f.StartApply(names[:len(names)/2]...)
		first.Reaches(half)
		second := f.StartApply(names[len(names)/2:]...)
		second.WaitFor("waiting for its store, where other runs are making guests")
		second.Reaches(full)
		begun := creates.Load()
		close(goOn)
		first.Wait().OK()
		second.Wait().OK()
		if begun != throttle.CreatesPerPool {
			t.Errorf("%d creates were under way on one store, want %d", begun, throttle.CreatesPerPool)
		}
	})
}
