package compare

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"fleet.vms/tests/kit/testkit"
)

// sandbox is a configuration's folder, and the whole environment of the programs that run in it.
type sandbox struct {
	t         *testing.T
	tofuPath  string
	dir, home string
	env       []string
}

func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	b := &sandbox{t: t, tofuPath: testkit.Tofu(t, testkit.TofuVersions[0]), dir: t.TempDir(), home: t.TempDir()}
	b.env = []string{"HOME=" + b.home, "PATH=" + os.Getenv("PATH"), "TF_CLI_CONFIG_FILE=" + testkit.CLIConfig(t), "TF_CLI_ARGS_plan=-no-color", "TF_CLI_ARGS_init=-no-color", "TF_CLI_ARGS_apply=-no-color", "GOGC=400",
		"TF_DISABLE_PLUGIN_TLS=1", // spares tofu a key pair for each start of a provider
	}
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *sandbox) write(files []txtar.File) {
	b.t.Helper()
	for _, f := range files {
		name := filepath.Join(b.dir, f.Name)
		must(b.t, os.MkdirAll(filepath.Dir(name), 0o700))
		must(b.t, os.WriteFile(name, f.Data, 0o600))
	}
}

// exit is how a program ended.
type exit struct {
	code           int
	stdout, stderr string
}

func (b *sandbox) run(stdin, program string, args ...string) exit {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(b.t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = b.dir, b.env, strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		b.t.Fatal(err)
	}
	return exit{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (b *sandbox) output(e exit) string {
	b.t.Helper()
	if e.code != 0 {
		b.t.Fatalf("exit status %d:\n%.3000s%.3000s", e.code, e.stderr, e.stdout)
	}
	return e.stdout
}

func (b *sandbox) tofu(args ...string) exit { return b.run("", b.tofuPath, args...) }

func (b *sandbox) mustTofu(args ...string) string {
	b.t.Helper()
	return b.output(b.tofu(args...))
}

func (b *sandbox) console(line string) string {
	b.t.Helper()
	return b.output(b.run(line+"\n", b.tofuPath, "console"))
}
