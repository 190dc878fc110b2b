package gate

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestADigestIsRefusedWithSerial(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	hosts := testkit.Values{}
	for _, name := range []string{"id01", "km01"} {
		f.AddVM(name)
		hosts[name] = f.Host(name)
	}
	writeJSON := func(path string, v any) string {
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return f.WriteFile(path, string(text))
	}
	inventory := writeJSON("private/hosts.yml", testkit.Values{"all": testkit.Values{"hosts": hosts}})
	// The digest is that of the first batch, so only serial can be the reason to refuse it.
	play := writeJSON("play.yml", []testkit.Values{{
		"hosts": "all", "serial": 1, "gather_facts": false, "roles": []string{"fleet.vms.vms"},
		"vars": testkit.Values{
			"vms_config_dir": f.ConfigDir, "vms_backend": "local", "vms_local_state_dir": filepath.Dir(f.StateFile),
			"vms_approve": f.Plan("id01").OK().Digest,
		},
	}})
	namespace := filepath.Dir(f.WriteFile("collections/ansible_collections/fleet/.keep", ""))
	if err := os.Symlink(testkit.Root(), filepath.Join(namespace, "vms")); err != nil {
		t.Fatal(err)
	}
	f.Env["ANSIBLE_COLLECTIONS_PATH"], f.Env["FLEET_VMS_BINARY"], f.Env["LC_ALL"] = filepath.Join(f.Dir, "collections"), testkit.Binary(t), "C.UTF-8"

	o := f.StartProgram(testkit.Tool(t, "ansible-2.16/bin/ansible-playbook"), "-i", inventory, play).Wait()
	if o.Code == 0 || !strings.Contains(o.Stdout+o.Stderr, "A digest can't be used with serial") {
		t.Errorf("want a refusal from %v", o)
	}
	f.NoWrites()
}
