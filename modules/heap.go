package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// freeHeap is how far the heap may grow whatever is in use. Go's own 4 MB would have
	// a run for one VM collect its garbage a dozen times.
	freeHeap = 32 << 20
	// leastGrowth is by how many percent a heap beyond that may grow. It is a third of Go's own, to save memory.
	leastGrowth = 33
	// smallestHeap is what Go takes to be in use when less is.
	smallestHeap = 4 << 20
)

// paceCollector sets, now and after each collection, when the next is due. It yields to the user's GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(inUse)
	debug.SetGCPercent(growthPercent(inUse[0].Value.Uint64()))
	// Nothing keeps this object, so the next collection finds it gone.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

func growthPercent(inUse uint64) int {
	return max(leastGrowth, int(100*freeHeap/max(inUse, smallestHeap))-100)
}
