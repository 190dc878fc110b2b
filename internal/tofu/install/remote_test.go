package install

import (
	"archive/zip"
	"bytes"
	"context"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"fleet.vms/internal/tofu/addr"
)

func (s *site) useNetworkMirror() {
	s.provider.Host = "example.com" // only a folder's name on the mirror
	s.configure("provider_installation {\n network_mirror { url = \"%s/mirror/\" }\n}", s.server.URL)
}

// leftOver returns the files under the home folder that are neither its configuration nor a lock.
func (s *site) leftOver() (files []string) {
	check(filepath.WalkDir(s.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, path)
		}
		return err
	}))
	return files
}

func TestInstallsWhatTofuInstalls(t *testing.T) {
	for name, arrange := range map[string]func(*site){"registry": func(*site) {}, "network mirror": (*site).useNetworkMirror} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			arrange(s)
			theirs := must(s.tofuInit("~> 1.0"))
			ours := s.finds("1.2.0", "~> 1.0")
			if locked := must(readLocks(theirs))[s.provider]; !slices.Contains(locked.hashes, ours.Hash) {
				t.Errorf("our hash is %s, and tofu's are %v", ours.Hash, locked.hashes)
			}
			if entries := must(os.ReadDir(s.root)); len(entries) > 0 {
				t.Errorf("the configuration gained %v", entries)
			}
			s.server.Close()
			s.finds("1.2.0", "1.2.0")
			s.root = theirs
			if got := s.finds("1.2.0"); !strings.HasPrefix(got.Executable, theirs) {
				t.Errorf("tofu's own copy was passed over for %s", got.Executable)
			}
			check(os.RemoveAll(filepath.Join(theirs, ".terraform")))
			s.finds("1.2.0")
		})
	}
}

func TestVersionInstallsNothing(t *testing.T) {
	s := newSite(t)
	if got := must(must(s.installer()).Version(t.Context(), s.provider, []string{"< 2"})); got != "1.2.0" || len(s.leftOver()) > 0 {
		t.Errorf("got %s, and left %v", got, s.leftOver())
	}
}

func TestLockedHashStandsInForTheSignature(t *testing.T) {
	for name, hash := range map[string]func(*site) string{
		"zh": func(*site) string { return zh(genuine("1.0.0")) },
		"h1": func(s *site) string { return s.unpackInto(s.t.TempDir(), "1.0.0") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.key = nil
			s.lock("1.0.0", hash(s))
			s.finds("1.0.0")
			requests := s.asked("")
			write(s.finds("1.0.0").Executable, "altered")
			if s.asked("") != requests {
				t.Errorf("a second run asked again: %v", s.requests)
			}
			s.finds("1.0.0")
		})
	}
}

func TestUntrustedPackageIsRefusedAndNotKept(t *testing.T) {
	other := func(string) []byte { return archive("terraform-provider-thing", "other") }
	holding := func(name string, mode fs.FileMode) func(*site) {
		var packed bytes.Buffer
		w, header := zip.NewWriter(&packed), &zip.FileHeader{Name: name}
		header.SetMode(mode)
		must(io.WriteString(must(w.CreateHeader(header)), ".."))
		check(w.Close())
		return func(s *site) { s.listed = func(string) []byte { return packed.Bytes() } }
	}
	for name, c := range map[string]struct {
		arrange func(*site)
		want    string
	}{
		"not the locked one":   {func(s *site) { s.lock("2.0.0", zh(genuine("2.0.0"))); s.listed = other }, "does not match the lock file"},
		"not the listed one":   {func(s *site) { s.served = other }, "does not match its checksum"},
		"not the mirror's one": {func(s *site) { s.useNetworkMirror(); s.served = other }, "does not match its checksum"},
		"signed by a stranger": {func(s *site) { s.signer = newKey(&packet.Config{}) }, "signature is not valid"},
		"no key":               {func(s *site) { s.key = nil }, "signature is not valid"},
		"other sums signed": {func(s *site) {
			s.before = func(_ http.ResponseWriter, r *http.Request) bool {
				if strings.HasSuffix(r.URL.Path, "/sums") {
					s.listed = other
				}
				return false
			}
		}, "does not have the archive's"},
		"not an archive":    {func(s *site) { s.listed = func(string) []byte { return []byte("<html>") } }, "cannot be unpacked"},
		"entry that climbs": {holding("../../escaped", 0o644), "outside the package"},
		"link":              {holding("up", fs.ModeSymlink|0o777), "is a link"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.arrange(s)
			_, err := s.find()
			refused(t, err, c.want)
			if len(s.leftOver()) > 0 {
				t.Errorf("left behind: %v", s.leftOver())
			}
		})
	}
}

func TestExpiredKeyOnlyWarnsUnlessEnforced(t *testing.T) {
	s := newSite(t)
	s.signedAt = func() time.Time { return time.Now().Add(-time.Hour) }
	s.key = newKey(&packet.Config{Time: s.signedAt, KeyLifetimeSecs: 60})
	s.signer = s.key
	s.finds("2.0.0")
	if !strings.Contains(s.said[0], "has expired") {
		t.Errorf("said %q", s.said)
	}
	t.Setenv("OPENTOFU_ENFORCE_GPG_EXPIRATION", "true")
	_, err := s.find("1.0.0")
	refused(t, err, "expired")
}

