package records_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

var released = flag.String("released", "", "the `binary` of a release, with which TestRecord makes missing fixtures")

// scene leads up to the moment that a fixture keeps.
type scene struct {
	config   string
	postgres bool
	play     func(r recorder)
}

var scenes = map[string]scene{
	"create-made": {play: func(r recorder) {
		r.AddVM("a")
		r.killAfter("/qemu", "a")
	}},
	"create-not-made": {play: func(r recorder) {
		r.AddVM("a")
		r.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", Drop: true})
		r.killBefore("/qemu", "a")
	}},
	"clone": {config: clone, play: func(r recorder) {
		r.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
			"name": "golden", "template": "1", "scsi0": "local-zfs:4", "agent": "1", "net0": "virtio,bridge=vmbr0",
		}})
		r.killAfter("/clone", "--all")
	}},
	"container": {config: container, play: func(r recorder) { r.killAfter("/lxc", "--all") }},
	"restart-deferred": {play: func(r recorder) {
		r.makeVMs("a", "b")
		r.VMs["a"]["cores"] = 4
		// Proxmox lists nothing as pending for b, so the journal alone knows of its restart.
		r.VMs["b"]["dns_servers"] = []string{"192.0.2.54"}
		r.apply("a", "b", "--restart=defer").Wait().OK()
	}},
	"restart-left-off": {play: func(r recorder) {
		r.makeVMs("a", "b")
		r.VMs["a"]["cores"] = 4
		r.killAfter("/shutdown", "a")
	}},
	"destroy-stopped": {play: func(r recorder) { r.killDestroy("/status/") }},
	"destroy-done":    {play: func(r recorder) { r.killDestroy("/qemu/100$") }},
	"outcome-not-saved": {play: func(r recorder) {
		r.makeVMs("a")
		r.AddVM("b")
		// A folder in the place of the state's spare copy fails each save, and leaves the journal working.
		obstacle := r.StateFile + ".fleet-vms/..writing.new"
		r.WriteFile(obstacle+"/file", "")
		run := r.apply("b")
		run.WaitFor("to save the state")
		run.Kill()
		must(r.t, os.RemoveAll(obstacle))
	}},
	"history": {play: func(r recorder) {
		r.makeVMs("a")
		r.makeVMs("b")
		r.VMs["a"]["on_boot"] = false
		r.apply("a").Wait().OK()
	}},
	"postgres": {postgres: true, play: func(r recorder) {
		r.makeVMs("a")
		r.VMs["a"]["cores"] = 4
		r.apply("a", "--restart=defer").Wait().OK()
		r.AddVM("b")
		r.killAfter("/qemu", "b")
	}},
	"log": {play: func(r recorder) {
		r.makeVMs("a")
		r.VMs["b"] = r.VMs["a"]
		delete(r.VMs, "a")
		r.StartProgram(*released, "state", "mv", "a", "b", "--who=the-release").Wait().OK()
		r.VMs["b"]["cores"] = 4
		r.killAfter("/config", "b")
	}},
	"format-2-rebuild": {play: func(r recorder) {
		r.makeVMs("a")
		r.killAfter("/config", rebuildA...)
	}},
	"format-2-carry": {play: func(r recorder) {
		r.makeVMs("a")
		r.VMs["a"]["vm_id"] = 200
		r.killAfter("/move_disk", replaceA...)
	}},
	"format-2-revert": {play: func(r recorder) {
		r.makeVMs("a")
		r.VMs["a"]["cores"] = 4
		r.Sim.Inject(pvesim.Fault{Path: "/status/start", When: pvesim.InTask, Times: pvesim.Always})
		run := r.apply("a")
		run.WaitFor("putting its old settings back")
		run.Kill()
	}},
}

var (
	rebuildA = []string{"a", "--state=rebuilt", "--allow=a:rebuild", "--keep-disks=scsi1"}
	replaceA = []string{"a", "--allow=a:replace", "--keep-disks=scsi1"}
)

const clone = testkit.OneServer + `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  clone { vm_id = 900 }
  cpu { cores = 4 }
}
`

