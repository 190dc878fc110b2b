package semaphore

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestStandIn(t *testing.T) {
	t.Parallel()
	t.Run("2.10 with ansible-core 2.16", func(t *testing.T) {
		t.Parallel()
		scenario(t, "2.16", standInWith(t, v210))
	})
	t.Run("2.13 with ansible-core 2.20", func(t *testing.T) {
		t.Parallel()
		if testkit.Whole() {
			scenario(t, "2.20", standInWith(t, v213))
			return
		}
		o := newOperator(t, "2.20", standInWith(t, v213))
		o.setsUp()
		o.plansAndApplies()
	})
}

func standInWith(t *testing.T, g generation) func(path string) server {
	t.Helper()
	return func(path string) server { return newStandIn(t, g, &runner{path: path, home: t.TempDir()}).server }
}

// scenario is an operator's first weeks with Semaphore. start starts one whose tasks have this PATH.
func scenario(t *testing.T, ansible string, start func(path string) server) {
	t.Helper()
	o := newOperator(t, ansible, start)
	o.setsUp()
	o.plansAndApplies()
	o.namesBadTargets()
	o.watchesDrift()
	o.stopsACreate()
	o.defersARestart()
	o.rebuilds()
	o.adoptsAndRemoves()
	o.rotatesAToken()
	o.losesTheTFVars()
}

// operator has a repo of playbooks, a private repo with the inventory, and a Semaphore.
type operator struct {
	*testkit.Fleet
	t                  *testing.T
	semaphore          server
	playbooks, private string
}

func newOperator(t *testing.T, ansible string, start func(path string) server) *operator {
	t.Helper()
	bin := testkit.Tool(t, "ansible-"+ansible+"/bin")
	f := testkit.NewFleet(t, testkit.FleetOptions{Database: testkit.Postgres(t)})
	o := &operator{Fleet: f, t: t, playbooks: filepath.Join(f.Dir, "playbooks"), private: filepath.Join(f.Dir, "private")}
	o.semaphore = start(bin + string(os.PathListSeparator) + os.Getenv("PATH"))
	f.Env["SEMAPHORE_API_TOKEN"], f.Env["GIT_TOKEN"] = o.semaphore.token, "the-git-token"

	hosts := object{}
	for _, name := range []string{"id01", "km01"} {
		f.AddVM(name)
		host := f.Host(name)
		delete(host, "inventory_hostname")
		hosts[strings.ToUpper(name)] = host
	}
	f.Save()
	write(t, filepath.Join(o.private, "hosts.yml"), jsonText(object{"fleet": object{"hosts": hosts}}))
	o.commit(o.private)

	// Nothing needs Galaxy. Should that change, the request stays on loopback and fails.
	write(t, filepath.Join(o.playbooks, "ansible.cfg"), "[galaxy]\nserver = "+o.semaphore.url+"\n")
	ends(t, f.CLI("semaphore", "init", o.playbooks, "--tarball", o.release(bin)), 0, "vms-plan.yml")
	o.fillIn()
	o.commit(o.playbooks)
	return o
}

// release packs the collection. Its binary is a script that starts the test's, which saves compressing it.
func (o *operator) release(ansibleBin string) string {
	source := o.t.TempDir()
	for _, folder := range []string{"meta", "plugins", "roles"} {
		check(o.t, os.CopyFS(filepath.Join(source, folder), os.DirFS(filepath.Join(testkit.Root(), folder))))
	}
	galaxy, err := os.ReadFile(filepath.Join(testkit.Root(), "galaxy.yml"))
	check(o.t, err)
	write(o.t, filepath.Join(source, "galaxy.yml"), string(galaxy))
	write(o.t, filepath.Join(source, "libexec", "fleet-vms-"+runtime.GOOS+"-"+runtime.GOARCH), fmt.Sprintf("#!/bin/sh\nexec '%s' \"$@\"\n", testkit.Binary(o.t)))
	build := exec.CommandContext(o.t.Context(), filepath.Join(ansibleBin, "ansible-galaxy"), "collection", "build")
	build.Dir, build.Env = source, append(o.Environ(), "PATH="+ansibleBin, "LC_ALL=C.UTF-8")
	output(o.t, build)
	tarballs, err := filepath.Glob(filepath.Join(source, "*.tar.gz"))
	check(o.t, err)
	return tarballs[0]
}

