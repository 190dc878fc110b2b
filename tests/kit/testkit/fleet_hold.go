package testkit

import (
	"sync"
	"sync/atomic"

	"fleet.vms/internal/pvesim"
)

// HoldRequests holds each request that matches open, until it is released. It replaces the simulator's hooks.
func (f *Fleet) HoldRequests(matches func(pvesim.Request) bool) (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	release = sync.OnceFunc(func() { close(released) })
	f.t.Cleanup(release)
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if matches(r) {
			arrive()
			<-released
		}
	}})
	return arrived, release
}

// Overtaken runs a command, and holds each of its requests for path while overtake runs, until that returns false.
// overtake is given how often it has run before. It replaces the simulator's hooks.
func (f *Fleet) Overtaken(path string, overtake func(n int) (again bool), args ...string) *Outcome {
	f.t.Helper()
	var passing atomic.Bool // The requests of the runs that overtake are not held.
	reading, overtook := make(chan struct{}), make(chan struct{})
	defer close(overtook)
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if r.Path == path && passing.CompareAndSwap(false, true) {
			reading <- struct{}{}
			<-overtook
		}
	}})
	command := f.Start(args...)
	for n := 0; ; n++ {
		select {
		case <-reading:
			passing.Store(!overtake(n))
			overtook <- struct{}{}
		case <-command.Done():
			return command.Wait()
		}
	}
}
