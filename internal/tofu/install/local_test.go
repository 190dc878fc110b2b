package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const mirrorBlock = "provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n"

func TestUnpackedMirrorIsCheckedOnEveryRun(t *testing.T) {
	s, mirror := newSite(t), t.TempDir()
	s.configure(mirrorBlock, mirror)
	h1 := s.unpackInto(mirror, "1.0.0")
	s.unpackInto(mirror, "1.2.0")
	s.finds("1.2.0")

	s.lock("1.0.0", "h1:another platform's", h1)
	got := s.finds("1.0.0", "~> 1.0")
	_, err := s.find(">= 1.1")
	refused(t, err, "locked at 1.0.0", ">= 1.1", lockFile+" line 2")

	write(filepath.Join(filepath.Dir(got.Executable), "docs/LICENSE"), "another")
	_, err = s.find()
	refused(t, err, "does not match the lock file", lockFile+" line 2")
	s.lock("1.2.0", zh(genuine("1.2.0")))
	_, err = s.find()
	refused(t, err, "only zh: hashes")
	s.lock("2.0.0", h1)
	_, err = s.find()
	refused(t, err, "Provider not found", "2.0.0", mirror)
	if s.asked("") > 0 {
		t.Errorf("the registry was asked for %v", s.requests)
	}
}

func TestPackedMirror(t *testing.T) {
	s, mirror := newSite(t), t.TempDir()
	s.configure(mirrorBlock, mirror)
	file := write(filepath.Join(mirror, s.provider.String(), "terraform-provider-thing_1.0.0_"+platform+".zip"), string(genuine("1.0.0")))
	first := s.finds("1.0.0")
	write(file, string(archive("terraform-provider-thing", "1.0.0")))
	if s.finds("1.0.0").Hash == first.Hash {
		t.Error("a replaced archive went unnoticed")
	}
	s.lock("1.0.0", zh(genuine("1.0.0")))
	if s.finds("1.0.0") != first {
		t.Error("the locked package was not the one used")
	}
	s.lock("1.0.0", "zh:00")
	_, err := s.find()
	refused(t, err, "does not match the lock file")
}

func TestPlacesThatNeedNoRegistry(t *testing.T) {
	for name, arrange := range map[string]func(s *site, dir string) (where string){
		"installed by tofu": func(s *site, _ string) string { return filepath.Join(s.root, ".terraform/providers") },
		"TF_DATA_DIR":       func(s *site, dir string) string { s.t.Setenv("TF_DATA_DIR", dir); return dir + "/providers" },
		"plugin cache":      func(s *site, _ string) string { s.configure(`plugin_cache_dir = "$HOME/c"`); return s.home + "/c" },
		"plugin cache by variable": func(s *site, dir string) string {
			s.configure(`plugin_cache_dir = "/nowhere"`)
			s.t.Setenv("TF_PLUGIN_CACHE_DIR", dir)
			return dir
		},
		"implied in the module": func(s *site, _ string) string { return s.root + "/terraform.d/plugins" },
		"implied at home":       func(s *site, _ string) string { return s.home + "/.terraform.d/plugins" },
		"implied by XDG":        func(s *site, _ string) string { return s.home + "/.local/share/opentofu/plugins" },
		"named file, with BOM and CRLF": func(s *site, dir string) string {
			s.t.Setenv("TF_CLI_CONFIG_FILE", write(dir+"/rc", "\ufeff"+strings.ReplaceAll(fmt.Sprintf(mirrorBlock, dir), "\n", "\r\n")))
			return dir
		},
		"HCL 1 only": func(s *site, dir string) string {
			s.configure(`"provider_installation" { "filesystem_mirror" = { "path" = %q, include = ["*/acme/*",] } }`, dir)
			return dir
		},
		"JSON beside the main file": func(s *site, dir string) string {
			write(s.home+"/.terraform.d/a.tfrc.json", fmt.Sprintf(`{"provider_installation": [{"filesystem_mirror": [{"path": %q}]}]}`, dir))
			return dir
		},
		"excluded from earlier methods": func(s *site, dir string) string {
			s.configure("provider_installation {\n direct { exclude = [\"*/ACME/thing\"] }\n oci_mirror { include = [\"acme/thing\"] }\n filesystem_mirror { path = %q }\n}", dir)
			return dir
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			where := arrange(s, t.TempDir())
			s.lock("1.0.0", s.unpackInto(where, "1.0.0"))
			if got := s.finds("1.0.0"); !strings.HasPrefix(got.Executable, where) || s.asked("") > 0 {
				t.Errorf("got %s after %v", got.Executable, s.requests)
			}
		})
	}
}

