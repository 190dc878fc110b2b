package providers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"fleet.vms/internal/doctor"
	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// diagnose fails the test unless the doctor's findings include each of want, written as "CHECK STATUS: WORDS", and no other failure.
func diagnose(t *testing.T, f *testkit.Fleet, want ...string) {
	t.Helper()
	o := f.CLI("doctor", "--json")
	var answer struct{ Checks []doctor.Finding }
	if err := json.Unmarshal([]byte(o.Stdout), &answer); err != nil {
		t.Fatalf("%v in %v", err, o)
	}
	code, seen := 0, map[string]bool{}
	for _, c := range answer.Checks {
		expected := false
		for _, w := range want {
			if head, words, _ := strings.Cut(w, ": "); head == c.Check+" "+string(c.Status) && strings.Contains(c.Detail, words) {
				expected, seen[w] = true, true
			}
		}
		if c.Status == doctor.Faulty {
			code = 1
		}
		if c.Status == doctor.Faulty && !expected || (c.Status == doctor.Faulty || c.Status == doctor.Doubtful) && c.Next == "" {
			t.Errorf("unexpected, or with no next step: %+v", c)
		}
	}
	_, secret, _ := strings.Cut(f.Sim.Token(), "=")
	if len(seen) != len(want) || o.Code != code || strings.Contains(o.String(), secret) {
		t.Errorf("want %q, exit code %d and no token from %v", want, code, o)
	}
	f.NoWrites()
}

func TestDoctorOnAHealthyFleet(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	diagnose(t, f, "environment ok", "configuration ok", "provider bpg/proxmox ok", "state ok: resources: 0", "lock ok",
		"server pve ok: Proxmox VE", "certificate pve warning: insecure", "token pve ok")
	if _, err := os.Stat(f.StateFile); err == nil {
		t.Error("the doctor made a state")
	}
	if o := f.CLI("doctor"); !regexp.MustCompile(`(?m)^certificate pve +warning  not checked.*\n +Next: `).MatchString(o.Stdout) {
		t.Errorf("no table in %v", o)
	}
}

func TestDoctorTellsEveryServersFaultAtOnce(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.Sim.SetNodeDown("pve2", true)
	f.AddServer("dead", pvesim.Options{}).SetDown(true)
	f.AddServer("untrusted", pvesim.Options{})
	f.Servers["untrusted"]["insecure"] = false
	f.AddServer("refused", pvesim.Options{})
	f.SetToken("refused", "nobody@pve!x=00000000-0000-0000-0000-000000000000")
	f.AddServer("tokenless", pvesim.Options{})
	f.SetToken("tokenless", "")
	blind, reader := f.AddServer("blind", pvesim.Options{}), f.AddServer("reader", pvesim.Options{})
	blind.SetToken(blind.Token(), pvesim.ACL{"/storage": {"Datastore.Audit"}})
	reader.SetToken(reader.Token(), pvesim.ACL{"/": {"VM.Audit", "Datastore.Audit"}})
	diagnose(t, f, "server pve warning: pve2", "server dead failed: no answer", "certificate untrusted failed: authority",
		"token refused failed", "server tokenless failed: no API token", "token blind failed: VM.Audit", "token reader warning: VM.Allocate")
}