// fillIn edits the project file that init wrote, as its user would.
func (o *operator) fillIn() {
	path := filepath.Join(o.playbooks, "fleet-semaphore.yml")
	text, err := os.ReadFile(path)
	check(o.t, err)
	write(o.t, path, strings.NewReplacer(
		"\nurl: \"\"", "\nurl: "+o.semaphore.url,
		`semaphore_vm: ""`, "semaphore_vm: sem01",
		`  url: ""`, "  url: file://"+o.playbooks,
		`  path: ""`, "  repository: {url: 'file://"+o.private+"', login: git, password_env: GIT_TOKEN}\n  path: hosts.yml",
		"variables: {}", "variables: "+jsonText(object{"vms_config_dir": o.ConfigDir}),
		"environment: {}", "environment: "+jsonText(object{"TF_CLI_CONFIG_FILE": o.Env["TF_CLI_CONFIG_FILE"], "TMPDIR": o.Env["TMPDIR"]}),
		`"0 6 * * *"`, `"0 6 29 2 *"`,
	).Replace(string(text)))
}

func (o *operator) commit(repo string) {
	for _, args := range [][]string{
		{"init", "--quiet", "--initial-branch=main"}, {"add", "."},
		{"-c", "user.name=" + userName, "-c", "user.email=ada@example.com", "commit", "--quiet", "--message=Describe the fleet"},
	} {
		git := exec.CommandContext(o.t.Context(), "git", args...)
		git.Dir, git.Env = repo, o.Environ()
		output(o.t, git)
	}
}

func (o *operator) start(args ...string) *testkit.Process {
	return o.Start(slices.Concat([]string{"semaphore"}, args, []string{"--file", filepath.Join(o.playbooks, "fleet-semaphore.yml")})...)
}

// does runs a command to its end, and checks that it printed no secret and no colour.
func (o *operator) does(code int, command string, words ...string) *testkit.Outcome {
	o.t.Helper()
	outcome := ends(o.t, o.start(strings.Fields(command)...).Wait(), code, words...)
	o.t.Log(outcome)
	_, tokenSecret, _ := strings.Cut(o.Sim.Token(), "=")
	for _, secret := range []string{o.semaphore.token, tokenSecret, o.Env["GIT_TOKEN"], "a passphrase for tests alone", "\x1b["} {
		if strings.Contains(outcome.Stdout+outcome.Stderr, secret) {
			o.t.Errorf("%q is in %v", secret, outcome)
		}
	}
	return outcome
}

// plans returns the digest that a Plan ends with.
func (o *operator) plans(target string, words ...string) string {
	o.t.Helper()
	log := o.does(0, "run plan "+target).Stdout
	_, end, _ := strings.Cut(log, "Show the plan")
	digest := regexp.MustCompile(`Digest: ([0-9a-z-]+)`).FindStringSubmatch(end)
	if digest == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(end, word) }) {
		o.t.Fatalf("want %q and a digest at the end of:\n%s", words, log)
	}
	return digest[1]
}

func (o *operator) setsUp() {
	o.does(2, "setup --dry-run", `create project "Fleet"`, `create template "Remove"`)
	o.does(0, "setup", `create project "Fleet"`, `create schedule "fleet.vms drift"`)
	o.does(0, "setup", "No changes.")
}

func (o *operator) plansAndApplies() {
	digest := o.plans("ID01", "id01  CREATE")
	o.does(1, "run apply ID01 KM01 --digest "+digest, "This is not the approved plan")
	o.NoWrites()
	o.does(0, "run apply ID01 --digest "+digest)
	if guests := o.Sim.Guests(); len(guests) != 1 || guests[0].Name() != "id01" || !guests[0].Running {
		o.t.Fatalf("Proxmox has %v", guests)
	}
}

