package crash_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// holdsTurn matches the line of /proc/PID/fdinfo for a write lock that begins at the byte of the turn.
var holdsTurn = regexp.MustCompile(`(?m)^lock:.* WRITE .* 1 \d+$`)

// watchTurns is watchFiles for one of several runs. inotify does not say who wrote, so at each write it stops
// the victim, and counts a save if that has the turn. So the victim always dies in the middle of its turn.
// If it is overwriting the state, that also counts for tearing, which leaves the file half written.
func watchTurns(t *testing.T, stateFile string, saving, tearing *trigger) (stop func()) {
	t.Helper()
	var lastSpare []byte
	return watchFiles(t, stateFile, func(what string) {
		<-saving.started
		p := saving.process
		p.Signal(syscall.SIGSTOP)
		defer p.Signal(syscall.SIGCONT)
		hasTurn := func(process string) bool {
			return hasStopped(process, p.Done()) && anyFileMatches(process+"/fdinfo/*", holdsTurn)
		}
		if !slices.ContainsFunc(groupOf(p.PID()), hasTurn) {
			return
		}
		spare, err := os.ReadFile(filepath.Join(stateFile+".fleet-vms", ".writing"))
		if err == nil && !bytes.Equal(spare, lastSpare) {
			lastSpare = spare
			if tearing.count()+1 == tearing.n {
				tear(t, stateFile, spare)
			}
			tearing.moment("the middle of a write to the state file")
		}
		saving.moment(what)
	})
}

// tear leaves what a write of the spare copy's state would, had it got halfway over other bytes.
func tear(t *testing.T, stateFile string, spare []byte) {
	_, next, _ := bytes.Cut(spare, []byte("\n"))
	if err := os.WriteFile(stateFile, next[:len(next)/2], 0o600); err != nil {
		t.Error(err)
	}
}

// groupOf returns the folders in /proc of a run's watcher and its worker.
func groupOf(leader int) []string {
	all, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(all, func(process string) bool {
		pid, _ := strconv.Atoi(filepath.Base(process))
		group, _ := syscall.Getpgid(pid)
		return group != leader
	})
}

// hasStopped waits until no thread of a process runs, and reports false if that has ended.
func hasStopped(process string, ended <-chan struct{}) bool {
	runs := regexp.MustCompile(`(?m)^State:\s+[RSD]`)
	for anyFileMatches(process+"/task/*/status", runs) {
		select {
		case <-ended:
			return false
		case <-time.After(time.Millisecond):
		}
	}
	return true
}

func anyFileMatches(pattern string, want *regexp.Regexp) bool {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		if text, _ := os.ReadFile(path); want.Match(text) {
			return true
		}
	}
	return false
}
