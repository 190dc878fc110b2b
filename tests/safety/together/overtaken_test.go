package together_test

import (
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// Each time that the plan is about to list the guests, another run takes the name of one that it would create.
func TestAPlanIsNotRefusedForTheWorkOfARunThatOvertookIt(t *testing.T) {
	t.Parallel()
	names := []string{"a", "b", "c", "d", "e", "f", "g"}
	f := newFleet(t, testkit.FleetOptions{}, names...)
	var overtaking atomic.Bool
	reading, applied := make(chan struct{}), make(chan struct{})
	defer close(applied)
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if r.Path == "/nodes/pve1/qemu" && overtaking.CompareAndSwap(false, true) {
			reading <- struct{}{}
			<-applied
		}
	}})
	plan := f.Start("plan", "--all", "--json")
	for i, name := range names {
		select {
		case <-reading:
			f.Apply(name).OK()
			overtaking.Store(i == len(names)-1)
			applied <- struct{}{}
		case <-plan.Done():
		}
	}
	plan.Wait().OK()
}