func (o *operator) namesBadTargets() {
	o.Sim.Reset()
	o.does(1, "run plan ID01 ID*", "no host or group named ID*")
	for words, task := range map[string]struct {
		answers object
		limit   string
	}{
		"The target is empty": {object{"fleet_target": " , "}, ""},
		"Leave Limit empty":   {object{"fleet_target": "fleet"}, "KM01"},
		"The digest is empty": {object{"fleet_target": "KM01", "vms_require_approval": false}, ""},
	} {
		if status, log := o.semaphore.runRaw(o.t, "Apply", task.answers, task.limit); status != "error" || !strings.Contains(log, words) {
			o.t.Errorf("want an error with %q, got %s: %s", words, status, log)
		}
	}
	if n := o.Sim.Requests(); n > 0 {
		o.t.Errorf("Proxmox got %d requests", n)
	}
}

func (o *operator) watchesDrift() {
	o.Sim.Reset()
	o.Sim.Set(o.Guest("id01").VMID, map[string]string{"onboot": "0"})
	o.does(1, "run drift", "changed behind our back", "id01  on_boot: true -> false")
	o.NoWrites()
	o.Sim.Set(o.Guest("id01").VMID, map[string]string{"onboot": "1"})
	if testkit.Whole() {
		o.seesNoDriftInARefusedEdit()
	}
}

func (o *operator) seesNoDriftInARefusedEdit() {
	o.VMs["id01"]["vm_id"] = 777
	o.Save()
	o.commit(o.private)
	o.does(0, "run drift", "id01:replace", "No drift.")
	delete(o.VMs["id01"], "vm_id")
	o.Save()
	o.commit(o.private)
}

func (o *operator) stopsACreate() {
	creating, stopped := make(chan struct{}), make(chan struct{})
	begun, release := sync.OnceFunc(func() { close(creating) }), sync.OnceFunc(func() { close(stopped) })
	defer release()
	o.Sim.SetHooks(pvesim.Hooks{Task: func(e pvesim.Event) {
		if e.Detail == "qmcreate" {
			begun()
			<-stopped
		}
	}})
	apply := o.start("run", "apply", "fleet", "--digest", o.plans("fleet", "km01  CREATE"))
	apply.Reaches(creating)
	task := regexp.MustCompile(`Started task (\d+)`).FindStringSubmatch(apply.Output())[1]
	o.Apply("km01", "--lock-timeout", "1s").Refused("Semaphore task " + task + " by " + userName)

	check(o.t, o.semaphore.try(o.t, http.MethodPost, o.semaphore.project(o.t)+"/tasks/"+task+"/stop", object{"force": false}, nil))
	ends(o.t, apply.Wait(), 1)
	// The create is still held, so the whole state comes free only if the run has noticed that Ansible is dead.
	o.CLI("state", "rekey", "--lock-timeout", "2m").OK()
	release()
	o.Sim.WaitIdle()

	o.does(0, "run apply fleet --digest "+o.plans("fleet", "km01"))
	if guests := o.Sim.Guests(); len(guests) != 2 || !o.Guest("km01").Running {
		o.t.Fatalf("Proxmox has %v", guests)
	}
	o.does(0, "run drift")
}

// defersARestart also shows that the survey's optional answers reach the role.
func (o *operator) defersARestart() {
	o.VMs["id01"]["cores"] = 4
	o.Save()
	o.commit(o.private)
	o.Sim.Reset()
	const answers = "ID01 --restart defer --allow id01:detach"
	var planned struct{ Digest string }
	check(o.t, json.Unmarshal([]byte(o.does(0, "run plan --json "+answers, "Nothing in this plan needs id01:detach").Stdout), &planned))
	o.does(0, "run apply "+answers+" --digest "+planned.Digest)
	o.does(0, "run drift", "No drift.") // An owed restart is our own doing.
	if actions := o.Sim.PowerActions("id01"); len(actions) > 0 {
		o.t.Errorf("id01 was not left alone: %v", actions)
	}
	o.Apply("id01").OK()
}

