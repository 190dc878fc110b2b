package install

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/tests/kit/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

func write(path, text string) string {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(text), 0o700))
	return path
}

// refused fails the test unless err is one fault, with a next step and with these words.
func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	all := fault.All(err)
	if len(all) != 1 || all[0].Next == "" {
		t.Fatalf("want one fault with a next step, got %v", err)
	}
	for _, word := range words {
		if !strings.Contains(all[0].Error(), word) {
			t.Errorf("no %q in: %v", word, all[0])
		}
	}
}

// archive packs files, given as names and contents in turn.
func archive(files ...string) []byte {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for i := 0; i < len(files); i += 2 {
		header := &zip.FileHeader{Name: files[i]}
		header.SetMode(0o755)
		must(io.WriteString(must(w.CreateHeader(header)), files[i+1]))
	}
	check(w.Close())
	return packed.Bytes()
}

// genuine is the package of a version. Its executable holds the version, so a test can tell what it got.
func genuine(version string) []byte {
	return archive("terraform-provider-thing_v"+version, version, "docs/LICENSE", "a licence")
}

func zh(packed []byte) string { return fmt.Sprintf("zh:%x", sha256.Sum256(packed)) }

func newKey(config *packet.Config) *openpgp.Entity {
	config.Algorithm = packet.PubKeyAlgoEdDSA
	return must(openpgp.NewEntity("An author", "", "author@example.com", config))
}

// site is a control node with an empty home, beside a server on loopback that
// is a registry, and under /mirror/ a network mirror.
type site struct {
	t          *testing.T
	home, root string
	server     *httptest.Server
	provider   addr.Provider

	mu       sync.Mutex
	releases []string
	key      *openpgp.Entity     // nil publishes none
	earlier  []map[string]string // keys that are listed before it
	signer   *openpgp.Entity
	signedAt func() time.Time
	listed   func(version string) []byte                       // the archive whose checksum is published
	served   func(version string) []byte                       // the archive that is sent, if another
	before   func(w http.ResponseWriter, r *http.Request) bool // true if it has answered
	requests []string
	said     []string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, home: t.TempDir(), root: t.TempDir(), releases: []string{"1.0.0", "1.2.0", "2.0.0"}, key: newKey(&packet.Config{}), listed: genuine}
	s.signer = s.key
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "TF_") || strings.HasPrefix(name, "XDG_") || strings.HasSuffix(strings.ToLower(name), "_proxy") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", s.home)
	t.Setenv("XDG_DATA_DIRS", filepath.Join(s.home, "shared"))
	s.server = httptest.NewUnstartedServer(s.routes())
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.server.StartTLS()
	t.Cleanup(s.server.Close)
	s.provider = addr.Provider{Host: s.server.Listener.Addr().String(), Namespace: "acme", Type: "thing"}
	return s
}

func (s *site) routes() http.Handler {
	mux := http.NewServeMux()
	type object = map[string]any
	document := func(pattern string, f func(version string) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			version := strings.TrimSuffix(r.PathValue("version"), ".json")
			if version != "" && !strings.Contains(strings.Join(s.releases, " "), version) {
				http.NotFound(w, r)
			} else if body, raw := f(version).([]byte); raw {
				_, _ = w.Write(body)
			} else {
				w.Header().Set("Content-Type", "application/json")
				_ = json.NewEncoder(w).Encode(f(version))
			}
		})
	}
	sums := func(v string) []byte { return []byte(zh(s.listed(v))[3:] + "  thing.zip\n") }
	document("/.well-known/terraform.json", func(string) any { return object{"providers.v1": "/v1/"} })
	document("/v1/acme/thing/versions", func(string) any {
		var all []object
		for _, v := range s.releases {
			all = append(all, object{"version": v, "protocols": []string{"6.0"}})
		}
		return object{"versions": all}
	})
	document("/v1/acme/thing/{version}/download/"+runtime.GOOS+"/"+runtime.GOARCH, func(v string) any {
		return object{
			"protocols": []string{"6.0"}, "os": runtime.GOOS, "arch": runtime.GOARCH, "filename": "thing.zip", "shasum": zh(s.listed(v))[3:],
			"download_url": "/files/" + v + "/thing.zip?ticket=hush", "shasums_url": "/files/" + v + "/sums", "shasums_signature_url": "/files/" + v + "/sig",
			"signing_keys": object{"gpg_public_keys": s.publicKeys()},
		}
	})
	document("/files/{version}/sums", func(v string) any { return sums(v) })
	document("/files/{version}/sig", func(v string) any {
		var signature bytes.Buffer
		check(openpgp.DetachSign(&signature, s.signer, bytes.NewReader(sums(v)), &packet.Config{Time: s.signedAt}))
		return signature.Bytes()
	})
	document("/files/{version}/thing.zip", func(v string) any {
		if s.served != nil {
			return s.served(v)
		}
		return s.listed(v)
	})
	document("/mirror/{host}/acme/thing/index.json", func(string) any {
		all := object{}
		for _, v := range s.releases {
			all[v] = object{}
		}
		return object{"versions": all}
	})
	document("/mirror/{host}/acme/thing/{version}", func(v string) any {
		return object{"archives": object{platform: object{"url": "../../../../files/" + v + "/thing.zip", "hashes": []string{zh(s.listed(v))}}}}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, r.URL.Path)
		if s.before == nil || !s.before(w, r) {
			mux.ServeHTTP(w, r)
		}
	})
}

