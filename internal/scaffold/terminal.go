package scaffold

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// terminal asks with line editing. It is in raw mode only during a question,
// so that Ctrl-C is a signal while the server is waited for.
type terminal struct {
	in     *os.File
	out    io.Writer
	editor *term.Terminal
}

// Terminal returns the user who types on in and reads out, or nil unless both are a terminal.
func Terminal(in *os.File, out io.Writer) Asker {
	screen, isFile := out.(interface{ Fd() uintptr })
	if !isFile || !term.IsTerminal(int(in.Fd())) || !term.IsTerminal(int(screen.Fd())) {
		return nil
	}
	both := struct {
		io.Reader
		io.Writer
	}{in, out}
	return &terminal{in: in, out: out, editor: term.NewTerminal(both, "")}
}

func (t *terminal) Say(line string) { _, _ = fmt.Fprintln(t.out, line) }

func (t *terminal) Ask(ctx context.Context, prompt string, secret bool) (string, error) {
	fd := int(t.in.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", fmt.Errorf("the terminal can't be read: %w", err)
	}
	defer func() { _ = term.Restore(fd, before) }() // It fails only if the terminal has gone.
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = t.editor.SetSize(width, height) // It fails only as the read below does.
	}

	// A read can't be cancelled. After a signal nobody waits for it, as the process is about to end.
	typed := make(chan string, 1)
	go func() {
		defer close(typed)
		if line, err := t.read(prompt, secret); err == nil {
			typed <- line
		}
	}()
	select {
	case line, answered := <-typed:
		if answered {
			return line, nil
		}
	case <-ctx.Done():
	}
	_, _ = io.WriteString(t.out, "\r\n")
	return "", errCancelled
}

func (t *terminal) read(prompt string, secret bool) (string, error) {
	if secret {
		return t.editor.ReadPassword(prompt)
	}
	t.editor.SetPrompt(prompt)
	return t.editor.ReadLine()
}
