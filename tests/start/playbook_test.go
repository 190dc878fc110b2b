package start

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gliderlabs/ssh"

	"fleet.vms/tests/kit/testkit"
)

// serveGuest answers each command with the user's name, under a new host key, and lets in only the key in keyFile.
func serveGuest(t *testing.T, address, keyFile string) (net.Listener, *ssh.Server) {
	t.Helper()
	line, err := os.ReadFile(keyFile)
	must(t, err)
	allowed, _, _, _, err := ssh.ParseAuthorizedKey(line)
	must(t, err)
	listener, err := net.Listen("tcp", address)
	must(t, err)
	server := &ssh.Server{
		Handler:          func(s ssh.Session) { _, _ = io.WriteString(s, s.User()+"\n") },
		PublicKeyHandler: func(_ ssh.Context, key ssh.PublicKey) bool { return ssh.KeysEqual(key, allowed) },
	}
	go func() { _ = server.Serve(listener) }() // It ends with the server.
	t.Cleanup(func() { server.Close() })
	return listener, server
}

func TestThePlaybookLogsInToANewHost(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	key := filepath.Join(n.Dir, "key")
	n.StartProgram("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Wait().OK()
	listener, guest := serveGuest(t, "127.0.0.1:0", key+".pub")
	_, port, _ := net.SplitHostPort(listener.Addr().String())

	collection := filepath.Join(n.Dir, "collections", "ansible_collections", "fleet", "vms")
	must(t, os.MkdirAll(filepath.Dir(collection), 0o700))
	must(t, os.Symlink(testkit.Root(), collection))
	n.Env["ANSIBLE_COLLECTIONS_PATH"] = filepath.Join(n.Dir, "collections")
	n.Env["LC_ALL"], n.Env["ANSIBLE_REMOTE_PORT"] = "C.UTF-8", port
	// ssh takes its files from the account's home, whatever HOME says.
	n.Env["ANSIBLE_SSH_ARGS"] = "-F none -o IdentitiesOnly=yes -o UserKnownHostsFile=" + n.Dir + "/known_hosts"
	playbook := func(more ...string) *testkit.Outcome {
		program := testkit.Tool(t, "ansible-2.16/bin/ansible-playbook")
		return n.run(append([]string{program, "-i", "fleet-vms.yml", "site.yml"}, more...)...)
	}

	n.CLI(n.initArgs("--image", cloudImage, "--ssh-key", key+".pub")...).OK()
	n.edit("fleet-vms.yml", "tcp:22", "tcp:"+port)
	n.edit("opentofu/terraform.tfvars", `# web1 = { ipv4 = "192.0.2.11/24" }`,
		"web1 = { ipv4 = \"127.0.0.1/8\" }\n  off = { ipv4 = \"127.0.0.2/8\", started = false }")
	wantWords(t, playbook("--check").OK().Stdout, "web1  CREATE")
	n.NoWrites()

	made := playbook().OK().Stdout
	wantWords(t, made, "Logged in to web1 at 127.0.0.1 as ansible")
	if strings.Contains(made, "Logged in to off") {
		t.Errorf("a stopped guest was logged in to:\n%s", made)
	}
	if !testkit.Whole() {
		return
	}
	playbook("--check").OK()
	must(t, guest.Close())
	serveGuest(t, listener.Addr().String(), key+".pub")
	if changed := playbook("-e", "ansible_ssh_retries=0"); changed.Code == 0 {
		t.Errorf("another host key was accepted: %v", changed)
	} else {
		wantWords(t, changed.Stdout, "Host key verification failed")
	}
}
