package newcomer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"fleet.vms/internal/pvesim"
)

const (
	// bootTime is how long after its start a guest's ssh port stays closed, so that a run has to wait for it.
	bootTime = time.Second
	// unprivileged is the uid that sshd sees itself as when root starts it.
	unprivileged = 1000
)

// system is what the simulator lacks of one VM: a real sshd, which lets in the user and the keys
// that cloud-init was given, and nobody else.
type system struct {
	dir     string // holds its files, and is the user's home
	openssh string // the prefix of OpenSSH's programs
	address netip.AddrPort
}

func newSystem(ctx context.Context, dir, openssh string) (*system, error) {
	// Off 127.0.0.1, only the lease can lead there, and no other test takes the port. macOS has no other address.
	lease := "127.0.0.11"
	if runtime.GOOS != "linux" {
		lease = "127.0.0.1"
	}
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", lease+":0")
	if err != nil {
		return nil, err
	}
	s := &system{dir: dir, openssh: openssh, address: netip.MustParseAddrPort(free.Addr().String())}
	return s, errors.Join(free.Close(), makeKey(ctx, openssh, s.path("host_key")))
}

func makeKey(ctx context.Context, openssh, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	keygen := filepath.Join(openssh, "bin", "ssh-keygen")
	out, err := exec.CommandContext(ctx, keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path).CombinedOutput()
	if err != nil {
		return fmt.Errorf("making a key: %w: %s", err, out)
	}
	return nil
}

func (s *system) path(name string) string { return filepath.Join(s.dir, name) }

func (s *system) nssWrapper() string { return filepath.Join(s.openssh, "lib", "libnss_wrapper.so") }

// hasOwnAccounts is false where there is no nss_wrapper, so that sshd can only let in whoever runs it.
func (s *system) hasOwnAccounts() bool {
	_, err := os.Stat(s.nssWrapper())
	return err == nil
}

// hostVars returns the variables by which Ansible and the role find this sshd.
func (s *system) hostVars() string {
	text := fmt.Sprintf("ansible_port: %d\nvms_ready: [\"tcp:%[1]d\"]\n", s.address.Port())
	if !s.hasOwnAccounts() {
		text += "ansible_ssh_use_tty: false\n" // Only root may give a terminal to the machine's group tty.
	}
	return text
}

// entry returns the guest's value in the tfvars.
func (s *system) entry() (string, error) {
	if s.hasOwnAccounts() {
		return "{}", nil
	}
	if os.Geteuid() == 0 {
		return "", fmt.Errorf("root's sshd needs %s. Run this as an ordinary user", s.nssWrapper())
	}
	me, err := user.Current()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("{ user = %q }", me.Username), nil
}

// serve waits for the VM of this name to start, and then runs sshd until ctx ends.
func (s *system) serve(ctx context.Context, sim *pvesim.Server, name string) error {
	for ctx.Err() == nil {
		if named := sim.Named(name); len(named) == 1 && named[0].Running && time.Since(named[0].Started) > bootTime {
			return s.boot(ctx, named[0])
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

func (s *system) boot(ctx context.Context, vm pvesim.Guest) error {
	keys, err := url.PathUnescape(vm.Booted("sshkeys"))
	if err != nil {
		return err
	}
	command := []string{filepath.Join(s.openssh, "bin", "sshd"), "-D", "-f", s.path("sshd_config"), "-E", s.path("log")}
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		// As root, sshd would need an account and a folder of the machine's.
		uid, gid = unprivileged, unprivileged
		id := strconv.Itoa(unprivileged)
		command = append([]string{"unshare", "--user", "--map-user", id, "--map-group", id}, command...)
	}
	env := []string{"HOME=" + s.dir, "NSS_WRAPPER_PASSWD=" + s.path("passwd"), "NSS_WRAPPER_GROUP=" + s.path("group")}
	if s.hasOwnAccounts() {
		env = append(env, "LD_PRELOAD="+s.nssWrapper())
	}
	account := vm.Booted("ciuser")
	err = writeFiles(s.dir, map[string]string{
		"authorized_keys": keys,
		"passwd":          fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", account, uid, gid, s.dir),
		"group":           fmt.Sprintf("%s:x:%d:\n", account, gid),
		"sshd_config":     s.config(account, env),
	})
	if err != nil {
		return err
	}
	sshd := exec.CommandContext(ctx, command[0], command[1:]...)
	sshd.Env = env
	sshd.WaitDelay = time.Second
	out, err := sshd.CombinedOutput()
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the guest's sshd ended (root needs user namespaces for it): %w\n%s%s", err, out, s.log())
}

func (s *system) config(account string, env []string) string {
	setEnv := "SetEnv"
	for _, variable := range env {
		setEnv += " " + strconv.Quote(variable)
	}
	return fmt.Sprintf(`ListenAddress %s
HostKey %q
AuthorizedKeysFile %q
AllowUsers %s
AuthenticationMethods publickey
DisableForwarding yes
PermitUserRC no
StrictModes no
PidFile none
UseDNS no
LogLevel VERBOSE
%s
`, s.address, s.path("host_key"), s.path("authorized_keys"), account, setEnv)
}

func (s *system) log() string {
	text, _ := os.ReadFile(s.path("log"))
	return string(text)
}
