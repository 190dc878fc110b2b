package install

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// tarball packs entries whose content is their name.
func tarball(headers ...tar.Header) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipped)
	for _, header := range headers {
		if header.Typeflag == 0 {
			header.Size, header.Mode = int64(len(header.Name)+2), 0o644
		}
		check(w.WriteHeader(&header))
		if header.Size > 0 {
			must(w.Write([]byte("# " + header.Name)))
		}
	}
	check(w.Close())
	check(zipped.Close())
	return packed.Bytes()
}

func moduleZip(version string) []byte {
	return archive("main.tf", "# "+version, "inner/main.tf", "# inner", "inner/deep/main.tf", "# deep")
}

// moduleSite is a site whose registry has the modules acme/NAME/pve. Each NAME hands out its package in another way.
type moduleSite struct {
	*site
	packed []byte // if set, what every link to a zip gives
}

func newModuleSite(t *testing.T) *moduleSite {
	s := &moduleSite{site: newSite(t)}
	s.releases = []string{"1.0.0", "v1.10.0", "1.2.0", "1.2.5", "2.0.0-rc1", "2.0.0", "2.1.0+b7", "3.0.0-beta.1", "latest"}
	mux := http.NewServeMux()
	document := func(w http.ResponseWriter, format string, args ...any) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, format, args...)
	}
	point := func(w http.ResponseWriter, location string) {
		w.Header().Set(locationHeader, location)
		w.WriteHeader(http.StatusNoContent)
	}
	mux.HandleFunc("/.well-known/terraform.json", func(w http.ResponseWriter, _ *http.Request) {
		document(w, `{"login.v1": {"client": "x"}, "modules.v1": "/m"}`)
	})
	mux.HandleFunc("/m/acme/{name}/pve/versions", func(w http.ResponseWriter, _ *http.Request) {
		document(w, `{"modules": [{"versions": [{"version": "%s"}]}]}`, strings.Join(s.releases, `"}, {"version": "`))
	})
	mux.HandleFunc("/m/acme/{name}/pve/{version}/download", func(w http.ResponseWriter, r *http.Request) {
		zip := "/files/" + r.PathValue("version") + ".zip"
		switch r.PathValue("name") {
		case "body":
			document(w, `{"location": %q}`, s.server.URL+zip)
		case "both":
			w.Header().Set(locationHeader, "../../../../.."+zip)
			document(w, "{}")
		case "direct":
			document(w, `{"location": %q, "use_registry_credentials": true}`, zip)
		default:
			point(w, cmp.Or(map[string]string{
				"gitlab":  "/file?token=hush&archive=tgz",
				"hop":     s.server.URL + "/object//deep",
				"subdir":  "https::" + s.server.URL + zip + "//inner?checksum=sha256:" + zh(moduleZip("2.1.0+b7"))[3:],
				"corrupt": zip + "?checksum=sha256:" + zh(nil)[3:],
				"s3":      "s3::https://127.0.0.1:1/hush/a.zip",
				"loop":    "/loop",
				"climb":   zip + "//../..",
			}[r.PathValue("name")], zip))
		}
	})
	mux.HandleFunc("/loop", func(w http.ResponseWriter, _ *http.Request) { point(w, "/loop") })
	mux.HandleFunc("/object", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "terraform-get=1" {
			point(w, s.server.URL+"/files/hop.zip//inn*")
		}
	})
	mux.HandleFunc("/file", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "token=hush" {
			_, _ = w.Write(tarball(tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "c"}},
				tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o755}, tar.Header{Name: "./main.tf"},
				tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "..", Mode: 0o777}))
		}
	})
	mux.HandleFunc("/files/{name}", func(w http.ResponseWriter, r *http.Request) {
		if s.packed != nil {
			_, _ = w.Write(s.packed)
		} else {
			_, _ = w.Write(moduleZip(strings.TrimSuffix(r.PathValue("name"), ".zip")))
		}
	})
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		mux.ServeHTTP(w, r)
		return true
	}
	return s
}

func (s *moduleSite) source(name string) string {
	name, subdir, _ := strings.Cut(name, "//")
	return strings.TrimSuffix(s.provider.Host+"/acme/"+name+"/pve//"+subdir, "//")
}

