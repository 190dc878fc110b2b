// Package release tests the collection as its users get it.
package release

import (
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const (
	platform = runtime.GOOS + "-" + runtime.GOARCH
	nobody   = 65534
)

// shared is where `make dist` writes, once for all tests.
var shared struct {
	sync.Once
	dir   string
	built bool
}

func TestMain(m *testing.M) {
	shared.dir = must(os.MkdirTemp("", "dist"))
	defer os.RemoveAll(shared.dir)
	m.Run()
}

// release returns the folder of a release for this machine.
func release(t *testing.T) string {
	t.Helper()
	testkit.Mirror(t) // This skips the test under -short.
	shared.Do(func() {
		run(t, testkit.Root(), "make", "dist", "PLATFORMS="+platform, "DIST="+shared.dir)
		shared.built = true
	})
	if !shared.built {
		t.Fatal("make dist failed in an earlier test")
	}
	return shared.dir
}

// link puts programs of the developer's PATH into a folder.
func link(dir string, programs ...string) {
	for _, program := range programs {
		must(0, os.Symlink(must(exec.LookPath(program)), filepath.Join(dir, program)))
	}
}

// goEnvironment lets Go build from the developer's caches, which have all that it needs.
func goEnvironment(t *testing.T) []string {
	t.Helper()
	run(t, testkit.Root(), "go", "list", "-deps", "./modules")
	env := []string{"GOPROXY=off"}
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		env = append(env, name+"="+strings.TrimSpace(run(t, testkit.Root(), "go", "env", name)))
	}
	return env
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return string(out)
}

// run runs a program as the developer.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "MAKEFLAGS=", "GIT_CONFIG_GLOBAL="+os.DevNull)
	return output(t, cmd)
}

func commit(t *testing.T, dir string) {
	t.Helper()
	run(t, dir, "git", "init", "-q", "-b", "main")
	run(t, dir, "git", "add", "-f", ".")
	run(t, dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-q", "-m", "All of it")
}

func version() string {
	galaxy := must(os.ReadFile(filepath.Join(testkit.Root(), "galaxy.yml")))
	return regexp.MustCompile(`(?m)^version: (.*)$`).FindStringSubmatch(string(galaxy))[1]
}

func digest(path string) string { return fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(path)))) }

// operator has an empty home, a configuration in git, and no program on PATH.
type operator struct {
	*testkit.Fleet
	t    *testing.T
	user *syscall.Credential // nil is whoever runs the tests
}

func newOperator(t *testing.T) *operator {
	o := &operator{Fleet: testkit.NewFleet(t, testkit.FleetOptions{}), t: t}
	o.AddVM("id01")
	o.Save()
	commit(t, o.ConfigDir)
	o.Env["TF_CLI_CONFIG_FILE"] = o.WriteFile("tofurc", string(must(os.ReadFile(o.Env["TF_CLI_CONFIG_FILE"]))))
	o.Env["LC_ALL"] = "C.UTF-8"
	o.WriteFile("private/hosts", "id01 ansible_host=192.0.2.11 network_gateway=192.0.2.1\n")
	o.WriteFile("site.yml", fmt.Sprintf(`
- hosts: all
  gather_facts: false
  roles:
    - {role: fleet.vms.vms, vms_repo_url: "file://%s", vms_backend: local}
- hosts: all
  gather_facts: false
  tasks:
    - debug: {msg: "{{ vms_name }} is VM {{ vms_vm.vm_id }}."}
`, o.ConfigDir))
	return o
}

func (o *operator) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(o.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = o.Dir, o.Environ(), &syscall.SysProcAttr{Credential: o.user}
	return cmd
}

func (o *operator) ansible(program string, args ...string) string {
	o.t.Helper()
	return output(o.t, o.command(testkit.Tool(o.t, "ansible-2.16/bin/"+program), args...))
}