func TestExpiredKeyDoesNotAnswerForItsRenewal(t *testing.T) {
	s := newSite(t)
	t.Setenv("OPENTOFU_ENFORCE_GPG_EXPIRATION", "true")
	s.signedAt = func() time.Time { return time.Now().Add(-time.Hour) }
	s.earlier = s.publicKeys() // a stranger's
	s.key = newKey(&packet.Config{Time: s.signedAt, KeyLifetimeSecs: 60})
	s.signer, s.earlier = s.key, s.publicKeys()
	_, err := s.find()
	refused(t, err, "expired")
	self := s.key.PrimaryIdentity().SelfSignature
	self.KeyLifetimeSecs = nil
	check(self.SignUserId(s.key.PrimaryIdentity().Name, s.key.PrimaryKey, s.key.PrivateKey, nil))
	s.finds("2.0.0")
}

func TestDefaultRegistryMayHaveNoKey(t *testing.T) {
	s := newSite(t)
	s.key, s.provider.Host = nil, addr.DefaultRegistry
	s.configure("host %q {\n services = { \"providers.v1\" = \"%s/v1/\" }\n}", s.provider.Host, s.server.URL)
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1") // Should the host block go unread, nothing leaves this machine.
	s.finds("2.0.0")
	if !strings.Contains(s.said[0], "not checked") {
		t.Errorf("said %q", s.said)
	}
	t.Setenv("OPENTOFU_ENFORCE_GPG_VALIDATION", "true")
	_, err := s.find("1.0.0")
	refused(t, err, "signature is not valid")
}

func TestPassingFaultsAreRetried(t *testing.T) {
	s := newSite(t)
	seen := map[string]int{}
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		seen[r.URL.Path]++
		switch seen[r.URL.Path] {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			w.Header().Set("Content-Length", "100000")
			_, _ = w.Write(make([]byte, 50000))
		default:
			return false
		}
		return true
	}
	s.finds("2.0.0")
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.RawQuery != "" {
			w.WriteHeader(http.StatusBadGateway)
		}
		return r.URL.RawQuery != ""
	}
	_, err := s.find("1.0.0")
	refused(t, err, "502", "thing.zip")
	if told := err.Error() + strings.Join(s.said, "\n"); s.asked("1.0.0/thing.zip") != attempts || strings.Contains(told, "hush") {
		t.Errorf("after %v: %s", s.requests, told)
	}
}

func TestUnknownCertificateIsNotRetried(t *testing.T) {
	s := newSite(t)
	_, err := must(New(s.root, func(line string) { t.Error(line) })).Find(t.Context(), s.provider, nil)
	refused(t, err, "certificate", "SSL_CERT_FILE")
}

// tunnel returns a proxy that connects every request to the site's server, whatever host it names.
func (s *site) tunnel() string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server := must(net.Dial("tcp", s.server.Listener.Addr().String()))
		client, _, err := http.NewResponseController(w).Hijack()
		check(err)
		must(io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"))
		go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}))
	s.t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestTokenGoesThroughAProxyToTheAPIAlone(t *testing.T) {
	for name, give := range map[string]func(*site){
		"variable": func(s *site) { s.t.Setenv("TF_TOKEN_my__registry_example_com", "hush") },
		"block":    func(s *site) { s.configure(`credentials "my-registry.example.com" { token = "hush" }`) },
		"login": func(s *site) {
			write(s.home+"/.terraform.d/credentials.tfrc.json", `{"credentials": {"my-registry.example.com": {"token": "hush"}}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.provider.Host = "my-registry.example.com"
			t.Setenv("HTTPS_PROXY", s.tunnel())
			s.before = func(w http.ResponseWriter, r *http.Request) bool {
				wrong := (r.Header.Get("Authorization") == "Bearer hush") == strings.HasPrefix(r.URL.Path, "/files/")
				if wrong {
					w.WriteHeader(http.StatusUnauthorized)
				}
				return wrong
			}
			_, err := s.find()
			refused(t, err, "401", "TF_TOKEN_")
			give(s)
			s.finds("2.0.0")
			if !slices.Equal(must(s.installer()).Secrets(), []string{"hush"}) {
				t.Error("the token is not among the secrets")
			}
		})
	}
}

func TestRunsAtOnceShareOneDownload(t *testing.T) {
	s := newSite(t)
	var runs sync.WaitGroup
	for range 6 {
		runs.Go(func() {
			if got, err := s.find("1.0.0"); err != nil || string(must(os.ReadFile(got.Executable))) != "1.0.0" {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
	runs.Wait()
	if n := s.asked("thing.zip"); n != 1 {
		t.Errorf("downloaded %d times", n)
	}
}

func TestCacheMendsWhatAKillOrAPowerCutLeft(t *testing.T) {
	for name, damage := range map[string]func(entry string){
		"killed before the rename": func(entry string) { check(os.Rename(entry, filepath.Join(filepath.Dir(entry), stagingDir))) },
		"empty executable":         func(entry string) { write(entry+"/package/terraform-provider-thing_v1.0.0", "") },
		"empty receipt":            func(entry string) { write(filepath.Join(entry, receiptFile), "") },
		"no package":               func(entry string) { check(os.RemoveAll(filepath.Join(entry, packageDir))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			first := s.finds("1.0.0", "1.0.0")
			whole := s.leftOver()
			damage(filepath.Dir(filepath.Dir(first.Executable)))
			if s.finds("1.0.0", "1.0.0") != first || !slices.Equal(s.leftOver(), whole) {
				t.Errorf("the cache holds %v, want %v", s.leftOver(), whole)
			}
		})
	}
}

func TestWaitForAnotherRunEndsWithTheContext(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	i, w := must(s.installer()), wanted{provider: s.provider, version: must(parseVersion("1.0.0"))}
	defer must(i.cache.lock(ctx, must(i.cache.folder(w)), w)).Close()
	i.cache.progress = func(string) { cancel() }
	if _, err := i.Find(ctx, s.provider, []string{"1.0.0"}); err == nil || s.asked("thing.zip") > 0 {
		t.Errorf("got %v after %v", err, s.requests)
	}
}
