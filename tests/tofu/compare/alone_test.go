package compare

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/testkit"
)

// alone is a world in which only we act, for what tofu can't judge: our log, our guards, a kill, and OpenTofu 1.12.
type alone struct{ *world }

func newAlone(t *testing.T, mainTF string) alone {
	t.Helper()
	return alone{newWorld(t, txtar.Parse([]byte("-- main.tf --\n"+mainTF)))}
}

func (w alone) arguments(command string, args []string) []string {
	if !slices.Contains(args, "--extra-target") && !slices.Contains(args, "--target") {
		args = append(args, "--all")
	}
	return slices.Concat([]string{
		command, "--json", "--config-dir", w.dir, "--project-dir", ".", "--backend", "local",
		"--local-state-dir", w.stateDir,
	}, args)
}

// told is a result, and all that the run printed.
type told struct {
	report.Result
	t    *testing.T
	text string
}

// ours runs a command, for the whole configuration unless it is given a target.
func (w alone) ours(command string, args ...string) told {
	w.t.Helper()
	e := w.run("", testkit.Binary(w.t), w.arguments(command, args)...)
	result := told{t: w.t, text: e.stderr + e.stdout}
	if err := json.Unmarshal([]byte(e.stdout), &result.Result); err != nil {
		w.t.Fatalf("fleet-vms %s ended with %d:\n%s", command, e.code, result.text)
	}
	return result
}

// does checks that the run had no error, and just these changes, as ADDRESS=ACTION.
func (r told) does(changes ...string) told {
	r.t.Helper()
	if got := actions(plannedChanges(&r.Result)); len(r.Errors) > 0 || !slices.Equal(got, changes) {
		r.t.Fatalf("got the changes %q, want %q:\n%s", got, changes, r.text)
	}
	return r
}

func (r told) fails(words ...string) told {
	r.t.Helper()
	if len(r.Errors) == 0 {
		r.t.Fatalf("it did not fail:\n%s", r.text)
	}
	(&match{t: r.t}).has("our error", fmt.Sprint(r.Errors.Err()), words)
	return r
}

// says checks all that was printed. A word that starts with ! must be absent.
func (r told) says(words ...string) told {
	r.t.Helper()
	(&match{t: r.t}).has("our output", r.text, words)
	return r
}

func (w alone) change(old, replacement string) { w.do("edit", []string{"main.tf", old, replacement}) }

func (w alone) stores(words ...string) {
	w.t.Helper()
	(&match{t: w.t}).has("our state", w.compactState(), words)
}

// file returns "" if there is no such file.
func (w alone) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.dir, name))
	return strings.TrimSpace(string(text))
}

func (w alone) wantFile(name, want string) {
	w.t.Helper()
	if got := w.file(name); got != want {
		w.t.Fatalf("%s has %q, want %q", name, got, want)
	}
}

func (w alone) startApply() *exec.Cmd {
	cmd := exec.CommandContext(w.t.Context(), testkit.Binary(w.t), w.arguments("apply", nil)...)
	cmd.Dir, cmd.Env = w.dir, w.env
	must(w.t, cmd.Start())
	return cmd
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}