func TestDoctorGoesOnPastAnEntryThatFails(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.Sim.SetNode("pve1", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	f.AddVM("fine")
	f.Apply("fine").OK()
	f.Sim.Reset()
	f.AddVM("cpu", testkit.Values{"cpu_type": "nope"})
	f.AddVM("typo", testkit.Values{"bridge": "vmbr9"})
	diagnose(t, f, "entry cpu failed: type", "entry typo failed: vmbr9", "entries ok: in their way: 1")

	delete(f.VMs, "cpu")
	delete(f.VMs, "typo")
	f.Sim.SetStoreActive("local-zfs", false)
	diagnose(t, f, "entry fine failed: local-zfs")
	f.Sim.SetStoreActive("local-zfs", true)

	// No run for a host meets this fault.
	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/more.tf"), `resource "terraform_data" "x" { input = tonumber("x") }`)
	diagnose(t, f, "entries warning: more.tf", "entries ok: in their way: 1")
}

func TestDoctorOnTheControlNode(t *testing.T) {
	for name, c := range map[string]struct {
		breakIt func(*testing.T, *testkit.Fleet)
		want    []string
	}{
		"variables unset": {func(_ *testing.T, f *testkit.Fleet) {
			delete(f.Env, "TF_ENCRYPTION")
			delete(f.Env, "FLEET_VMS_BACKEND")
		}, []string{"environment failed: TF_ENCRYPTION is not set", "environment failed: PG_CONN_STR is not set", "state skipped", "token pve ok"}},
		"no repository": {func(_ *testing.T, f *testkit.Fleet) {
			delete(f.Env, "FLEET_VMS_CONFIG_DIR")
			f.Env["FLEET_VMS_REPO_URL"] = "file://" + f.Dir + "/nothing"
		}, []string{"git failed", "configuration skipped", "servers skipped"}},
		"broken tfvars": {func(_ *testing.T, f *testkit.Fleet) { f.WriteVarFile("\nvms = }") },
			[]string{"configuration failed: prod.tfvars line 2", "provider bpg/proxmox ok"}},
		"no provider": {func(_ *testing.T, f *testkit.Fleet) {
			f.Env["TF_CLI_CONFIG_FILE"] = f.WriteFile("tofurc", `provider_installation { filesystem_mirror { path = "empty" } }`)
		}, []string{"provider bpg/proxmox failed: not found", "state ok", "servers skipped"}},
		"wrong passphrase": {func(_ *testing.T, f *testkit.Fleet) {
			f.AddVM("id01")
			f.Apply("id01").OK()
			f.Env["TF_ENCRYPTION"] = strings.Replace(testkit.Encryption, "alone", "no more", 1)
		}, []string{"state failed", "token pve ok"}},
		"lock held": {func(t *testing.T, f *testkit.Fleet) {
			held, err := store.File(f.StateFile).Try(t.Context(), store.Access{Who: "a colleague"})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { held.Close(t.Context()) })
		}, []string{"state ok", "lock warning: a colleague"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := testkit.NewFleet(t, testkit.FleetOptions{})
			c.breakIt(t, f)
			f.Sim.Reset()
			diagnose(t, f, c.want...)
		})
	}
}

func printsLines(t *testing.T, o *testkit.Outcome, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^` + pattern).MatchString(o.OK().Stdout) {
			t.Errorf("no line like %s in %v", pattern, o)
		}
	}
}

func TestSchemaNeedsNoConfigurationAndNoSecret(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	for _, name := range []string{"TF_ENCRYPTION", "TF_VAR_server_api_tokens", "FLEET_VMS_CONFIG_DIR", "FLEET_VMS_VAR_FILE"} {
		delete(f.Env, name)
	}
	const vm = "proxmox_virtual_environment_vm"
	printsLines(t, f.CLI("schema", vm), `node_name +string +required`, `disk +list of blocks`, `disk\.size +number +optional`,
		`network_device +list\(object\) +optional, computed`, `network_device\.bridge +string$`, `initialization\.user_account\.password +string +optional, sensitive`)
	printsLines(t, f.CLI("schema"), vm+"$", `data\.`+vm+"s$", "terraform_data$")
	printsLines(t, f.CLI("schema", "data."+vm+"s", "--json"), ` +"name": "vms\.vm_id",$`)
	f.CLI("schema", "proxmox_virtual_enviroment_vm", "--json").Refused(`Did you mean "` + vm + `"?`) //nolint:misspell // The slip is the point.
}

func TestSchemaOfNestedTypes(t *testing.T) {
	t.Parallel()
	printsLines(t, mockFleet(t).CLI("schema", "mock_thing"), `port_set +set\(object\) +optional$`, `port_set\.key +string +optional, sensitive$`)
}