func (s *site) publicKeys() []map[string]string {
	if s.key == nil {
		return nil
	}
	var text bytes.Buffer
	w := must(armor.Encode(&text, openpgp.PublicKeyType, nil))
	check(s.key.Serialize(w))
	check(w.Close())
	return append(slices.Clip(s.earlier), map[string]string{"ascii_armor": text.String()})
}

// asked returns how many requests so far had a path that ends so.
func (s *site) asked(suffix string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := 0
	for _, path := range s.requests {
		if strings.HasSuffix(path, suffix) {
			n++
		}
	}
	return n
}

func (s *site) installer() (*Installer, error) {
	i, err := New(s.root, func(line string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.said = append(s.said, line)
	})
	if err == nil {
		s.trust(i.settings.web)
	}
	return i, err
}

func (s *site) trust(w *web) {
	w.pause = time.Millisecond
	w.client.Transport.(*http.Transport).TLSClientConfig = s.server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
}

// find is a run of its own.
func (s *site) find(constraints ...string) (Package, error) {
	i, err := s.installer()
	if err != nil {
		return Package{}, err
	}
	return i.Find(s.t.Context(), s.provider, constraints)
}

// finds fails the test unless a run gets that version's genuine executable.
func (s *site) finds(version string, constraints ...string) Package {
	s.t.Helper()
	got, err := s.find(constraints...)
	if err != nil {
		s.t.Fatal(err)
	}
	if content := string(must(os.ReadFile(got.Executable))); got.Version != version || content != version || must(os.Stat(got.Executable)).Mode()&0o100 == 0 {
		s.t.Fatalf("got %+v holding %q, want %s", got, content, version)
	}
	return got
}

func (s *site) configure(format string, args ...any) {
	write(filepath.Join(s.home, ".tofurc"), fmt.Sprintf(format, args...))
}

func (s *site) lock(version string, hashes ...string) {
	write(filepath.Join(s.root, lockFile), fmt.Sprintf("\nprovider %q {\n  version = %q\n  hashes = %s\n}\n", s.provider, version, must(json.Marshal(hashes))))
}

// unpackInto puts a version in the unpacked layout under root, and returns its hash.
func (s *site) unpackInto(root, version string) string {
	dir := filepath.Join(root, s.provider.String(), version, platform)
	write(filepath.Join(dir, "terraform-provider-thing_v"+version), version)
	write(filepath.Join(dir, "docs/LICENSE"), "a licence")
	return must(inspect(dir)).H1
}

// tofuInit runs the real thing in a new root module, and returns that folder.
func (s *site) tofuInit(constraint string) (string, error) {
	dir := s.t.TempDir()
	write(filepath.Join(dir, "main.tf"), fmt.Sprintf("terraform {\n required_providers {\n  thing = { source = %q, version = %q }\n }\n}\n", s.provider, constraint))
	return dir, s.tofu(dir, "init")
}

func (s *site) tofu(dir, command string) error {
	ca := write(filepath.Join(s.home, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw})))
	cmd := exec.CommandContext(s.t.Context(), testkit.Tofu(s.t, testkit.TofuVersions[0]), command, "-no-color")
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + s.home, "SSL_CERT_FILE=" + ca, "HTTPS_PROXY=http://127.0.0.1:1"} // Only loopback goes past it.
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}
