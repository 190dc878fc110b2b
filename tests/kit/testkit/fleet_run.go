package testkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/report"
)

// patience bounds each wait. It is for a program that hangs, and so is far above any real run.
const patience = 5 * time.Minute

// Outcome is how a program ended. Result is filled in if it printed one.
type Outcome struct {
	report.Result
	Code           int // -1 if a signal ended it
	Stdout, Stderr string

	t       testing.TB
	command string
}

func (o *Outcome) String() string {
	return fmt.Sprintf("%s: exit code %d\nstdout: %s\nstderr: %s", o.command, o.Code, o.Stdout, o.Stderr)
}

// OK fails the test if the program, the run or any host failed. A plan's exit code 2 is no failure.
func (o *Outcome) OK() *Outcome {
	o.t.Helper()
	if (o.Code != 0 && (o.Code != 2 || !o.Changed)) || o.Failed || len(o.FailedHosts()) > 0 {
		o.t.Fatalf("want success from %v", o)
	}
	return o
}

// Unchanged is OK for a run that must find nothing to do.
func (o *Outcome) Unchanged() *Outcome {
	o.t.Helper()
	if o.OK().Changed || len(o.Changes) > 0 {
		o.t.Fatalf("want no change from %v", o)
	}
	return o
}

// Refused fails the test unless the run as a whole failed, with each of words in its message.
func (o *Outcome) Refused(words ...string) *Outcome {
	o.t.Helper()
	if !o.Failed || o.Code == 0 {
		o.t.Fatalf("want a refusal from %v", o)
	}
	for _, word := range words {
		if !strings.Contains(o.Msg, word) {
			o.t.Errorf("want %q in the message:\n%s", word, o.Msg)
		}
	}
	return o
}

// HostFailed fails the test unless the run has ended with a failure, and says these words.
func (o *Outcome) HostFailed(words string) *Outcome {
	o.t.Helper()
	if o.Code <= 0 || !strings.Contains(o.Stdout+o.Stderr, words) {
		o.t.Fatalf("want a failure with %q from %v", words, o)
	}
	return o
}

// FailedHosts returns the hosts that failed, sorted.
func (o *Outcome) FailedHosts() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.Hosts)), func(name string) bool { return !o.Hosts[name].Failed })
}

// Change returns a VM's line of the plan, and fails the test if there is none.
func (o *Outcome) Change(vm string) report.Change {
	o.t.Helper()
	i := slices.IndexFunc(o.Changes, func(c report.Change) bool { return c.VM == vm })
	if i < 0 {
		o.t.Fatalf("want a change of %s from %v", vm, o)
	}
	return o.Changes[i]
}

// Plan runs `fleet-vms plan ARGS --json`.
func (f *Fleet) Plan(args ...string) *Outcome {
	f.t.Helper()
	return f.CLI(slices.Concat([]string{"plan"}, args, []string{"--json"})...)
}

// Apply runs `fleet-vms apply ARGS --json`.
func (f *Fleet) Apply(args ...string) *Outcome {
	f.t.Helper()
	return f.StartApply(args...).Wait()
}

// StartApply is Apply in the background.
func (f *Fleet) StartApply(args ...string) *Process {
	f.t.Helper()
	return f.Start(slices.Concat([]string{"apply"}, args, []string{"--json"})...)
}

// CLI runs fleet-vms with exactly these arguments.
func (f *Fleet) CLI(args ...string) *Outcome {
	f.t.Helper()
	return f.Start(args...).Wait()
}

// Start is CLI in the background.
func (f *Fleet) Start(args ...string) *Process {
	f.t.Helper()
	return f.StartProgram(Binary(f.t), args...)
}

// Module runs fleet-vms as an Ansible binary module. The options are laid over
// those that point at the fleet, and nil removes one. _ansible_check_mode is check mode.
func (f *Fleet) Module(options Values) *Outcome {
	f.t.Helper()
	all := Values{}
	for _, name := range []string{"repo_url", "repo_version", "config_dir", "var_file", "backend", "local_state_dir"} {
		if value, ok := f.Env["FLEET_VMS_"+strings.ToUpper(name)]; ok {
			all[name] = value
		}
	}
	maps.Copy(all, options)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	text, err := json.Marshal(all)
	check(f.t, err)
	path := f.WriteFile("args.json", string(text))
	defer os.Remove(path)
	return f.CLI(path)
}

// Process is a program in the background, in a process group of its own. If it
// still runs when the test ends, it is killed. Kill, Signal and Done may be used from a hook.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

// StartProgram saves the tfvars and starts any program in Dir, with Env.
func (f *Fleet) StartProgram(program string, args ...string) *Process {
	f.t.Helper()
	f.Save()
	ctx, cancel := context.WithCancel(context.Background())
	p := &Process{t: f.t, cmd: exec.CommandContext(ctx, program, args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = f.Dir, f.Environ(), &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Cancel = func() error { return syscall.Kill(-p.PID(), syscall.SIGKILL) }
	p.cmd.WaitDelay = 10 * time.Second
	f.t.Cleanup(cancel)
	check(f.t, p.cmd.Start())
	go func() {
		defer close(p.done)
		if err := p.cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
			_, _ = p.stderr.Write([]byte("\n(a child process outlived it, and held its output open)"))
		}
	}()
	f.t.Cleanup(p.Kill)
	return p
}

// PID returns the id of the process and of its group.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal signals the process alone. A stop can't be passed on to a worker, so it goes to the group, as Ctrl-Z does.
func (p *Process) Signal(signal os.Signal) {
	if signal == syscall.SIGSTOP || signal == syscall.SIGCONT {
		_ = syscall.Kill(-p.PID(), signal.(syscall.Signal))
		return
	}
	_ = p.cmd.Process.Signal(signal)
}

// Kill sends SIGKILL to the whole group, and returns once the process is gone.
func (p *Process) Kill() {
	select {
	case <-p.done:
	default:
		_ = p.cmd.Cancel()
		<-p.done
	}
}

// Output returns what it has printed so far, on both streams.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// WaitFor returns once it has printed text, and fails the test if it ends first.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(p.Output(), text); {
		select {
		case <-time.After(10 * time.Millisecond):
			if time.Now().Before(deadline) {
				continue
			}
		case <-p.done:
		}
		if !strings.Contains(p.Output(), text) {
			p.t.Fatalf("%v never printed %q:\n%s", p.cmd.Args, text, p.Output())
		}
	}
}

// Reaches returns once event is closed or sent to, as by a hook, and fails the test if the process ends first.
func (p *Process) Reaches(event <-chan struct{}) {
	p.t.Helper()
	select {
	case <-event:
	case <-p.done:
		p.t.Fatalf("ended too soon: %v", p.Wait())
	case <-time.After(patience):
		p.t.Fatalf("%v hangs:\n%s", p.cmd.Args, p.Output())
	}
}

// Wait returns how the process ended.
func (p *Process) Wait() *Outcome {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.Signal(syscall.SIGQUIT) // a Go program then prints where it is
		time.Sleep(time.Second)
		p.t.Fatalf("%v hangs:\n%s", p.cmd.Args, p.Output())
	}
	o := &Outcome{
		Code: p.cmd.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String(),
		t: p.t, command: strings.Join(p.cmd.Args, " "),
	}
	_ = json.Unmarshal([]byte(o.Stdout), &o.Result) // not every command prints a result
	return o
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
