package checkout_test

import (
	"bufio"
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	gliderssh "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
)

const token = "s3cret/token+1234"

// world is a home, a cache and a repository made by the real git, which the code under test cannot find.
type world struct {
	*testing.T
	program, root, repo, home, kept string
	// refuse sees the first line of each request for a pack, and returns the server's words or "".
	refuse func(firstLine string) string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	if testing.Short() {
		t.Skip("needs git")
	}
	program, err := exec.LookPath("git")
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	w := &world{t, program, root, filepath.Join(root, "infra"), t.TempDir(), t.TempDir(), func(string) string { return "" }}
	for _, name := range []string{"PATH", "SSH_AUTH_SOCK", "SSH_KNOWN_HOSTS", "GIT_SSH_COMMAND", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
		"GIT_SSL_NO_VERIFY", "FLEET_VMS_GIT_TOKEN", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", w.home)
	w.git(root, "init", "-b", "main", "infra")
	return w
}

func (w *world) environment() []string {
	return []string{"PATH=" + filepath.Dir(w.program) + ":/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.com", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@example.com"}
}

func (w *world) git(dir string, args ...string) string {
	w.Helper()
	cmd := exec.CommandContext(w.Context(), w.program, args...)
	cmd.Dir, cmd.Env = dir, w.environment()
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(dir, name, text string) string {
	w.Helper()
	name = filepath.Join(dir, name)
	w.must(os.MkdirAll(filepath.Dir(name), 0o700))
	w.must(os.WriteFile(name, []byte(text), 0o600))
	return name
}

// commit sets main.tf, and returns the new commit.
func (w *world) commit(text string) string {
	w.Helper()
	w.write(w.repo, "main.tf", text)
	w.git(w.repo, "add", ".")
	w.git(w.repo, "commit", "-m", text)
	return w.git(w.repo, "rev-parse", "HEAD")
}

// screen returns the whole request, and what refuse says of it.
func (w *world) screen(request io.Reader) (io.Reader, string) {
	rest := bufio.NewReader(request)
	line, _ := rest.ReadString('\n')
	return io.MultiReader(strings.NewReader(line), rest), w.refuse(line)
}

// https serves the world's repositories to holders of the token, and counts the packs that it sends.
func (w *world) https() (url string, packs *atomic.Int32) {
	packs = new(atomic.Int32)
	backend := &cgi.Handler{Path: w.program, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: append(w.environment(), "GIT_PROJECT_ROOT="+w.root, "GIT_HTTP_EXPORT_ALL=1")}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token {
			http.Error(out, "wrong password "+password, http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodPost {
			packs.Add(1)
			body, words := w.screen(r.Body)
			if words != "" {
				http.Error(out, words, http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(body)
		}
		backend.ServeHTTP(out, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	w.Cleanup(server.Close)
	w.Setenv("GIT_SSL_CAINFO", w.write(w.home, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	w.Setenv("FLEET_VMS_GIT_TOKEN", token)
	return server.URL + "/infra", packs
}

func (w *world) newKey() (ed25519.PrivateKey, ssh.Signer) {
	_, key, err := ed25519.GenerateKey(nil)
	w.must(err)
	signer, err := ssh.NewSignerFromKey(key)
	w.must(err)
	return key, signer
}

func (w *world) listen(network, address string) net.Listener {
	l, err := new(net.ListenConfig).Listen(w.Context(), network, address)
	w.must(err)
	w.Cleanup(func() { _ = l.Close() })
	return l
}

// ssh serves the world's repositories to the key that it leaves in ~/.ssh, beside its own host key.
func (w *world) ssh() (address string, key ed25519.PrivateKey) {
	key, user := w.newKey()
	_, host := w.newKey()
	server := &gliderssh.Server{
		HostSigners: []gliderssh.Signer{host},
		PublicKeyHandler: func(ctx gliderssh.Context, offered gliderssh.PublicKey) bool {
			return ctx.User() == "git" && gliderssh.KeysEqual(offered, user.PublicKey())
		},
		Handler: func(s gliderssh.Session) {
			cmd := exec.CommandContext(s.Context(), w.program, "upload-pack", filepath.Join(w.root, s.Command()[1]))
			cmd.Env, cmd.Stdout, cmd.Stderr = w.environment(), s, s.Stderr()
			in, _ := cmd.StdinPipe()
			go func() {
				defer in.Close()
				if body, words := w.screen(s); words == "" {
					_, _ = io.Copy(in, body)
				}
			}()
			_ = cmd.Run()
		},
	}
	l := w.listen("tcp", "127.0.0.1:0")
	go func() { _ = server.Serve(l) }()
	block, err := ssh.MarshalPrivateKey(key, "")
	w.must(err)
	w.write(w.home, ".ssh/id_ed25519", string(pem.EncodeToMemory(block)))
	w.trust(l.Addr().String(), host)
	return l.Addr().String(), key
}

func (w *world) trust(address string, host ssh.Signer) {
	w.write(w.home, ".ssh/known_hosts", knownhosts.Line([]string{address}, host.PublicKey())+"\n")
}

func (w *world) agent(key ed25519.PrivateKey) {
	ring := agent.NewKeyring()
	w.must(ring.Add(agent.AddedKey{PrivateKey: key}))
	l := w.listen("unix", filepath.Join(w.home, "a"))
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = agent.ServeAgent(ring, conn)
		}
	}()
	w.Setenv("SSH_AUTH_SOCK", l.Addr().String())
}
