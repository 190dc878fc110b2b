package semaphore

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const projectFile = `version: 1
project: Fleet
semaphore_vm: SEM01
repository: {url: "git@git.example.com:fleet/playbooks.git", ssh_key_env: GIT_KEY}
inventory: {path: hosts.yml}
variables: {vms_repo_url: "https://git.example.com/fleet/opentofu.git", vms_max_down: 2}
secrets: [ONE, TWO]
drift: {target: all, schedule: "0 6 * * *"}
`

// project is a project file and a stand-in whose tasks run nothing.
type project struct {
	*testkit.Fleet
	*standIn
	t *testing.T
}

// forEachGeneration runs test against each shape of the API.
func forEachGeneration(t *testing.T, test func(*testing.T, project)) {
	t.Helper()
	for _, g := range generations {
		t.Run(string(g), func(t *testing.T) {
			t.Parallel()
			p := project{testkit.NewFleet(t, testkit.FleetOptions{}), newStandIn(t, g, nil), t}
			p.Env["SEMAPHORE_API_TOKEN"], p.Env["GIT_KEY"], p.Env["ONE"], p.Env["TWO"] = p.token, "hidden-key", "hidden-one", "hidden-two"
			p.edit()
			test(t, p)
		})
	}
}

// edit writes the project file, with each old text replaced by the new one after it.
func (p project) edit(oldNew ...string) {
	p.WriteFile("fleet-semaphore.yml", strings.NewReplacer(oldNew...).Replace(projectFile+"url: "+p.url+"\n"))
}

func (p project) does(code int, command string, words ...string) *testkit.Outcome {
	p.t.Helper()
	o := ends(p.t, p.CLI(append([]string{"semaphore"}, strings.Fields(command)...)...), code, words...)
	if strings.Contains(o.Stdout+o.Stderr, "hidden-") {
		p.t.Errorf("a secret is in %v", o)
	}
	return o
}

// writesNothing is does for a command that must leave Semaphore as it is.
func (p project) writesNothing(code int, command string, words ...string) {
	p.t.Helper()
	before := p.writeCount()
	if p.does(code, command, words...); p.writeCount() != before {
		p.t.Errorf("%s wrote to Semaphore", command)
	}
}

// has checks the text of a stored object for each of words. A word that starts with ! must be absent.
func (p project) has(kind, name string, words ...string) {
	p.t.Helper()
	var text string
	p.locked(func() { text = strings.ReplaceAll(jsonText(p.named(kind, name)), `\"`, `"`) })
	for _, word := range words {
		if bare, absent := strings.CutPrefix(word, "!"); strings.Contains(text, bare) == absent {
			p.t.Errorf("want %s in %s", word, text)
		}
	}
}

func TestSetupIsRepeatable(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(_ *testing.T, p project) {
		p.writesNothing(2, "setup --dry-run", `create key "fleet.vms playbooks"`)
		p.does(0, "setup")
		p.has("keys", "fleet.vms playbooks", `"private_key":"hidden-key\n"`)
		p.has("environment", "fleet.vms", `"vms_last":["sem01"]`, `"secret":"hidden-one","type":"env"`)
		p.has("templates", "Plan", "--check")
		p.has("templates", "Drift", "--check", "fleet_target")
		p.has("templates", "Apply", "!--check", "vms_require_approval")

		delete(p.Env, "GIT_KEY") // what Semaphore already has is not asked for again
		delete(p.Env, "ONE")
		p.writesNothing(0, "setup", "No changes.")
		p.writesNothing(1, "setup --update-secrets", "GIT_KEY is not set.\nONE is not set.")
		p.Env["GIT_KEY"], p.Env["ONE"] = "hidden-new-key", "hidden-new-one"
		p.does(0, "setup --update-secrets")
		p.has("keys", "fleet.vms playbooks", "hidden-new-key")
		p.has("environment", "fleet.vms", "hidden-new-one", "!hidden-one", "hidden-two")
	})
}

func TestSetupKeepsWhatPeopleAdded(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(_ *testing.T, p project) {
		p.does(0, "setup")
		p.locked(func() {
			group, plan := p.named("environment", "fleet.vms"), p.named("templates", "Plan")
			group["json"] = strings.Replace(group["json"].(string), "{", "{\n  \"theirs\": 12345678901234567890,\n", 1)
			group["secrets"] = append(group["secrets"].([]any), object{"id": 5.0, "type": "env", "name": "THEIRS", "secret": "hidden-theirs"})
			plan["vaults"] = []any{object{"name": "their vault"}}
		})
		p.writesNothing(0, "setup", "No changes.")

		p.locked(func() { p.named("templates", "Plan")["arguments"] = "[]" })
		p.edit(", vms_max_down: 2", "", ", TWO", "", `"0 6 * * *"`, `""`)
		p.writesNothing(2, "setup --dry-run", `update template "Plan": arguments`, "drop secret TWO")
		p.does(0, "setup")
		p.has("environment", "fleet.vms", `"theirs":12345678901234567890`, "hidden-theirs", "hidden-one", "!vms_max_down", "!TWO")
		p.has("templates", "Plan", "their vault", "--check")
		p.has("schedules", "fleet.vms drift", `"active":false`)
		p.writesNothing(0, "setup", "No changes.")
	})
}

