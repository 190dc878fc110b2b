// Command fleet-vms makes and changes a fleet's Proxmox VMs. It is an Ansible
// module, the program behind the collection's plugins, and a command line.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"fleet.vms/internal/ansible"
	"fleet.vms/internal/cli"
	"fleet.vms/internal/crash"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/run"
	"fleet.vms/internal/stateops"
)

// version is set by the linker in a release.
var version = "dev"

func main() {
	args := os.Args[1:]
	os.Exit(crash.Guard(func() int { return start(args) }, func(f *fault.Fault) { crashed(args, f) }))
}

// crashed tells of an internal error in the form that the caller expects.
func crashed(args []string, f *fault.Fault) {
	if ansible.IsArgsFile(args) || ansible.IsPlugin(args) {
		ansible.Crashed(f, os.Stdout)
		return
	}
	cli.Crashed(f, args, cli.Options{Stdout: os.Stdout, Stderr: os.Stderr})
}

func start(args []string) int {
	paceCollector()
	// Every one of these means "start nothing new, save and unlock", and so does
	// a second one: none may end the process halfway through a save. SIGPIPE is
	// not among them, as a dropped socket raises it too; see output.
	// They are caught to the very end: the watcher's copy of a Ctrl-C may come late, and would change the exit code.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stdout, stderr := output{os.Stdout, cancel}, output{os.Stderr, cancel}

	engine := ansible.Engine{Run: run.Run, Info: stateops.Info}
	switch {
	case ansible.IsArgsFile(args):
		return ansible.ModuleMain(ctx, engine, args[0], stdout)
	case ansible.IsPlugin(args):
		return ansible.PluginMain(ctx, engine, os.Stdin, stdout, stderr)
	}
	return cli.Main(ctx, args, cli.Options{Version: version, Stdout: stdout, Stderr: stderr, Run: run.Run})
}

// output is stdout or stderr. When its reader has gone, the run stops as on a signal.
type output struct {
	*os.File
	cancel context.CancelFunc
}

func (o output) Write(p []byte) (int, error) {
	n, err := o.File.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		o.cancel()
	}
	return n, err
}

func (o output) WriteString(s string) (int, error) { return o.Write([]byte(s)) }
