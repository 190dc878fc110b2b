package crash_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/crash"
	"fleet.vms/internal/fault"
)

const secret = "hunter2"

func recurse(n int) int { return recurse(n+1) + 1 } //nolint:staticcheck // It is meant to overflow.

func forever() int {
	time.Sleep(time.Minute)
	return 0
}

// works is what the test binary does under Guard, when it is started with one of these names.
var works = map[string]func() int{
	"changes": func() int {
		fmt.Println("out", os.Getenv("_FLEET_VMS_WORKER"))
		fmt.Fprintln(os.Stderr, "err")
		return 2
	},
	"read": func() int {
		_, _ = io.Copy(os.Stdout, io.MultiReader(os.Stdin, os.NewFile(3, "third")))
		return 0
	},
	"panic": func() int {
		go func() {
			panic(errors.New(secret + "\nfatal error: " + secret + "\n" + secret + "()\n\t" + secret + ".go:1"))
		}()
		return forever()
	},
	"index":    func() int { return []int{}[len(os.Args)] },
	"overflow": func() int { debug.SetMaxStack(1 << 20); return recurse(0) },
	"memory":   func() int { return len(strings.Repeat("x", len(os.Args)<<45)) },
	"fatal":    func() int { new(sync.Mutex).Unlock(); return 0 },
	"killed":   func() int { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL); return forever() },
	"wait": func() int {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM)
		fmt.Println("ready")
		select {
		case <-signals:
			return 1
		case <-time.After(time.Minute):
			return 0
		}
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && works[os.Args[1]] != nil {
		os.Exit(crash.Guard(works[os.Args[1]], func(f *fault.Fault) { fmt.Println(f.Error()) }))
	}
	os.Exit(m.Run())
}

func TestACrashExitsWith70AndQuotesNoValue(t *testing.T) {
	for work, want := range map[string][]string{
		"panic":    {"a panic", "crash_test.go:"},
		"index":    {"index out of range", "crash_test.go:"},
		"overflow": {"stack overflow", "crash_test.recurse"},
		"memory":   {"out of memory|address space"}, // The second is the race detector's.
		"fatal":    {"unlock of unlocked mutex"},
		"killed":   {"it was killed"},
	} {
		t.Run(work, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], work)
			out, _ := cmd.CombinedOutput()
			if code := cmd.ProcessState.ExitCode(); code != 70 || strings.Contains(string(out), secret) {
				t.Errorf("exit %d:\n%s", code, out)
			}
			told, _, _ := strings.Cut(string(out), "What was finished")
			for _, word := range append(want, "Internal error") {
				if !regexp.MustCompile(word).MatchString(told) {
					t.Errorf("no %q in:\n%s", word, out)
				}
			}
		})
	}
}

func TestTheWorkersCodeAndStreamsAreTheProgramsOwn(t *testing.T) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], "changes")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run()
	if code := cmd.ProcessState.ExitCode(); code != 2 || stdout.String() != "out \n" || stderr.String() != "err\n" {
		t.Errorf("exit %d, stdout %q, stderr %q", code, &stdout, &stderr)
	}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `echo a | { echo b | "$0" read; } 3<&0`,
		os.Args[0]).Output()
	if err != nil || string(out) != "b\na\n" {
		t.Errorf("it read %q: %v", out, err)
	}
}

func TestSignalsReachTheWorker(t *testing.T) {
	for s, want := range map[syscall.Signal]int{
		syscall.SIGTERM: 1, syscall.SIGQUIT: 70, syscall.SIGABRT: 70, syscall.SIGSEGV: 70, syscall.SIGKILL: -1,
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "wait")
		pipe, err := cmd.StdoutPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		stdout := bufio.NewReader(pipe)
		if _, err := stdout.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		_ = cmd.Process.Signal(s)
		out, _ := io.ReadAll(stdout) // This ends only when the worker has.
		_ = cmd.Wait()
		if code := cmd.ProcessState.ExitCode(); code != want || time.Since(start) > 30*time.Second {
			t.Errorf("%s: exit %d after %s:\n%s", s, code, time.Since(start), out)
		}
	}
}
