package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"fleet.vms/tests/kit/mockprovider"
	"fleet.vms/tests/kit/testkit"
)

func TestMain(m *testing.M) {
	mockprovider.ServeIfPlugin()
	m.Run()
}

// addMock gives both programs hashicorp/mock, for what no real provider in the mirror has.
func (w *world) addMock() {
	mirror, config := filepath.Join(w.home, "mirror"), filepath.Join(w.home, "tofurc")
	dir := filepath.Join(mirror, "registry.opentofu.org", "hashicorp", "mock", "1.0.0", runtime.GOOS+"_"+runtime.GOARCH)
	must(w.t, os.MkdirAll(dir, 0o700))
	// A script is quicker to hash than the test's program.
	script := fmt.Sprintf("#!/bin/sh\nexec '%s'\n", mockprovider.Install(w.t, w.t.TempDir(), mockprovider.Vault))
	must(w.t, os.WriteFile(filepath.Join(dir, "terraform-provider-mock"), []byte(script), 0o700))
	must(w.t, os.WriteFile(config, fmt.Appendf(nil, `provider_installation {
  filesystem_mirror { path = %q }
  filesystem_mirror { path = %q }
}`, mirror, testkit.Mirror(w.t)), 0o600))
	w.env = slices.DeleteFunc(w.env, func(entry string) bool { return strings.HasPrefix(entry, "TF_DISABLE_PLUGIN_TLS=") })
	w.env = append(w.env, "TF_CLI_CONFIG_FILE="+config)
}