// module is a run of its own, for a call named m.
func (s *moduleSite) module(source, version string) (string, error) {
	m, err := NewModules(s.root, func(string) {})
	if err != nil {
		return "", err
	}
	s.trust(m.settings.web)
	noGit := func(string, string) (string, bool, error) { return "", false, nil }
	return m.Find(s.t.Context(), ModuleCall{Key: "m", Source: source, Version: version}, noGit)
}

// gets fails the test unless a run gets that version, and returns its folder.
func (s *moduleSite) gets(want, constraint string) string {
	s.t.Helper()
	dir, err := s.module(s.source("plain"), constraint)
	if err != nil {
		s.t.Fatal(err)
	}
	if got := filesIn((&settings{root: s.root}).resolve(dir))["main.tf"]; got != "# "+want {
		s.t.Fatalf("%q: got %q, want %s", constraint, got, want)
	}
	return dir
}

// tofuGet has the real thing install the call m in root, and returns the module's folder.
func (s *moduleSite) tofuGet(root, source, version string) (string, error) {
	if version != "" {
		version = fmt.Sprintf("version = %q", version)
	}
	write(root+"/main.tf", fmt.Sprintf("module \"m\" {\n source = %q\n %s\n}\n", source, version))
	if err := s.tofu(root, "get"); err != nil {
		return "", err
	}
	return filepath.Join(root, must(readInstalled(root + "/.terraform/modules/modules.json"))["m"].Dir), nil
}

func filesIn(dir string) map[string]string {
	files := map[string]string{}
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

func TestModulesAreThoseThatTofuInstalls(t *testing.T) {
	s := newModuleSite(t)
	for _, c := range []struct{ name, version, want string }{ // want is in main.tf; "" is a refusal
		{"plain", "", "2.1.0+b7"}, {"plain", "1.2", "1.2.0"}, {"plain", "= v1.10.0", "1.10.0"}, {"plain", "2.1.0", "2.1.0+b7"},
		{"plain", "~> 1.2", "1.10.0"}, {"plain", "~> 1.2.0", "1.2.5"}, {"plain", "~> 1", "2.1.0+b7"},
		{"plain", ">= 1, < 2, != 1.10.0", "1.2.5"}, {"plain", "> 3", ""}, {"plain", "newest", ""},
		{"plain", "2.0.0-rc1", "2.0.0-rc1"}, {"plain", "v2.0.0-rc1", "2.0.0-rc1"}, {"plain", "=2.0.0-rc1", "2.0.0-rc1"},
		{"plain", "= 2.0.0-rc1", ""}, {"plain", ">=3.0.0-beta.1", ""}, {"plain", ">= 2.0.0-rc1", "2.1.0+b7"},
		{"plain//inner/deep", "", "deep"}, {"plain//missing", "", ""},
		{"body", "1.0.0", "1.0.0"}, {"both", "1.0.0", "1.0.0"}, {"gitlab", "", "./main.tf"}, {"hop", "", "deep"},
		{"subdir", "", "inner"}, {"subdir//deep", "", "deep"}, {"corrupt", "", ""}, {"climb", "", ""},
	} {
		theirs, theirErr := s.tofuGet(t.TempDir(), s.source(c.name), c.version)
		ours, ourErr := s.module(s.source(c.name), c.version)
		switch {
		case (theirErr != nil) != (c.want == "") || (ourErr != nil) != (c.want == ""):
			t.Errorf("%v: we say %v, and tofu says %v", c, ourErr, theirErr)
		case ourErr != nil:
			refused(t, ourErr)
		case !maps.Equal(filesIn(ours), filesIn(theirs)) || filesIn(ours)["main.tf"] != "# "+c.want:
			t.Errorf("%v: we have %q, and tofu has %q", c, filesIn(ours), filesIn(theirs))
		}
	}
	if entries := must(os.ReadDir(s.root)); len(entries) > 0 {
		t.Errorf("the configuration gained %v", entries)
	}
}

func TestModuleThatTofuInstalledIsKeptWhileItFits(t *testing.T) {
	s := newModuleSite(t)
	must(s.tofuGet(s.root, s.source("plain"), "~> 1.2.0"))
	s.releases = append(s.releases, "1.2.9")
	requests := s.asked("")
	if dir := s.gets("1.2.5", "~> 1.0"); dir != ".terraform/modules/m" || s.asked("") != requests {
		t.Errorf("got %s after %v", dir, s.requests[requests:])
	}
	s.gets("1.2.9", "~> 1.2.6")
	if dir := must(s.module(s.source("body"), "")); !filepath.IsAbs(dir) {
		t.Errorf("another source got %s", dir)
	}
	check(os.RemoveAll(s.root + "/.terraform/modules/m"))
	s.gets("1.2.9", "~> 1.2.0")

	archive := s.server.URL + "/files/1.0.0.zip"
	before := must(s.module(archive, ""))
	must(s.tofuGet(s.root, archive, ""))
	if after := must(s.module(archive, "")); before != "" || after != ".terraform/modules/m" {
		t.Errorf("an archive is at %q before tofu installs it, and then at %q", before, after)
	}
}

func TestCachedModuleNeedsNoNetworkAndIsMended(t *testing.T) {
	s := newModuleSite(t)
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() { must(s.module(s.source("plain"), "1.2.0")) })
	}
	runs.Wait()
	dir, requests := s.gets("1.2.0", "1.2.0"), s.asked("")
	write(dir+"/made-by-a-run", "kept")
	if s.gets("1.2.0", "= 1.2"); s.asked("") != requests || s.asked(".zip") != 1 || filesIn(dir)["made-by-a-run"] != "kept" {
		t.Errorf("asked %v", s.requests)
	}
	for _, file := range []string{"main.tf", "../" + receiptFile} {
		write(filepath.Join(dir, file), "")
		s.gets("1.2.0", "1.2.0")
	}
	s.gets("1.2.5", "~> 1.2.0")
	s.server.Close()
	s.gets("1.2.0", "1.2.0")
	_, err := s.module(s.source("plain"), "~> 1.2.0")
	refused(t, err, "Module cannot be downloaded")
}

