package crash

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"syscall"

	"fleet.vms/internal/fault"
)

// The watcher knows no secret, and so can't mask one. It repeats only what the runtime itself
// has worded, and the names of functions and files: never a panic's value, nor an argument.
var (
	causePattern = regexp.MustCompile(`(?m)^(?:fatal error: ([\w :./-]+)` +
		`|panic: runtime error: ([a-z ]+[a-z])|(SIG[A-Z]+): |panic: )`)
	framePattern = regexp.MustCompile(`(?m)^([\w./%*()\[\]-]+)\([^()\n]*\)\n\t(.+\.(?:go|s):\d+)`)
)

// maxFrames is enough to tell one crash from another.
const maxFrames = 12

// explain returns the fault of a worker that ended with status, having written output to descriptor 2.
func explain(status syscall.WaitStatus, output []byte) *fault.Fault {
	cause, frames := "it ended for no known reason", maxFrames
	found := causePattern.FindSubmatch(output)
	switch {
	case found != nil && string(found[3]) == "SIGQUIT":
		cause, frames = "it got SIGQUIT", maxOutput // Whoever sends that wants to see where the run hangs.
	case found != nil && len(found[3]) > 0:
		cause = "it got " + string(found[3])
	case found != nil && len(found[1])+len(found[2]) > 0:
		cause = string(found[1]) + string(found[2])
	case found != nil:
		cause = "a panic, whose text is not shown since it could hold a secret"
	case status.Signaled() && status.Signal() == syscall.SIGKILL:
		cause = "it was killed, as happens when the control node runs out of memory"
	case status.Signaled():
		cause = "it got the signal " + status.Signal().String()
	}
	return fault.New(fault.Environment, "Internal error", "fleet-vms crashed: %s.%s", cause, trace(output, frames)).
		Then("What was finished is kept. Run again: that settles whatever was under way. " +
			"If it crashes again with memory to spare, report this text as a bug in fleet.vms.")
}

// trace returns the first frames in output that are not the runtime's own, one on each line.
func trace(output []byte, limit int) string {
	var lines []string
	for _, frame := range framePattern.FindAllSubmatch(output, -1) {
		function, place := string(frame[1]), string(frame[2])
		own := strings.HasPrefix(function,
			"runtime.") || strings.HasPrefix(function, "internal/") || function == "panic"
		if !own && len(lines) < limit {
			lines = append(lines, fmt.Sprintf("\n  at %s (%s)", path.Base(function), path.Base(place)))
		}
	}
	return strings.Join(lines, "")
}
