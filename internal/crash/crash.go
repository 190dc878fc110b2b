// Package crash turns a crash of the program into a fault and an exit code of its own.
//
// Go ends with 2 after a panic or a fatal error, and 2 is our code for a plan with changes.
// No code in that process can prevent it, so the program runs twice: the process that
// the user started only watches a second one, the worker, which does all the work.
//
// The worker has the watcher's arguments, environment, open files and process group. It gets the
// signals that the watcher can catch, and dies with it. The package knows nothing of the work.
package crash

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"fleet.vms/internal/fault"
)

// ExitCode is how the program ends after an internal error: EX_SOFTWARE in sysexits.h.
const ExitCode = 70

const (
	// workerVariable marks the worker, and holds the descriptors of the real stderr and of the pipe from the watcher.
	workerVariable = "_FLEET_VMS_WORKER"
	// codeOffset lifts the worker's own exit codes above all that Go's runtime uses.
	codeOffset = 100
	// maxOutput bounds what is kept of the runtime's text. The goroutine that crashed comes first.
	maxOutput = 1 << 20
)

// Guard runs work in the worker, and returns the code with which this process must exit.
// If the worker crashes, the watcher calls tell with a fault that quotes no value.
func Guard(work func() int, tell func(*fault.Fault)) int {
	var stderr, watcher int
	if _, err := fmt.Sscan(os.Getenv(workerVariable), &stderr, &watcher); err == nil {
		becomeWorker(stderr, watcher)
		return codeOffset + work()
	}
	status, output, err := watch()
	switch {
	case err != nil:
		tell(fault.New(fault.Environment, "Internal error", "fleet-vms could not start its second process: %w.", err).
			Then("Check the control node's limits on memory and processes, and run again."))
	case status.Exited() && status.ExitStatus() >= codeOffset:
		return status.ExitStatus() - codeOffset
	case status.Signaled() && isInterrupt(status.Signal()):
		return 128 + int(status.Signal()) // It came before the work began, and before the worker could catch it.
	default:
		tell(explain(status, output))
	}
	return ExitCode
}

func isInterrupt(s syscall.Signal) bool {
	return s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGHUP
}

// becomeWorker leaves descriptor 2 to the runtime's crash text, and ties this process to the watcher.
func becomeWorker(stderr, watcher int) {
	_ = os.Unsetenv(workerVariable)
	syscall.CloseOnExec(stderr)
	syscall.CloseOnExec(watcher)
	runtimeStderr = os.Stderr
	os.Stderr = os.NewFile(uintptr(stderr), "/dev/stderr")
	// Nobody waits for this goroutine: the read ends only when the watcher has died.
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(uintptr(watcher), "watcher"))
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}()
}

// runtimeStderr keeps the garbage collector from closing descriptor 2.
var runtimeStderr *os.File //nolint:unused // It is only held.

// watch runs the worker to its end. It returns how it ended, and what it wrote to descriptor 2.
func watch() (status syscall.WaitStatus, output []byte, err error) {
	program, err := os.Executable()
	if err != nil {
		return 0, nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer ours.Close()
	// A copy is inherited under its own number. ExtraFiles would cover the user's, as in --var-file /dev/fd/3.
	stderr, stderrErr := syscall.Dup(syscall.Stderr)
	watcher, watcherErr := syscall.Dup(int(theirs.Fd()))
	if err := errors.Join(stderrErr, watcherErr, theirs.Close()); err != nil {
		return 0, nil, err
	}
	var kept head
	worker := &exec.Cmd{
		Path: program, Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: &kept,
		Env: append(os.Environ(), fmt.Sprintf("%s=%d %d", workerVariable, stderr, watcher)),
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT,
		syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGSYS)
	if err := worker.Start(); err != nil {
		return 0, nil, err
	}
	ended := make(chan error)
	go func() { ended <- worker.Wait() }()
	for {
		select {
		case s := <-signals:
			_ = worker.Process.Signal(s) // It may just have ended.
		case err := <-ended:
			if worker.ProcessState == nil {
				return 0, nil, err
			}
			return worker.ProcessState.Sys().(syscall.WaitStatus), kept, nil
		}
	}
}

// head keeps the beginning of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxOutput-len(*h))]...)
	return len(p), nil
}
