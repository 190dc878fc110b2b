package providers

import (
	"os"
	"path/filepath"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestAPlanOfNoChangeIsRememberedOnlyForTheVerySameQuestion(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.Env["XDG_CACHE_HOME"] = filepath.Join(f.Dir, "cache")
	f.AddVM("web")
	f.Apply("web").OK()
	f.Plan("web").Unchanged()
	files, _ := filepath.Glob(filepath.Join(f.Dir, "cache", "fleet-vms", "idle", "*"))
	if len(files) != 1 {
		t.Fatalf("want one file, got %v", files)
	}
	// A run that asks the provider, and hears of no change, writes the file anew.
	asks := func() bool {
		before, _ := os.Stat(files[0])
		f.Plan("web").Unchanged()
		after, _ := os.Stat(files[0])
		return !os.SameFile(before, after)
	}
	if asks() {
		t.Error("the provider was asked again")
	}

	f.VMs["web"]["cores"] = 4
	f.Plan("web").OK().Change("web")
	delete(f.VMs["web"], "cores")
	vmid := f.Guest("web").VMID
	f.Sim.Set(vmid, map[string]string{"cores": "4"})
	f.Plan("web").OK().Change("web")
	f.Sim.Set(vmid, map[string]string{"cores": "2"})
	if asks() {
		t.Error("a plan with a change has spoilt what was known")
	}

	for name, upset := range map[string]func(){
		"a damaged file":   func() { f.WriteFile(files[0], `{"a": `) },
		"other settings":   func() { f.Servers["pve"]["endpoint"] = f.Sim.Endpoint() + "api2/json" },
		"a new passphrase": func() { rekey(f) },
	} {
		if upset(); !asks() {
			t.Errorf("the provider was not asked after %s", name)
		}
	}
}

func rekey(f *testkit.Fleet) {
	newOnly, both := testkit.NextEncryption()
	f.Env["TF_ENCRYPTION"] = both
	f.CLI("state", "rekey").OK()
	f.Env["TF_ENCRYPTION"] = newOnly
}
