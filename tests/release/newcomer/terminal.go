package newcomer

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// statusMark precedes a command's exit status in the shell's output.
const statusMark = "\x01status "

// terminal is one shell, so that what a command exports or sources holds for the next.
type terminal struct {
	shell  *exec.Cmd
	keys   io.WriteCloser
	output *bufio.Reader
	screen io.Writer
}

func openTerminal(ctx context.Context, dir string, env []string, screen io.Writer) (*terminal, error) {
	shell := exec.CommandContext(ctx, "/bin/sh")
	shell.Dir = dir
	shell.Env = env
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGTERM) }
	shell.WaitDelay = 10 * time.Second
	keys, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := shell.StdoutPipe()
	if err != nil {
		return nil, err
	}
	shell.Stderr = shell.Stdout
	return &terminal{shell: shell, keys: keys, output: bufio.NewReader(output), screen: screen}, shell.Start()
}

// run shows a command and what it prints, and returns the latter. Any status but 0 is an error.
func (t *terminal) run(command string) (string, error) {
	_, _ = fmt.Fprintf(t.screen, "$ %s\n", command)
	if _, err := fmt.Fprintf(t.keys, "{ %s\n} </dev/null; echo \"%s$?\"\n", command, statusMark); err != nil {
		return "", fmt.Errorf("typing `%s`: %w", command, err)
	}
	var printed strings.Builder
	for {
		line, err := t.output.ReadString('\n')
		text, status, ended := strings.Cut(line, statusMark)
		_, _ = io.WriteString(io.MultiWriter(t.screen, &printed), text)
		switch {
		case err != nil:
			return printed.String(), fmt.Errorf("the shell ended in `%s`", command)
		case ended && status != "0\n":
			return printed.String(), fmt.Errorf("`%s` ended with status %s", command, strings.TrimSpace(status))
		case ended:
			return printed.String(), nil
		}
	}
}

func (t *terminal) close() {
	_ = t.keys.Close()
	_ = t.shell.Wait()
}
