// Package providers tests through the binary what concerns providers themselves, and the commands that inspect them.
package providers

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/fault"
	"fleet.vms/tests/kit/mockprovider"
	"fleet.vms/tests/kit/testkit"
)

func TestMain(m *testing.M) {
	mockprovider.ServeIfPlugin()
	m.Run()
}

const mockSettings = `
terraform {
  required_providers {
    mock = { source = "example.com/test/mock" }
  }
}
variable "servers" {}
variable "vms" {}
`

// mockFleet has the mock provider alone, and no resource until configure is called.
func mockFleet(t *testing.T) *testkit.Fleet {
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/settings.tf": {Data: []byte(mockSettings)}}})
	mirror := filepath.Join(f.Dir, "mirror")
	mockprovider.Install(t, filepath.Join(mirror, "example.com/test/mock/1.0.0", runtime.GOOS+"_"+runtime.GOARCH), mockprovider.Modern)
	f.Env["TF_CLI_CONFIG_FILE"] = f.WriteFile("tofurc", fmt.Sprintf("provider_installation {\n filesystem_mirror { path = %q }\n}\n", mirror))
	// The mock serves only over TLS.
	f.Env["TF_DISABLE_PLUGIN_TLS"] = ""
	delete(f.Env, "TF_ENCRYPTION") // so that the tests can read the state
	return f
}

func configure(f *testkit.Fleet, text string) {
	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/main.tf"), text)
}

type storedThing struct {
	Name      string
	Instances []struct {
		Status     string
		Attributes json.RawMessage
		Sensitive  []json.RawMessage `json:"sensitive_attributes"`
		Private    []byte
	}
}

func stored(t *testing.T, f *testkit.Fleet) []storedThing {
	t.Helper()
	var state struct{ Resources []storedThing }
	text, err := os.ReadFile(f.StateFile)
	if err == nil {
		err = json.Unmarshal(text, &state)
	}
	if err != nil {
		t.Fatal(err)
	}
	return state.Resources
}

func TestCrashIsToldAndWhatWasFinishedIsKept(t *testing.T) {
	t.Parallel()
	f := mockFleet(t)
	const things = `
resource "mock_thing" "first" { name = "first" }
resource "mock_thing" "second" {
  name = "after ${mock_thing.first.id}"
  fate = %s
}`
	configure(f, fmt.Sprintf(things, `"panic"`))
	crashed := f.Apply("--all").Refused("Provider crashed", "panic: the thing is cursed", "mock_thing.second")
	if len(crashed.Errors) != 1 || crashed.Errors[0].Blame != fault.Remote || strings.Contains(crashed.String(), "a token in it") {
		t.Errorf("want one remote fault, and none of the provider's log: %v", crashed)
	}
	if kept := stored(t, f); len(kept) != 1 || kept[0].Name != "first" {
		t.Errorf("the state holds %+v", kept)
	}

	configure(f, fmt.Sprintf(things, `"halfway"`))
	f.Apply("--all").Refused("Only half made")
	if kept := stored(t, f); len(kept) != 2 || kept[1].Instances[0].Status != "tainted" {
		t.Errorf("the state holds %+v", kept)
	}
}

// The mock fills in a mac with the thing's name of the time, so the state shows which prior object each port was paired with.
func TestNestedTypesEndAsTofuLeavesThem(t *testing.T) {
	t.Parallel()
	ours, theirs := mockFleet(t), mockFleet(t)
	tofu := theirs.Tofu(testkit.TofuVersions[0])
	for step, ports := range [][]string{
		{`{ name = "a" }`, `{ name = "b", key = "a secret key" }`},
		{`{ name = "b", key = "a secret key" }`, `{ name = "c", mac = "mine" }`, `{ name = "a" }`},
		{`{ name = "c" }`},
	} {
		text := fmt.Sprintf(`
locals { ports = [%s] }
resource "mock_thing" "this" {
  name      = "step %d"
  port      = local.ports[0]
  port_list = local.ports
  port_set  = local.ports
  port_map  = { for port in local.ports : port.name => port }
}`, strings.Join(ports, ", "), step)
		configure(ours, text)
		configure(theirs, text)
		if applied := ours.Apply("--all").OK(); strings.Contains(applied.String(), "a secret key") {
			t.Errorf("a sensitive field shows in %v", applied)
		}
		tofu.Apply()
		if got, want := describe(t, ours), describe(t, theirs); got != want {
			t.Errorf("after step %d we stored\n%s\nand tofu\n%s", step, got, want)
		}
		ours.Plan("--all").Unchanged()
	}
}

func describe(t *testing.T, f *testkit.Fleet) string {
	t.Helper()
	object := stored(t, f)[0].Instances[0]
	var lines []string
	for _, text := range append(object.Sensitive, object.Attributes) {
		var v any
		if err := json.Unmarshal(text, &v); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprint(v))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
