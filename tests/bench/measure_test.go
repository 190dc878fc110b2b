package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"fleet.vms/tests/kit/testkit"
)

// sample is one run of one command.
type sample struct {
	wall     time.Duration
	cpu      time.Duration // of the whole process tree
	ownCPU   time.Duration // of the process that does the work, without its providers, as last polled
	ownPeak  int           // its peak memory in kB, as last polled
	requests int
}

// measure runs a command in a fleet's setting, and fails unless it succeeds and prints want.
func measure(b *testing.B, f *testkit.Fleet, want string, command ...string) sample {
	b.Helper()
	var out bytes.Buffer
	cmd := exec.CommandContext(b.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = f.Dir, f.Environ(), &out, &out
	f.Sim.Reset()
	var s sample
	start := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	working := cmd.Process.Pid
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-tick:
			if working == cmd.Process.Pid { // it stays the worker after that has ended
				working = testkit.Worker(working)
			}
			s.poll(working)
		case err := <-done:
			s.wall, s.requests = time.Since(start), f.Sim.Requests()
			if err != nil || !regexp.MustCompile(want).Match(out.Bytes()) {
				b.Fatalf("%v: %v, want %q in:\n%s", command, err, want, out.Bytes()[max(0, out.Len()-4000):])
			}
			s.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			return s
		}
	}
}

// poll reads Linux's /proc, since the kernel's own totals mix in the children.
func (s *sample) poll(pid int) {
	s.ownPeak = max(s.ownPeak, testkit.PeakKB(pid))
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 12 {
		user, _ := strconv.Atoi(fields[11])
		system, _ := strconv.Atoi(fields[12])
		s.ownCPU = time.Duration(user+system) * 10 * time.Millisecond
	}
}

func median[T cmp.Ordered](samples []sample, of func(sample) T) T {
	values := make([]T, len(samples))
	for i, s := range samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
