package storage_test

import (
	"bytes"
	"os"
	"strings"
	"syscall"
	"testing"

	"fleet.vms/internal/storage/seal"
	"fleet.vms/tests/kit/testkit"
)

func TestTwoRunsForOneHost(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		f := newFleet(t, database, "a", "b")
		writesNothing(t, f, func() { f.Plan("a").OK() })
		reached, release := holdCreate(t, f)
		first := f.StartApply("a", "--who=Semaphore task 7 by alice")
		first.Reaches(reached)

		f.Apply("a", "b", "--lock-timeout=0").Refused("The state is locked", "held by Semaphore task 7 by alice", " since 20")
		equal(t, listed(t, f), "a:unsettled create") // Looking does not wait.
		second := f.StartApply("a", "b", "--who=bob")
		second.WaitFor("for a, held by Semaphore task 7 by alice")
		release()
		first.Wait().OK()
		second.Wait().OK()

		f.Apply("a", "b").Unchanged() // It stores what the new guests' agents report.
		writesNothing(t, f, func() { f.Apply("a", "b").Unchanged() })
		sound(t, f)
	})
}

// rewriteState edits the JSON inside the state file, and seals it again.
func rewriteState(t *testing.T, f *testkit.Fleet, edit func(plain []byte) []byte) {
	t.Helper()
	s, sealErr := seal.Parse(nil, testkit.Encryption, nil)
	data, readErr := os.ReadFile(f.StateFile)
	must(t, sealErr, readErr)
	opened, err := s.Open(data, "The state")
	must(t, err)
	data, err = s.Seal(edit(opened.Plain), opened.Label)
	must(t, err, os.WriteFile(f.StateFile, data, 0o600))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// stopInAWrite stops p while it writes the state file, and reports whether it was quick enough.
func stopInAWrite(p *testkit.Process, spare string) bool {
	for !exists(spare) {
		select {
		case <-p.Done():
			return false
		default:
		}
	}
	p.Signal(syscall.SIGSTOP)
	return true
}

func TestSIGKILLInAWriteOfTheStateFile(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a")
	f.Apply("a").OK()
	// A large state takes long enough to write for the test to get in between.
	rewriteState(t, f, func(plain []byte) []byte {
		return bytes.Replace(plain, []byte("{"), []byte(`{"ballast":"`+strings.Repeat("x", 6<<20)+`",`), 1)
	})
	spare := f.StateFile + ".fleet-vms/.writing"
	var old []byte
	for try := 0; !exists(spare); try++ {
		if try == 30 {
			t.Fatal("no run was caught in a write")
		}
		old, _ = os.ReadFile(f.StateFile)
		p := f.Start("state", "rekey")
		if stopInAWrite(p, spare) {
			if o := f.Tofu(testkit.TofuVersions[0]).Run("plan", "-lock-timeout=0s"); exists(spare) {
				says(t, o.Stdout+o.Stderr, "Error acquiring the state lock")
			}
			p.Kill()
		}
	}
	equal(t, listed(t, f), "a")

	// The kill seldom lands inside the one system call, so leave what it would have left there.
	copied, err := os.ReadFile(spare)
	_, next, _ := bytes.Cut(copied, []byte("\n"))
	must(t, err, os.WriteFile(f.StateFile, append(next[:1<<20:1<<20], old[1<<20:]...), 0o600))
	writesNothing(t, f, func() { f.Plan("a").Unchanged() })
	f.Apply("a").Unchanged()
	equal(t, exists(spare), false)
	sound(t, f)
}
