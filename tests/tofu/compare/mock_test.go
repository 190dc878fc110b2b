package compare

import (
	"fmt"
	"os"
	"path/filepath"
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
	dir, config := filepath.Join(w.home, "mock"), filepath.Join(w.home, "tofurc")
	mockprovider.Install(w.t, dir, mockprovider.Vault)
	must(w.t, os.WriteFile(config, fmt.Appendf(nil, `provider_installation {
  dev_overrides { "hashicorp/mock" = %q }
  filesystem_mirror { path = %q }
}`, dir, testkit.Mirror(w.t)), 0o600))
	w.env = slices.DeleteFunc(w.env, func(entry string) bool { return strings.HasPrefix(entry, "TF_DISABLE_PLUGIN_TLS=") })
	w.env = append(w.env, "TF_CLI_CONFIG_FILE="+config)
}