func TestSetupLeavesAloneWhatItDidNotMake(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(t *testing.T, p project) {
		var made object
		check(t, p.try(t, http.MethodPost, "/projects", object{"name": "Fleet"}, &made))
		check(t, p.try(t, http.MethodPost, p.project(t)+"/templates", object{"name": "Apply", "playbook": "site.yml", "project_id": made["id"]}, nil))
		p.writesNothing(1, "setup", `template named "Apply" that setup did not make`)
		p.writesNothing(1, "run apply id01 --digest any", "not set up")
		p.edit("project: Fleet", "project: Fleet\nprefix: VMs", "ssh_key_env: GIT_KEY", "key: deploy")
		p.writesNothing(1, "setup", `no key named "deploy"`)
		check(t, p.try(t, http.MethodPost, p.project(t)+"/keys", object{"name": "deploy", "type": "ssh", "project_id": made["id"]}, nil))
		p.does(0, "setup", `create template "VMs Apply"`)
		p.has("templates", "Apply", "site.yml", "!vms-apply.yml")
	})
}

func TestRun(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(t *testing.T, p project) {
		p.does(0, "setup")
		p.writesNothing(1, "run plan", "Plan needs a target")
		p.writesNothing(1, "run apply id01", "Apply needs --digest")
		p.writesNothing(1, "run drift id01", "Drift does not take a target")
		p.writesNothing(1, "run plan {{6*7}}", "Ansible would evaluate")
		p.writesNothing(1, "run destroy id01", "not one of plan, apply")

		if log := p.does(0, "run adopt id01 km01 --dry-run", `"fleet_target":"id01,km01"`).Stdout; !strings.HasPrefix(log, "--check ") {
			t.Errorf("the dry run was real, or its log has colour: %q", log)
		}
		p.locked(func() { p.outage = 2 })
		o := p.does(0, "run adopt id01 --json", "vms-adopt.yml")
		var outcome struct{ Status string }
		if json.Unmarshal([]byte(o.Stdout), &outcome) != nil || outcome.Status != "success" || strings.Contains(o.Stderr, "--check") {
			t.Errorf("got %v", o)
		}
	})
}

func TestTheWrongServerOrToken(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(_ *testing.T, p project) {
		for words, handler := range map[string]http.Handler{
			"Redirects are not followed":  http.RedirectHandler(p.url+"/api/projects", http.StatusTemporaryRedirect),
			"This is not Semaphore's API": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) }),
			"can't be reached":            http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
		} {
			other := httptest.NewServer(handler)
			p.edit(p.url, other.URL)
			p.writesNothing(1, "setup", words)
			other.Close()
		}
		p.edit()
		p.Env["SEMAPHORE_API_TOKEN"] = "hidden-but-wrong"
		p.writesNothing(1, "setup", "401", "Check SEMAPHORE_API_TOKEN")
		delete(p.Env, "SEMAPHORE_API_TOKEN")
		p.writesNothing(1, "setup", "SEMAPHORE_API_TOKEN is not set")
	})
}

func TestRebuildWaitsForItsPlaybook(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(t *testing.T, p project) {
		for _, name := range []string{"target", "plan", "apply", "drift", "adopt", "remove"} {
			p.WriteFile("vms-"+name+".yml", "# of release 0.1.0")
		}
		if o := p.does(0, "setup", "the repo has no vms-rebuild.yml"); strings.Contains(o.Stdout, "Rebuild") {
			t.Errorf("want no such template from %v", o)
		}
		p.writesNothing(0, "setup --dry-run", "No changes.")
		p.writesNothing(1, "run rebuild id01 --confirm id01 --keep-disks none", "Run fleet-vms semaphore setup.")

		p.WriteFile("vms-rebuild.yml", "# new")
		p.does(0, "setup", `create template "Rebuild"`)
		p.writesNothing(1, "run rebuild id01 --confirm id01 --keep-disks ,", "Rebuild needs --keep-disks")
		p.does(0, "run rebuild id01 --confirm id01 --keep-disks scsi2 --keep-disks scsi3",
			`"fleet_keep_disks":"scsi2,scsi3"`, `"vms_state":"rebuilt"`, "vms-rebuild.yml")
	})
}

func TestParallelTasksAreAllowedOnce(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(_ *testing.T, p project) {
		allowed := map[generation]string{v210: "!allow_parallel_tasks", v213: `"allow_parallel_tasks":true`}[p.generation]
		p.does(0, "setup")
		p.has("templates", "Apply", allowed)
		p.has("templates", "Drift", "!allow_parallel_tasks")

		p.locked(func() {
			delete(p.named("templates", "Plan"), "allow_parallel_tasks") // turned off by hand
			released := p.named("templates", "Apply")
			released["description"] = "Applies the plan that has this digest. Made by fleet-vms semaphore setup."
			delete(released, "allow_parallel_tasks")
		})
		p.does(0, "setup", `update template "Apply"`)
		p.has("templates", "Apply", allowed)
		p.has("templates", "Plan", "!allow_parallel_tasks")
		p.writesNothing(0, "setup", "No changes.")
	})
}
