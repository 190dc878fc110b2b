package ansible_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestMolecule(t *testing.T) {
	t.Parallel()
	tools, programs := filepath.Dir(testkit.Tool(t, "ansible-"+newest+"/bin/molecule")), t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", programs, "fleet.vms/tests/pvesim/cmd/fleet-vms-sim")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, scenario := range []string{"default", "postgres", "refused"} {
		t.Run(scenario, func(t *testing.T) {
			if scenario == "postgres" && !testkit.Whole() {
				t.Skip("a part of the whole suite alone")
			}
			t.Parallel()
			s := newSite(t, newest)
			s.allow("chmod", "mkdir", "nohup", "rm", "sleep")
			s.Env["PATH"] += ":" + tools + ":" + programs
			delete(s.Env, "TF_VAR_server_api_tokens")
			switch scenario {
			case "default":
				delete(s.Env, "TF_ENCRYPTION") // It is for users to copy, and so must bring all that it needs.
			case "postgres":
				s.Env["PG_CONN_STR"] = testkit.Postgres(t)
			}
			link(t, filepath.Join(testkit.Root(), "tests", "molecule"), filepath.Join(s.Dir, "molecule"))
			log := s.logOf(s.StartProgram(s.tool("molecule"), "test", "--scenario-name", scenario))
			if log.has("PLAY [Verify", "idempotence").code != 0 {
				t.Error(log.text)
			}
		})
	}
}