func (o *operator) rebuilds() {
	vmid := o.Guest("km01").VMID
	disks := func() (system, data pvesim.Volume) {
		system, _ = o.Sim.Disk(vmid, "scsi0")
		data, _ = o.Sim.Disk(vmid, "scsi1")
		return system, data
	}
	system, data := disks()
	const command = "run rebuild KM01 --confirm km01 "
	o.Sim.Reset()
	o.does(1, command, "Rebuild needs --keep-disks")
	if testkit.Whole() {
		o.refusesDoubtfulRebuilds()
		o.does(0, command+"--keep-disks None --dry-run", "km01  REBUILD", "Digest: ")
	}
	o.NoWrites()
	o.does(0, command+"--keep-disks scsi1")
	if newSystem, newData := disks(); newSystem.Data == system.Data || newData.Data != data.Data {
		o.t.Errorf("%v and %v became %v and %v", system, data, newSystem, newData)
	}
}

func (o *operator) refusesDoubtfulRebuilds() {
	for words, answers := range map[string]object{
		"The two do not match":       {"fleet_confirm": "id01", "fleet_keep_disks": "none"},
		"Name the disks to keep":     {"fleet_keep_disks": " , "},
		"scsi9":                      {"fleet_keep_disks": "scsi1 scsi9"},
		"vms_keep_disks has scsi1, ": {"fleet_keep_disks": "none", "vms_keep_disks": "scsi1"},
		"overrides the answer":       {"fleet_keep_disks": "scsi1", "vms_keep_disks": []string{}},
	} {
		all := object{"fleet_target": "KM01", "fleet_confirm": "km01"}
		maps.Copy(all, answers)
		status, log := o.semaphore.runRaw(o.t, "Rebuild", all, "")
		if status != "error" || !strings.Contains(log, words) {
			o.t.Errorf("want an error with %q, got %s: %s", words, status, log)
		}
	}
}

func (o *operator) adoptsAndRemoves() {
	o.Apply("km01", "--state", "forgotten", "--allow", "km01:forget").OK()
	o.Sim.Reset()
	o.does(0, "run adopt KM01")
	o.Plan("km01").Unchanged()
	o.does(1, "run remove KM01 --confirm id01", "The two do not match")
	o.does(0, "run remove KM01 --confirm km01 --dry-run", "km01  DESTROY")
	o.NoWrites()
	o.does(0, "run remove KM01 --confirm km01")
	if guests := o.Sim.Guests(); len(guests) != 1 || guests[0].Name() != "id01" {
		o.t.Fatalf("Proxmox has %v", guests)
	}
}

// rotatesAToken leaves the old token with no privilege, so that only the new one can see the VM.
func (o *operator) rotatesAToken() {
	const token = "fleet@pve!new=0b7e1d52-64a9-4f3c-8d20-93c5e7a1f6b4"
	o.Sim.SetToken(token, pvesim.ACL{"/": o.Sim.Privileges()})
	o.Sim.SetToken(o.Sim.Token(), pvesim.ACL{})
	o.SetToken("pve", token)
	o.does(0, "setup --update-secrets", "secret TF_VAR_server_api_tokens", `update key "fleet.vms inventory": secret`)
	o.plans("ID01", "No changes")
}

// losesTheTFVars leaves the role with nothing to do, which no template may pass off as success.
func (o *operator) losesTheTFVars() {
	digest := o.plans("ID01")
	check(o.t, os.Remove(o.VarFile))
	o.commit(o.private)
	for _, command := range []string{"plan ID01", "apply ID01 --digest " + digest, "drift", "adopt ID01", "remove ID01 --confirm id01"} {
		o.does(1, "run "+command, "No plan was made", "prod.tfvars")
	}
}
