package provider

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
)

// longestLine is where a line of a command's output is cut.
const longestLine = 64 << 10

// Command is a program that a local-exec provisioner runs.
type Command struct {
	Args []string // the interpreter, and then the command
	Dir  string
	Env  []string // all that it sees
}

// Run runs c, and gives say each line of its output. As in OpenTofu, it returns once nothing holds that output open,
// and what c leaves running apart from it, such as a tunnel, lives on. If ctx ends first, all that c started is killed.
func (c Command) Run(ctx context.Context, say func(line string)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	guard, err := newWatchdog()
	if err != nil {
		return err
	}
	defer guard.release()
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Env = c.Dir, c.Env
	// With no terminal, a prompt such as ssh's fails at once. Nobody would see it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	guard.watch(cmd.Process.Pid)
	unwatch := context.AfterFunc(ctx, func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It may have ended by itself.
		_ = output.Close()                                  // What has left the group may still hold it.
	})
	relay(output, say)
	err = cmd.Wait()
	if !unwatch() {
		return context.Cause(ctx)
	}
	return err
}

func relay(output io.Reader, say func(string)) {
	lines := bufio.NewReaderSize(output, longestLine)
	for {
		text, cut, err := lines.ReadLine()
		if err != nil {
			return
		}
		line := string(text)
		if cut { // Cut between words: half of a secret would not be recognised and masked.
			line = line[:strings.LastIndexByte(line, ' ')+1] + "..."
		}
		for cut {
			_, cut, _ = lines.ReadLine() // An error comes again at the next line.
		}
		say(strings.ToValidUTF8(line, "?"))
	}
}

// watchdog is a shell that kills a process group if this process dies, however that happens.
// Linux's own signal for that reaches only a child, and not what the child has started.
type watchdog struct {
	shell *exec.Cmd
	pipe  io.Writer
}

func newWatchdog() (*watchdog, error) {
	const script = `read -r group && [ -n "$group" ] && { read -r _ || kill -s KILL -- "-$group"; }`
	shell := exec.Command("/bin/sh", "-c", script)
	shell.Env = []string{}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &watchdog{shell, pipe}, shell.Start()
}

// watch and release can fail only if someone has killed the shell, and the command is no worse for that.
func (w *watchdog) watch(group int) { _, _ = fmt.Fprintln(w.pipe, group) }

func (w *watchdog) release() {
	_, _ = fmt.Fprintln(w.pipe)
	_ = w.shell.Wait()
}
