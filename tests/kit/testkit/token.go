package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

// DocumentedACL is the role that docs/start.md has the reader make, granted on /.
func DocumentedACL(t testing.TB) pvesim.ACL {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(Root(), "docs", "start.md"))
	check(t, err)
	_, rest, _ := strings.Cut(string(page), `--privs "`)
	privileges, _, _ := strings.Cut(rest, `"`)
	return pvesim.ACL{"/": strings.Fields(strings.ReplaceAll(privileges, `\`, ""))}
}
