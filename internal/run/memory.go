package run

import (
	"os"
	"runtime/debug"
)

// manyTargets is where a plan's values, some 150 kB for each VM, begin to outweigh the program.
const manyTargets = 100

// limitHeapGrowth has a large run collect its garbage twice as often, unless the user
// has set GOGC. The provider takes most of such a run's time, so this costs little.
func (r *run) limitHeapGrowth() {
	if (r.goal.All || len(r.goal.Hosts)+len(r.goal.Extra) >= manyTargets) && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}
