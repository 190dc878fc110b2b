package provider

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	// longestLine is where a line of a command's output is cut.
	longestLine = 64 << 10
	// drainLimit is how long output is still read once a command has ended. What it left running may hold the pipe.
	drainLimit = time.Second
)

// Command is a program that a local-exec provisioner runs.
type Command struct {
	Args []string // the interpreter, and then the command
	Dir  string
	Env  []string // all that it sees
}

// Run runs c, and gives say each line of its output. If ctx ends first, c and all that it has started are killed.
// What it leaves running when it ends by itself, such as a tunnel, lives on.
func (c Command) Run(ctx context.Context, say func(line string)) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	group, err := newProcessGroup()
	if err != nil {
		return errors.Join(err, input.Close())
	}
	defer group.release()

	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, c.Env, input, input
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group.id()}
	cmd.Cancel = func() error { return syscall.Kill(-group.id(), syscall.SIGKILL) }
	err = cmd.Start()
	_ = input.Close() // The command has its own copy.
	if err != nil {
		return err
	}
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		relay(output, say)
	}()
	err = cmd.Wait()
	_ = output.SetReadDeadline(time.Now().Add(drainLimit)) // A pipe takes deadlines.
	<-relayed
	if err != nil && ctx.Err() != nil {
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

// processGroup is led by a shell that kills the group if this process dies, however that happens.
// Linux's own signal for that reaches only a child, and not what the child's shell has started.
type processGroup struct {
	leader *exec.Cmd
	pipe   io.WriteCloser
}

func newProcessGroup() (*processGroup, error) {
	leader := exec.Command("/bin/sh", "-c", "read -r line || kill -s KILL 0")
	leader.Env = []string{}
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &processGroup{leader, pipe}, leader.Start()
}

func (g *processGroup) id() int { return g.leader.Process.Pid }

// release ends the leader, and spares the rest. The leader is gone already if the group was killed.
func (g *processGroup) release() {
	_, _ = io.WriteString(g.pipe, "\n")
	_ = g.leader.Wait()
}