// giveUpRoot hands the operator's files to another user, if the tests run as root.
func (o *operator) giveUpRoot() {
	if os.Geteuid() != 0 {
		return
	}
	must(0, filepath.WalkDir(o.Dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	}))
	o.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	if o.command("/bin/sh", "-c", `test -x "$0"`, testkit.Tool(o.t, "ansible-2.16/bin/ansible-playbook")).Run() != nil {
		o.t.Log("staying root, since no other user can reach this checkout's .tools")
		o.user = nil
	}
}

// doesTheMainJob returns the log of the first of two runs.
func (o *operator) doesTheMainJob() string {
	o.t.Helper()
	first := o.ansible("ansible-playbook", "-i", "private/hosts", "site.yml")
	fact := fmt.Sprintf("id01 is VM %d.", o.Guest("id01").VMID)
	if !strings.Contains(first, fact) || !strings.Contains(first, " changed=1 ") {
		o.t.Errorf("want one change and %q in:\n%s", fact, first)
	}
	second := o.ansible("ansible-playbook", "-i", "private/hosts", "site.yml")
	if !strings.Contains(second, " changed=0 ") || strings.Contains(second, "Building") {
		o.t.Errorf("want nothing to do in:\n%s", second)
	}
	return first
}

func TestTarball(t *testing.T) {
	o := newOperator(t)
	dist := filepath.Join(o.Dir, "dist")
	must(0, os.CopyFS(dist, os.DirFS(release(t))))
	binary, tarball := filepath.Join(dist, "fleet-vms-"+platform), filepath.Join(dist, "fleet-vms-"+version()+".tar.gz")
	sums := string(must(os.ReadFile(filepath.Join(dist, "SHA256SUMS"))))
	for _, path := range []string{binary, tarball} {
		if !strings.Contains(sums, digest(path)+"  "+filepath.Base(path)+"\n") {
			t.Errorf("%s is not in SHA256SUMS:\n%s", path, sums)
		}
	}
	if got := run(t, dist, binary, "--version"); got != "fleet-vms "+version()+"\n" {
		t.Errorf("the version is %q", got)
	}
	if runtime.GOOS == "linux" {
		file := must(elf.Open(binary))
		defer file.Close()
		if file.Section(".interp") != nil {
			t.Error("the binary is not static")
		}
	}

	o.giveUpRoot()
	o.ansible("ansible-galaxy", "collection", "install", "--offline", tarball)
	o.doesTheMainJob()
	installed := filepath.Join(o.Home, ".ansible/collections/ansible_collections/fleet/vms")
	simulator := filepath.Join(installed, "libexec", "fleet-vms-sim-"+platform)
	if got := output(t, o.command(simulator, "-lifetime", "1ms")); !strings.Contains(got, `"endpoint"`) {
		t.Errorf("the shipped simulator said %q", got)
	}

	// The tarball's own source, in another folder, gives the same bytes. Only the whole suite compiles it all anew.
	rebuilt := t.TempDir()
	arguments := []string{"binaries", "VERSION=" + version(), "LIBEXEC=" + rebuilt}
	if testkit.Whole() {
		arguments = append(arguments, "GOCACHE="+t.TempDir())
	}
	run(t, installed, "make", arguments...)
	if digest(filepath.Join(rebuilt, filepath.Base(binary))) != digest(binary) {
		t.Error("a rebuild gives another binary")
	}
}

func TestInstallFromGitBuildsOnFirstUse(t *testing.T) {
	o, repo := newOperator(t), t.TempDir()
	const copyTree = `git ls-files -z --cached --others --exclude-standard | tar -cf - --null -T - | tar -xf - -C "$0"`
	run(t, testkit.Root(), "sh", "-c", copyTree, repo)
	commit(t, repo)
	link(o.Env["PATH"], "go", "git")
	for _, variable := range goEnvironment(t) {
		name, value, _ := strings.Cut(variable, "=")
		o.Env[name] = value
	}

	o.ansible("ansible-galaxy", "collection", "install", "git+file://"+repo+",main")
	must(0, os.Remove(filepath.Join(o.Env["PATH"], "git")))
	if log := o.doesTheMainJob(); !strings.Contains(log, "Building fleet-vms") {
		t.Errorf("nothing was built:\n%s", log)
	}
}
