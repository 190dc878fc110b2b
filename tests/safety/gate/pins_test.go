package gate

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestPinnedProviders(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	pinned := func(providers testkit.Values) *testkit.Outcome {
		return f.Module(testkit.Values{"hosts": []any{f.Host("id01")}, "providers": providers})
	}
	pinned(testkit.Values{"hashicorp/local": ""}).Refused("bpg/proxmox", "does not list")
	pinned(testkit.Values{"bpg/proxmox": "0.110.0"}).Refused("allows only 0.110.0")
	if n := f.Sim.Requests(); n > 0 {
		t.Errorf("a provider that is not allowed made %d requests", n)
	}
	pinned(testkit.Values{"bpg/proxmox": "~> 0.111.0"}).OK()
	f.Guest("id01")
}

func TestAnotherProviderPackageSpoilsADigest(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	digest := f.Plan("id01").OK().Digest

	// The same version from another mirror, with one more file in its package.
	binaries, err := filepath.Glob(filepath.Join(testkit.Mirror(t), "*", "bpg", "proxmox", "*", "*", "terraform-provider-*"))
	if err != nil || len(binaries) == 0 {
		t.Fatalf("the mirror has no provider: %v", err)
	}
	mirror, within := filepath.Join(f.Dir, "mirror"), binaries[0][len(testkit.Mirror(t)):]
	f.WriteFile(filepath.Join(mirror, filepath.Dir(within), "NOTICE"), "one more file")
	if err := os.Symlink(binaries[0], filepath.Join(mirror, within)); err != nil {
		t.Fatal(err)
	}
	f.Env["TF_CLI_CONFIG_FILE"] = f.WriteFile("tofurc", "provider_installation {\n  filesystem_mirror {\n    path = "+strconv.Quote(mirror)+"\n  }\n}\n")
	f.Apply("id01", "--approve", digest).Refused("What differs: the providers.")
	f.NoWrites()
}

func TestListedOutputs(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	f.WriteFile(filepath.Join(f.ConfigDir, "envs", "prod", "more.tf"), "output \"site\" {\n  value = \"north\"\n}\n")
	o := f.Module(testkit.Values{"hosts": []any{f.Host("id01")}, "outputs": []string{"site"}, "_ansible_check_mode": true}).OK()
	if names := slices.Collect(maps.Keys(o.Outputs)); len(names) != 1 || o.Outputs["site"] != "north" || o.VMs["id01"]["server"] != "pve" {
		t.Errorf("want that output alone, and the facts all the same, from %v", o)
	}
}
