// Package ansible is the way in from Ansible: it turns a task's arguments into
// a request.Request, and the run's result into what Ansible expects back. It knows
// nothing of how a run is made.
package ansible

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
)

// maxRequest bounds what is read from Ansible. Two thousand hosts take 0.3 MB.
const maxRequest = 32 << 20

// pluginFlag is the one argument with which the collection's plugins start the binary.
const pluginFlag = "--ansible-plugin"

// Runner answers a request, as run.Run and stateops.Info do.
type Runner func(ctx context.Context, req request.Request, progress func(line string)) *report.Result

// Engine is what plans, applies and reads a fleet.
type Engine struct {
	Run  Runner
	Info Runner
}

// IsArgsFile reports whether the program's arguments are those of an Ansible
// binary module: the path of one file that holds a JSON object. A bare word is
// never such a path, so a stray file cannot stand in for a command.
func IsArgsFile(args []string) bool {
	if len(args) != 1 || !strings.ContainsAny(args[0], "/.") {
		return false
	}
	info, err := os.Stat(args[0])
	return err == nil && info.Mode().IsRegular()
}

// IsPlugin reports whether the program was started by one of the collection's plugins.
func IsPlugin(args []string) bool { return len(args) == 1 && args[0] == pluginFlag }

// ModuleMain runs as a plain binary module on the arguments file at path. It
// always writes one JSON object to stdout, and returns the exit code.
func ModuleMain(ctx context.Context, engine Engine, path string, stdout io.Writer) int {
	c, err := readArgsFile(path)
	if err != nil {
		return write(stdout, moduleAnswer(refusal(err)))
	}
	// Ansible shows nothing of a module before it ends, so progress has no reader.
	return write(stdout, c.answer(ctx, engine, func(string) {}))
}

// PluginMain serves one of the collection's plugins. The request is one line of
// JSON on stdin, progress goes to stderr, and the answer to stdout. The plugin
// keeps stdin open: its end, as when Ansible dies, stops the run like a signal.
func PluginMain(ctx context.Context, engine Engine, stdin io.Reader, stdout, stderr io.Writer) int {
	var c call
	line, err := bufio.NewReader(io.LimitReader(stdin, maxRequest+1)).ReadBytes('\n')
	if err == nil || errors.Is(err, io.EOF) {
		err = decode(line, &c)
	}
	if err != nil {
		return write(stdout, moduleAnswer(refusal(err)))
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Nobody waits for this goroutine: a read of stdin cannot be interrupted,
	// and the process ends when the answer is written.
	go func() {
		_, _ = io.Copy(io.Discard, stdin)
		stop()
	}()

	var mu sync.Mutex
	return write(stdout, c.answer(ctx, engine, func(line string) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = fmt.Fprintln(stderr, line) // The run must end well even if its reader is gone.
	}))
}

func readArgsFile(path string) (call, error) {
	file, err := os.Open(path)
	if err != nil {
		return call{}, fault.New(fault.Request, "Cannot read the arguments file", "%w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxRequest+1))
	if err != nil {
		return call{}, fault.New(fault.Request, "Cannot read the arguments file", "%w", err)
	}
	return moduleCall(data)
}

// decode reads JSON with its numbers kept as typed. Its errors quote nothing
// of the text, which may hold secrets.
func decode(data []byte, into any) error {
	if len(data) > maxRequest {
		return fault.New(fault.Request, "Request is too large",
			"The task's arguments take more than %d MB.", maxRequest>>20).
			Then("Move large values from variables into the var file.")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if !json.Valid(data) || decoder.Decode(into) != nil {
		return fault.New(fault.Request, "Request is not understood",
			"The arguments are not the JSON object that Ansible sends.").
			Then("For the command line, see fleet-vms --help.")
	}
	return nil
}

func write(stdout io.Writer, a answer) int {
	encoder := json.NewEncoder(stdout)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(a); err != nil || a.failed() {
		return 1
	}
	return 0
}