func TestBadModuleIsRefusedAndNotKept(t *testing.T) {
	whole := tarball(tar.Header{Name: "main.tf"})
	for _, c := range []struct {
		name, want string
		packed     []byte
	}{
		{"plain", "outside the package", archive("../escaped", "x")},
		{"plain", "outside the package", tarball(tar.Header{Name: "/escaped"})},
		{"plain", "not a directory", tarball(tar.Header{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "up/x"})},
		{"plain", "is empty", tarball()},
		{"plain", "unexpected EOF", whole[:len(whole)-4]},
		{"plain", "not a zip", []byte("<html>")},
		{"corrupt", "does not match its checksum", nil},
		{"s3", "s3::", nil},
		{"loop", "leads to another", nil},
	} {
		s := newModuleSite(t)
		s.packed = c.packed
		_, err := s.module(s.source(c.name), "")
		refused(t, err, c.want)
		if len(s.leftOver()) > 0 || strings.Contains(err.Error(), "hush") {
			t.Errorf("%v, and left %v", err, s.leftOver())
		}
	}
}

func TestArchiveIsUnpackedWithinLimits(t *testing.T) {
	for _, packed := range [][]byte{archive("a", "# a", "b", "# b"), tarball(tar.Header{Name: "a"}, tar.Header{Name: "b"})} {
		file := write(t.TempDir()+"/archive", string(packed))
		for limits, fits := range map[moduleLimits]bool{{6, 2}: true, {5, 2}: false, {6, 1}: false} {
			err := unpackModule(file, t.TempDir()+"/new", limits)
			if (err == nil) != fits || !fits && !strings.Contains(err.Error(), "holds more than") {
				t.Errorf("%v: got %v", limits, err)
			}
		}
	}
}

func TestModuleTokenGoesToALinkOnlyIfTheRegistryAsks(t *testing.T) {
	for name, want := range map[string][]string{
		"plain":  {"versions", "download"},
		"direct": {"versions", "download", "1.0.0.zip"},
	} {
		s := newModuleSite(t)
		t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1") // Should the host block go unread, nothing leaves this machine.
		t.Setenv("TF_TOKEN_my__registry_example_com", "hush")
		s.configure("host \"My-Registry.example.com:443\" {\n services = { \"modules.v1\" = \"%s/m/\" }\n}", s.server.URL)
		var got []string
		serve := s.before
		s.before = func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Authorization") == "Bearer hush" {
				got = append(got, filepath.Base(r.URL.Path))
			}
			return serve(w, r)
		}
		must(s.module("my-registry.example.com/acme/"+name+"/pve", "1.0.0"))
		if !slices.Equal(got, want) {
			t.Errorf("%s: the token went to %v", name, got)
		}
	}
}
