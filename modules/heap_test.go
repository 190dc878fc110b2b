package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheNextCollectionFollowsWhatIsInUse(t *testing.T) {
	t.Setenv("GOGC", "")
	paceCollector()
	for _, tc := range []struct{ heldMB, leastMB, mostMB uint64 }{{8, 30, 36}, {100, 133, 142}, {0, 28, 36}} {
		held := make([]byte, tc.heldMB<<20)
		goal := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}
		for deadline := time.Now().Add(20 * time.Second); ; {
			runtime.GC()
			time.Sleep(10 * time.Millisecond) // for the cleanup to run
			metrics.Read(goal)
			goalMB := goal[0].Value.Uint64() >> 20
			if goalMB >= tc.leastMB && goalMB <= tc.mostMB {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("with %d MB held it is due at %d MB, want %d to %d", tc.heldMB, goalMB, tc.leastMB, tc.mostMB)
			}
		}
		runtime.KeepAlive(held)
	}
}