const container = testkit.OneServer + `
resource "proxmox_virtual_environment_container" "a" {
  node_name    = "pve1"
  unprivileged = true
  initialization { hostname = "a" }
  disk { datastore_id = "local-zfs" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
}
`

// TestRecord makes each fixture that testdata lacks. It needs pg_dump on the PATH:
//
//	go test ./tests/release/records -run TestRecord -released /path/to/fleet-vms
func TestRecord(t *testing.T) {
	if *released == "" {
		t.Skip("only with -released")
	}
	for name, scene := range scenes {
		dir := filepath.Join("testdata", name)
		if readPart(t, dir, clusterFile) != nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			r := recorder{newFleet(t, scene.config, scene.postgres), t}
			scene.play(r)
			r.save(dir, scene.config)
		})
	}
}

// recorder runs the released binary in a fleet.
type recorder struct {
	*testkit.Fleet
	t *testing.T
}

// apply names the run, since the default name holds the user and the host.
func (r recorder) apply(args ...string) *testkit.Process {
	return r.StartProgram(*released, append([]string{"apply", "--json", "--who=the-release"}, args...)...)
}

func (r recorder) makeVMs(names ...string) {
	for _, name := range names {
		r.AddVM(name, values{"dns_servers": []string{"192.0.2.53"}})
	}
	r.apply(append(names, "--parallelism=1")...).Wait().OK()
}

func (r recorder) killDestroy(path string) {
	r.makeVMs("a")
	r.makeVMs("b")
	delete(r.VMs, "a")
	r.killAfter(path, "a", "--state=absent", "--allow=a:destroy")
}

// killAfter applies, and kills the run once a write whose path matches has had its effect.
func (r recorder) killAfter(path string, args ...string) {
	r.kill(path, args, func(hook func(pvesim.Request)) pvesim.Hooks { return pvesim.Hooks{After: hook} })
}

func (r recorder) killBefore(path string, args ...string) {
	r.kill(path, args, func(hook func(pvesim.Request)) pvesim.Hooks { return pvesim.Hooks{Before: hook} })
}

func (r recorder) kill(path string, args []string, hooks func(func(pvesim.Request)) pvesim.Hooks) {
	pattern := regexp.MustCompile(path)
	reached, killed := make(chan struct{}), make(chan struct{})
	defer close(killed)
	r.Sim.SetHooks(hooks(func(request pvesim.Request) {
		if request.IsWrite() && pattern.MatchString(request.Path) {
			close(reached)
			<-killed
		}
	}))
	run := r.apply(args...)
	run.Reaches(reached)
	run.Kill()
}

func (r recorder) save(dir, config string) {
	must(r.t, os.MkdirAll(dir, 0o755))
	write := func(name, text string) { must(r.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)) }
	if r.Database != "" {
		write(dumpFile, r.dump())
	} else {
		// The note of a killed run's lock holds the state's path on this machine.
		must(r.t, os.RemoveAll(filepath.Join(filepath.Dir(r.StateFile), ".prod.tfstate.lock.info")))
		must(r.t, os.CopyFS(filepath.Join(dir, stateFolder), os.DirFS(filepath.Dir(r.StateFile))))
	}
	if config != "" {
		write(configFile, strings.TrimPrefix(config, "\n"))
	}
	for name, part := range map[string]any{entriesFile: r.VMs, clusterFile: r.Sim.Snapshot()} {
		text, err := json.MarshalIndent(part, "", " ")
		must(r.t, err)
		write(name, string(text)+"\n")
	}
}

// dump leaves out what ties a dump to one release of PostgreSQL: comments, settings and psql's own commands.
func (r recorder) dump() string {
	cmd := exec.CommandContext(r.t.Context(), "pg_dump", "--inserts", "--no-owner", r.Database)
	text, err := cmd.Output()
	must(r.t, err)
	return regexp.MustCompile(`(?m)^(--.*|SET .*|\\.*|)\n`).ReplaceAllString(string(text), "")
}
