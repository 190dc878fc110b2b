package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
)

// The terminal's codes for the colours in use.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
)

// app is what every command shares. Answers go to stdout; progress, warnings and errors to stderr.
type app struct {
	Options
	json     bool           // --json
	markdown bool           // plan's --markdown
	flags    *pflag.FlagSet // the command's, once the command line is understood

	stderrLock sync.Mutex
}

// progress prints one line on stderr. It is safe for concurrent use.
func (a *app) progress(line string) {
	a.stderrLock.Lock()
	defer a.stderrLock.Unlock()
	_, _ = fmt.Fprintln(a.Stderr, line) // a closed pipe must not stop a run that is saving
}

// say prints lines on stdout.
func (a *app) say(lines ...string) {
	for _, line := range lines {
		_, _ = fmt.Fprintln(a.Stdout, line)
	}
}

// printJSON prints v on stdout.
func (a *app) printJSON(v any) error {
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// warn prints warnings on stderr.
func (a *app) warn(texts ...string) {
	for _, text := range texts {
		a.progress(paint(a.Stderr, yellow, "Warning:") + " " + text)
	}
}

// printErrors prints the text of report.Errors on stderr.
func (a *app) printErrors(text string) {
	a.progress(strings.ReplaceAll("\n"+text, "\nError:", "\n"+paint(a.Stderr, red, "Error:"))[1:])
	if pairs := flagsFor(text, a.flags); len(pairs) > 0 {
		a.progress("On the command line, " + strings.Join(pairs, ", ") + ".")
	}
}

// fail prints the faults that ended a command. They must be masked already.
func (a *app) fail(faults fault.List) {
	text := report.Errors(faults)
	a.printErrors(text)
	answer := map[string]any{"failed": true, "msg": text, "errors": faults}
	if a.markdown {
		comment := report.Comment{Result: &report.Result{Failed: true, Errors: faults}}.Markdown()
		answer["markdown"] = comment
		if !a.json {
			a.say(strings.TrimRight(comment, "\n"))
		}
	}
	if a.json {
		_ = a.printJSON(answer) // stderr has it too
	}
}

// sameFile reports whether two streams have one reader, as on a terminal or after 2>&1.
func sameFile(one, other io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if f, isFile := w.(interface{ Stat() (os.FileInfo, error) }); isFile {
			info, _ = f.Stat() // nil is the same as no file
		}
		return info
	}
	return os.SameFile(stat(one), stat(other))
}

// takesColour reports whether w is a terminal whose user has not asked for no colour.
func takesColour(w io.Writer) bool {
	f, isFile := w.(interface{ Fd() uintptr })
	return isFile && term.IsTerminal(int(f.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// paint colours text if w takes colour.
func paint(w io.Writer, colour, text string) string {
	if !takesColour(w) {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}