func TestAlteredCopyOfTofusIsPassedOver(t *testing.T) {
	s := newSite(t)
	installed := filepath.Join(s.root, ".terraform/providers")
	s.lock("1.0.0", s.unpackInto(installed, "1.0.0"))
	write(s.finds("1.0.0").Executable, "altered")
	s.releases = nil
	_, err := s.find()
	refused(t, err, installed, "does not match the lock file")
	s.releases = []string{"1.0.0"}
	s.finds("1.0.0")
}

func TestDevelopmentOverride(t *testing.T) {
	s, dir := newSite(t), t.TempDir()
	s.configure("provider_installation {\n dev_overrides { %q = %q }\n}", s.provider, dir)
	s.lock("1.0.0", "h1:something else")
	write(dir+"/terraform-provider-thingy", "another provider")
	path := write(dir+"/terraform-provider-thing_dev", "1.0.0")
	first := s.finds("1.0.0", "> 7")
	write(path, "rebuilt")
	if second := must(s.find()); second.Executable != path || second.Hash == first.Hash || !strings.Contains(s.said[0], "dev_overrides") {
		t.Errorf("got %+v, then %+v, saying %q", first, second, s.said)
	}
}

func TestBadFilesAreNamedWithTheirLine(t *testing.T) {
	for name, c := range map[string]struct{ file, text, want string }{
		"syntax":          {".tofurc", "credentials \"a\" {\n token \"hush\" = 1\n}", ".tofurc line 2"},
		"bare token":      {".tofurc", "credentials \"a\" {\n token = hush\n}", ".tofurc line 2"},
		"broken JSON":     {".tofurc", `{"credentials": {"a": {"token": hush}}}`, ".tofurc"},
		"no such method":  {".tofurc", "provider_installation {\n mirror {}\n}", "no method mirror"},
		"no path":         {".tofurc", "provider_installation {\n filesystem_mirror {}\n}", ".tofurc line 2"},
		"plain HTTP":      {".tofurc", "provider_installation {\n network_mirror { url = \"http://127.0.0.1:1/\" }\n}", "https://"},
		"bad pattern":     {".tofurc", "provider_installation {\n direct { include = [\"thing\"] }\n}", "NAMESPACE/TYPE"},
		"OCI":             {".tofurc", "provider_installation {\n oci_mirror {}\n}", "oci_mirror"},
		"no method":       {".tofurc", "provider_installation {}", "No method"},
		"merge conflict":  {lockFile, "\n<<<<<<< HEAD\n", lockFile + " line 2"},
		"path as source":  {lockFile, `provider "../../x" { version = "1.0.0" }`, "not a provider source"},
		"path as version": {lockFile, `provider "a/b" { version = "1.0.0/../.." }`, "not a version"},
		"huge version":    {lockFile, `provider "a/b" { version = "99999999999999999999999.0.0" }`, "not a version"},
		"locked twice":    {lockFile, "provider \"a/b\" { version = \"1.0.0\" }\nprovider \"a/b\" { version = \"1.0.0\" }", "twice"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.root = s.home
			write(filepath.Join(s.home, c.file), c.text)
			_, err := s.find()
			refused(t, err, c.want)
			if strings.Contains(err.Error(), "hush") {
				t.Errorf("a token is quoted: %v", err)
			}
		})
	}
}

func TestConstraintsChooseWhatTofuChooses(t *testing.T) {
	s, mirror := newSite(t), t.TempDir()
	s.configure(mirrorBlock, mirror)
	for _, v := range []string{"0.9.0", "0.111.1", "1.0.0", "1.2.0", "1.2.9", "1.10.0", "2.0.0", "2.1.0-rc1"} {
		s.unpackInto(mirror, v)
	}
	for _, constraint := range []string{
		">= 0", "1.2", "= 1.2.9", "~> 1", "~> 1.2", "~> 1.2.0", "~> 0.9", "> 1.2, < 1.10", "<= 1.2", "< 2, != 1.10.0",
		"2.1.0-rc1", ">= 2.1.0-rc0", "1.2.0, > 1.2.0", "1.0.0, 1.2.0", "3.0.0", "v1.0.0", "^1.0", "1.x", "1.0.0.0",
	} {
		want := ""
		if dir, err := s.tofuInit(constraint); err == nil {
			want = must(readLocks(dir))[s.provider].version.String()
		}
		if got, err := s.find(strings.Split(constraint, ",")...); got.Version != want {
			t.Errorf("%s: got %q (%v), and tofu %q", constraint, got.Version, err, want)
		}
	}
	if entries := must(os.ReadDir(s.root)); len(entries) > 0 {
		t.Errorf("the configuration gained %v", entries)
	}
}
