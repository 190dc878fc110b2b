package compare

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/testkit"
)

// world is a configuration, its state, and all that it manages.
type world struct {
	*sandbox
	archive  *txtar.Archive
	stateDir string
	state    string
	sim      *pvesim.Server // nil unless the scenario uses Proxmox
	aliases  aliases
}

const proxmoxRequirement = `terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
`

func newWorld(t *testing.T, archive *txtar.Archive) *world {
	t.Helper()
	w := &world{sandbox: newSandbox(t), archive: archive, stateDir: t.TempDir()}
	w.state = filepath.Join(w.stateDir, "prod.tfstate")
	w.aliases.add(w.dir, "root")
	// One cache for all worlds, so that each provider is asked for its schema once.
	w.env = append(w.env, "XDG_CACHE_HOME="+filepath.Join(testkit.Root(), ".tools", "compare-cache"))
	if bytes.Contains(txtar.Format(archive), []byte("proxmox_")) {
		w.sim = pvesim.Start(t, pvesim.Options{})
		w.env = append(w.env, "PROXMOX_VE_ENDPOINT="+w.sim.Endpoint(), "PROXMOX_VE_API_TOKEN="+w.sim.Token(), "PROXMOX_VE_INSECURE=true")
		w.aliases.add(w.sim.Endpoint(), "endpoint")
		w.write([]txtar.File{{Name: "proxmox.tf", Data: []byte(proxmoxRequirement)}})
	}
	if bytes.Contains(txtar.Format(archive), []byte("mock")) {
		w.addMock()
	}
	w.lay("")
	return w
}

// lay writes the archive's files of one stage: those under NUMBER/, or else those under no number.
func (w *world) lay(stage string) {
	var files []txtar.File
	for _, f := range w.archive.Files {
		first, rest, _ := strings.Cut(f.Name, "/")
		if _, err := strconv.Atoi(first); err != nil {
			first, rest = "", f.Name
		}
		if first == stage {
			files = append(files, txtar.File{Name: rest, Data: f.Data})
		}
	}
	if len(files) == 0 {
		w.t.Fatalf("the scenario has no files for stage %q", stage)
	}
	w.write(files)
}

var escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\uFEFF`, "\uFEFF")

// do carries out a command that changes the world between two steps.
func (w *world) do(verb string, args []string) {
	switch verb {
	case "use":
		w.lay(args[0])
	case "edit":
		w.edit(filepath.Join(w.dir, args[0]), args[1], args[2])
	case "write":
		w.write([]txtar.File{{Name: args[0], Data: []byte(escapes.Replace(args[1]))}})
	case "rm":
		must(w.t, os.Remove(filepath.Join(w.dir, args[0])))
	case "env":
		w.env = append(w.env, args...)
	case "state":
		must(w.t, os.WriteFile(w.state, []byte(w.compactState()), 0o600))
		w.edit(w.state, args[0], args[1])
	case "taint":
		w.mustTofu("init")
		w.mustTofu("taint", "-state="+w.state, "-backup=-", args[0])
	case "workspace":
		w.mustTofu("workspace", "new", args[0])
		w.state = filepath.Join(w.stateDir, "prod.tfstate.d", args[0], "terraform.tfstate")
		must(w.t, os.MkdirAll(filepath.Dir(w.state), 0o700))
	case "commit":
		w.commit(args[0], args[1])
	case "sim":
		w.simulate(args[0], args[1:])
	default:
		w.t.Fatalf("unknown command %q", verb)
	}
}

func (w *world) edit(file, old, replacement string) {
	text, err := os.ReadFile(file)
	must(w.t, err)
	if old = escapes.Replace(old); !strings.Contains(string(text), old) {
		w.t.Fatalf("%s lacks %q", file, old)
	}
	must(w.t, os.WriteFile(file, []byte(strings.ReplaceAll(string(text), old, escapes.Replace(replacement))), 0o600))
}

// commit makes a tag of a folder's files, and fills in that folder's URL for $REPO in main.tf.
func (w *world) commit(dir, tag string) {
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", tag}, {"tag", tag}} {
		w.output(w.run("", "git", append([]string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...))
	}
	if text, _ := os.ReadFile(filepath.Join(w.dir, "main.tf")); bytes.Contains(text, []byte("$REPO")) {
		w.edit(filepath.Join(w.dir, "main.tf"), "$REPO", "file://"+filepath.Join(w.dir, dir))
	}
}

func (w *world) simulate(verb string, args []string) {
	vmid, _ := strconv.Atoi(args[0])
	switch verb {
	case "add":
		w.sim.AddVM(vmid, args[1])
	case "set":
		w.sim.Set(vmid, map[string]string{args[1]: args[2]})
	case "move":
		w.sim.Move(vmid, args[1])
	case "remove":
		w.sim.Remove(vmid)
	case "break":
		w.sim.Inject(pvesim.Fault{Method: args[0], Path: args[1], Status: 403, Message: "out of order", Times: pvesim.Always})
	case "mend":
		w.sim.ClearFaults()
	default:
		w.t.Fatalf("unknown command sim %q", verb)
	}
}

func (w *world) storedState() string {
	text, _ := os.ReadFile(w.state) // there is none before the first apply
	return string(text)
}

func (w *world) compactState() string {
	var compact bytes.Buffer
	must(w.t, json.Compact(&compact, []byte(w.storedState())))
	return compact.String()
}

func (w *world) fleetVMs(command string, args []string) *report.Result {
	e := w.run("", testkit.Binary(w.t), slices.Concat([]string{command, "--json",
		"--config-dir", w.dir, "--project-dir", ".", "--backend", "local", "--local-state-dir", w.stateDir}, args)...)
	var result report.Result
	if err := json.Unmarshal([]byte(e.stdout), &result); err != nil || (e.code != 0 && e.code != 2) != (len(result.Errors) > 0) {
		w.t.Fatalf("fleet-vms %s ended with %d:\n%s%s", command, e.code, e.stdout, e.stderr)
	}
	return &result
}
