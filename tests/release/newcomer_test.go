package release

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"fleet.vms/tests/kit/testkit"
	"fleet.vms/tests/release/newcomer"
)

// The steps are those of `make demo`.
func TestFromTheTarballToALogin(t *testing.T) {
	tarball := galaxyTarball(t)
	if platform != "linux-amd64" {
		tarball = filepath.Join(release(t), filepath.Base(tarball))
	}
	tools := filepath.Dir(testkit.Tool(t, "openssh"))
	ansible := filepath.Dir(testkit.Tool(t, "ansible-2.16/bin/ansible-playbook"))
	t.Setenv("FLEET_VMS_CONFIG_DIR", "a real fleet's, which must not reach the session")
	s := must(newcomer.Start(t.Context(), newcomer.Options{
		Tarball: tarball, Ansible: ansible, Tools: tools, Screen: t.Output(),
	}))
	defer func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(s.Home); !os.IsNotExist(err) {
			t.Errorf("the session left %s", s.Home)
		}
	}()
	// step fails unless a step ends well and prints each of the patterns.
	step := func(do func() (string, error), patterns ...string) string {
		t.Helper()
		printed, err := do()
		if err != nil {
			t.Fatalf("%v\nsshd logged:\n%s", err, s.SSHLog())
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(printed) {
				t.Fatalf("the last command did not print %s", pattern)
			}
		}
		return printed
	}
	noWrites := func() {
		t.Helper()
		if writes := s.Sim.Writes(); len(writes) > 0 {
			t.Fatalf("Proxmox was written to: %v", writes)
		}
	}

	step(s.Install)
	if found := must(fs.Glob(os.DirFS(s.Project), "*")); len(found) > 0 {
		t.Fatalf("the folder is not empty: %v", found)
	}
	step(s.Init, regexp.QuoteMeta(newcomer.Play))
	noWrites()

	printed := step(s.FirstGuest,
		"web1: ready after", `Logged in to web1 at 127\.0\.0\.\d+ as \w`, "web1 .* changed=1 +unreachable=0 +failed=0")
	if strings.Contains(printed, "Building") || strings.Contains(printed, "WARNING") {
		t.Error("the first run built a binary, or warned")
	}
	vm := s.Sim.Named("web1")[0]
	if got := vm.Booted("ipconfig0"); got != "ip=dhcp" {
		t.Errorf("the VM's address is %q", got)
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(must(os.ReadFile(filepath.Join(s.Home, ".ssh", "id_ed25519.pub"))))
	fingerprint := regexp.QuoteMeta(ssh.FingerprintSHA256(must(key, err)))
	login := regexp.MustCompile("Accepted publickey for " + vm.Booted("ciuser") + " from .* " + fingerprint)
	logins := len(login.FindAllString(s.SSHLog(), -1))
	if logins == 0 {
		t.Errorf("sshd did not let the cloud-init user in by the key that init was given:\n%s", s.SSHLog())
	}

	s.Sim.Reset()
	step(s.Plan, "No changes")
	again := func() (string, error) { return s.Run(newcomer.Play) }
	step(again, "Logged in to web1", `web1 .* changed=0 +unreachable=0 +failed=0`)
	if len(login.FindAllString(s.SSHLog(), -1)) == logins {
		t.Error("the second run did not log in")
	}
	step(s.Import, "No changes")
	step(func() (string, error) { return s.Run("ansible-inventory --graph") }, "--nas\n", "--web1\n")
	noWrites()
}
