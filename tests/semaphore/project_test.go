package semaphore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/stateops"
	"fleet.vms/tests/kit/testkit"
)

// TestAProjectRunsTwoTasksAtOnce has one repo with a fleet-vms.yml, and tasks that share a home with its caches.
func TestAProjectRunsTwoTasksAtOnce(t *testing.T) {
	if !testkit.Whole() {
		t.Skip("only with FLEET_TEST_WHOLE")
	}
	t.Parallel()
	bin := testkit.Tool(t, "ansible-2.20/bin")
	f := testkit.NewFleet(t, testkit.FleetOptions{Database: testkit.Postgres(t)})
	o := &operator{Fleet: f, t: t, playbooks: filepath.Join(f.Dir, "playbooks")}
	o.semaphore = standInWith(t, v213)(bin + string(os.PathListSeparator) + os.Getenv("PATH"))
	f.Env["SEMAPHORE_API_TOKEN"], f.Env["GIT_TOKEN"] = o.semaphore.token, "the-git-token"
	f.AddVM("id01")
	f.AddVM("km01")
	check(t, os.CopyFS(filepath.Join(o.playbooks, "opentofu"), os.DirFS(f.ConfigDir)))
	write(t, filepath.Join(o.playbooks, "prod.tfvars"), f.TFVars())
	write(t, filepath.Join(o.playbooks, "ansible.cfg"), "[galaxy]\nserver = "+o.semaphore.url+"\n")
	write(t, filepath.Join(o.playbooks, "fleet-vms.yml"),
		"plugin: fleet.vms.fleet\nconfig_dir: opentofu\nvar_file: prod.tfvars\nlast: [sem01]\n")
	ends(t, f.CLI("semaphore", "init", o.playbooks, "--tarball", o.release(bin)), 0)

	path := filepath.Join(o.playbooks, "fleet-semaphore.yml")
	text, err := os.ReadFile(path)
	check(t, err)
	environment := object{"TF_CLI_CONFIG_FILE": o.Env["TF_CLI_CONFIG_FILE"], "TMPDIR": o.Env["TMPDIR"]}
	write(t, path, strings.NewReplacer(
		"\nurl: \"\"", "\nurl: "+o.semaphore.url, `  url: ""`, "  url: file://"+o.playbooks,
		"environment: {}", "environment: "+jsonText(environment),
	).Replace(string(text)))
	o.commit(o.playbooks)
	o.does(0, "setup")

	digests := map[string]string{"id01": o.plans("id01", "id01  CREATE"), "km01": o.plans("km01", "km01  CREATE")}
	var tasks []*testkit.Process
	for host, digest := range digests {
		tasks = append(tasks, o.start("run", "apply", host, "--digest", digest))
	}
	for _, task := range tasks {
		ends(t, task.Wait(), 0)
	}
	o.does(0, "run drift", "No drift.")

	runs := decoded[stateops.Result](f.CLI("log", "--json").OK().Stdout).Runs
	if len(runs) != 2 {
		t.Fatalf("the log has %+v", runs)
	}
	for _, e := range runs {
		named := strings.HasPrefix(e.Who, "Semaphore task ") && strings.HasSuffix(e.Who, " by "+userName)
		if !named || e.Configuration.Commit == "" || e.Configuration.Edited || e.VarFile != e.Configuration {
			t.Errorf("the log has %+v", e)
		}
	}
}
