package ansible_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// holdCreate keeps a create open in Proxmox until release is called.
func (s *site) holdCreate() (reached <-chan struct{}, release func()) {
	begun, released := make(chan struct{}), make(chan struct{})
	begin, release := sync.OnceFunc(func() { close(begun) }), sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	s.Sim.SetHooks(pvesim.Hooks{Task: func(pvesim.Event) {
		begin()
		<-released
	}})
	return begun, release
}

// processes returns the command lines, by id, of all that runs in the site's home.
func (s *site) processes() map[int]string {
	s.t.Helper()
	if _, err := os.Stat("/proc/self/environ"); err != nil {
		s.t.Skip("needs /proc")
	}
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		if environ, _ := os.ReadFile(filepath.Join(path, "environ")); bytes.Contains(environ, []byte("HOME="+s.Home+"\x00")) {
			line, _ := os.ReadFile(filepath.Join(path, "cmdline"))
			id, _ := strconv.Atoi(filepath.Base(path))
			found[id] = string(line)
		}
	}
	return found
}

func TestProgressIsLiveAndSecretsStayHidden(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		const vaulted = "a vaulted value"
		_, token, _ := strings.Cut(s.Sim.Token(), "=")
		secrets := []string{vaulted, token, "a passphrase for tests alone"}
		s.add("web01")
		s.WriteFile(filepath.Join(s.ConfigDir, "envs/prod/extra.tf"), `
variable "password" { sensitive = true }
output "length" { value = nonsensitive(length(var.password)) }
output "password" {
  value     = var.password
  sensitive = true
}`)
		s.Env["ANSIBLE_KEEP_REMOTE_FILES"], s.Env["ANSIBLE_VAULT_PASSWORD_FILE"] = "1", s.WriteFile("vault", "opens it")
		password := s.StartProgram(s.tool("ansible-vault"), "encrypt_string", "--name", "password", vaulted).Wait().OK().Stdout
		s.WriteFile("group_vars/all.yml", password+"\nvms_variables: {password: '{{ password }}'}\n")
		// The tokens come by the play's environment, and the passphrase by the process's.
		s.Env["TOKENS"] = s.Env["TF_VAR_server_api_tokens"]
		delete(s.Env, "TF_VAR_server_api_tokens")

		reached, release := s.holdCreate()
		p := s.start(usesRole+`  environment: {TF_VAR_server_api_tokens: "{{ lookup('env', 'TOKENS') }}"}
  tasks:
    - ansible.builtin.debug: {var: vms_result}
`, "-vvvv", "--diff")
		p.Reaches(reached)
		p.WaitFor("\nweb01 ") // a line of the run's, while the create is still held
		running := s.processes()
		release()

		s.logOf(p).recap("web01", "").has(`"length": 15`).lacks(secrets...)
		for _, secret := range secrets {
			for _, line := range running {
				if strings.Contains(line, secret) {
					t.Errorf("%q is on the command line %q", secret, line)
				}
			}
			s.noFileHolds(secret)
		}
	})
}

func (s *site) noFileHolds(secret string) {
	s.t.Helper()
	must(s.t, filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(secret)) {
			s.t.Errorf("%q is in %s", secret, path)
		}
		return err
	}))
}

func TestStoppedPlaybookLeavesNoProcess(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*testkit.Process){
		"Semaphore's Stop": func(p *testkit.Process) { p.Signal(syscall.SIGKILL) },
		"kill":             func(p *testkit.Process) { p.Signal(syscall.SIGTERM) },
		"Ctrl-C":           func(p *testkit.Process) { _ = syscall.Kill(-p.PID(), syscall.SIGINT) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachCore(t, func(_ *testing.T, s *site) { s.stopInACreate(stop) })
		})
	}
}

// stopInACreate fails the test unless all ends soon after stop, and one rerun that waits for no lock finishes the VM.
func (s *site) stopInACreate(stop func(*testkit.Process)) {
	s.add("web01")
	reached, release := s.holdCreate()
	p := s.start(usesRole)
	p.Reaches(reached)
	if running := s.processes(); len(running) < 3 {
		s.t.Fatalf("want Ansible, its worker and the binary, got %v", running)
	}
	stop(p)
	for deadline := time.Now().Add(time.Minute); len(s.processes()) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("still running: %v", s.processes())
		}
	}
	release()

	s.Apply("web01", "--lock-timeout", "0s").OK()
	if guest := s.Guest("web01"); !guest.Running {
		s.t.Errorf("the rerun left %+v", guest)
	}
}

func TestBinaryThatCannotBeHad(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ script, want string }{
		"no Go":   {"", "Install the release tarball"},
		"a crash": {"#!/bin/sh\necho last words >&2\nexit 2\n", "ended with status 2 and no result"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, oldest)
			s.add("web01")
			s.installCopy()
			delete(s.Env, "FLEET_VMS_BINARY")
			if tc.script != "" {
				s.Env["FLEET_VMS_BINARY"] = s.WriteFile("broken", tc.script)
				must(t, os.Chmod(s.Env["FLEET_VMS_BINARY"], 0o700))
			}
			s.play(usesRole).recap("", "web01").has(tc.want)
		})
	}
}

// installCopy installs a copy of the project with nothing built in it, and returns its folder.
func (s *site) installCopy() string {
	s.t.Helper()
	s.Env["ANSIBLE_COLLECTIONS_PATH"] = s.t.TempDir()
	folder := filepath.Join(s.Env["ANSIBLE_COLLECTIONS_PATH"], "ansible_collections", "fleet", "vms")
	entries, err := os.ReadDir(testkit.Root())
	must(s.t, err)
	for _, entry := range entries {
		switch from, to := filepath.Join(testkit.Root(), entry.Name()), filepath.Join(folder, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."), entry.Name() == "libexec", entry.Name() == "dist":
		case entry.IsDir():
			must(s.t, os.CopyFS(to, os.DirFS(from)))
		default:
			data, err := os.ReadFile(from)
			must(s.t, err)
			s.WriteFile(to, string(data))
		}
	}
	return folder
}
