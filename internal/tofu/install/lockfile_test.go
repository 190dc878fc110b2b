package install

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/tofu/addr"
)

func TestLockFileThatTerraformWrote(t *testing.T) {
	const entry = "provider %q {\n version = %q\n hashes = [\"h1:%s=\"]\n}\n"
	for name, c := range map[string]struct{ source, own, version, warning string }{
		"HashiCorp's":       {"hashicorp/thing", "", "1.0.0", "The version is kept"},
		"another's":         {"acme/thing", "", "1.2.0", "To stay at 1.0.0"},
		"beside tofu's own": {"hashicorp/thing", "1.1.0", "1.1.0", "entry is ignored"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.provider = must(addr.ParseProvider(c.source))
			s.configure("provider_installation {\n filesystem_mirror { path = \"%s/mirror\" }\n}", s.home)
			text := fmt.Sprintf(entry, terraformRegistry+"/"+c.source, "1.0.0", strings.Repeat("A", 43))
			for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
				if hash := s.unpackInto(s.home+"/mirror", version); version == c.own {
					text += fmt.Sprintf(entry, s.provider, version, hash[3:len(hash)-1])
				}
			}
			write(filepath.Join(s.root, lockFile), text)
			s.finds(c.version)
			warnings := LockWarnings(s.root, func(p addr.Provider) bool { return p == s.provider })
			refused(t, warnings.Err(), c.warning, "line 1")
			if named := LockWarnings(s.root, func(addr.Provider) bool { return true }); len(named) > 0 {
				t.Errorf("an entry that the configuration names is not ignored: %v", named)
			}

			write(s.root+"/main.tf", fmt.Sprintf("terraform {\n required_providers {\n thing = { source = %q }\n}\n}", c.source))
			check(s.tofu(s.root, "init"))
			if theirs := must(readLocks(s.root))[s.provider]; theirs.version.String() != c.version || theirs.carried {
				t.Errorf("tofu locked %+v", theirs)
			}
		})
	}
}
