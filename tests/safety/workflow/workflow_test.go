// Package workflow_test checks the manual's Actions workflow, and runs its scripts against a stand-in for a forge.
package workflow_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"gopkg.in/yaml.v3"

	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

const forgeToken = "a-token-of-the-forge"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIn(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

// workflow returns the manual's workflow, and its two scripts.
func workflow(t *testing.T) (text, validate, review string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs/review.md"))
	must(t, err)
	_, text, _ = strings.Cut(string(page), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	var parsed struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	must(t, yaml.Unmarshal([]byte(text), &parsed))
	steps := parsed.Jobs["vms"].Steps
	return text, steps[1].Run, steps[2].Run
}

func TestActionlintPassesTheWorkflow(t *testing.T) {
	t.Parallel()
	text, validate, review := workflow(t)
	lint := exec.CommandContext(t.Context(), testkit.Tool(t, "actionlint/bin/actionlint"),
		"-shellcheck", testkit.Tool(t, "actionlint/bin/shellcheck"), "-")
	lint.Stdin = strings.NewReader(text)
	if out, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	if strings.Contains(validate+review, "${{") {
		t.Error("a script has an expression, through which a pull request's text could become code")
	}
}

// forge has the three calls that the workflow makes, for one pull request.
type forge struct {
	*httptest.Server
	mu       sync.Mutex
	comment  string
	statuses map[string]values // the latest, by commit
}

func newForge(t *testing.T) *forge {
	f := &forge{statuses: map[string]values{}}
	mux := http.NewServeMux()
	body := func(r *http.Request) (v values) {
		if err := json.NewDecoder(r.Body).Decode(&v); err != nil || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("%s got no JSON: %v", r.URL, err)
		}
		return v
	}
	mux.HandleFunc("POST /repos/team/fleet/issues/7/comments", func(_ http.ResponseWriter, r *http.Request) {
		f.comment, _ = body(r)["body"].(string)
	})
	mux.HandleFunc("POST /repos/team/fleet/statuses/{sha}", func(_ http.ResponseWriter, r *http.Request) {
		f.statuses[r.PathValue("sha")] = body(r)
	})
	mux.HandleFunc("GET /repos/team/fleet/commits/{sha}/status", func(w http.ResponseWriter, r *http.Request) {
		list := []values{{"context": "tests", "description": "passed"}}
		if status := f.statuses[r.PathValue("sha")]; status != nil {
			list = append(list, status)
		}
		_ = json.NewEncoder(w).Encode(values{"statuses": list})
	})
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if r.Header.Get("Authorization") != "token "+forgeToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(f.Close)
	return f
}

// latest returns the last comment, and the state of a commit's status.
func (f *forge) latest(sha string) (comment string, state any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.comment, f.statuses[sha]["state"]
}

func TestAPullRequestIsPlannedAndItsDigestAppliedOnMerge(t *testing.T) {
	t.Parallel()
	_, validate, review := workflow(t)
	tools := filepath.Dir(testkit.Tool(t, "actionlint/bin/jq"))
	bash, err := exec.LookPath("bash")
	must(t, err)
	f := testkit.NewFleet(t, testkit.FleetOptions{Database: testkit.Postgres(t)})
	hub, bin := newForge(t), t.TempDir()
	must(t, os.Symlink(testkit.Binary(t), filepath.Join(bin, "fleet-vms")))
	f.Env["PATH"], f.Env["TOKEN"] = bin+":"+tools, forgeToken
	f.Env["GITHUB_API_URL"], f.Env["GITHUB_REPOSITORY"] = hub.URL, "team/fleet"

	// Each job has another runner, with its own home and checkout.
	job := func(script, sha string, merged bool, labels ...string) *testkit.Outcome {
		named := []values{{"name": "$(exit 9) `bug`"}}
		for _, label := range labels {
			named = append(named, values{"name": label})
		}
		event, err := json.Marshal(values{"pull_request": values{
			"number": 7, "merged": merged, "head": values{"sha": sha}, "labels": named,
		}})
		must(t, err)
		f.Env["GITHUB_EVENT_PATH"] = f.WriteFile("event.json", string(event))
		f.NewHome()
		f.Env["FLEET_VMS_CONFIG_DIR"] = t.TempDir()
		must(t, os.CopyFS(f.Env["FLEET_VMS_CONFIG_DIR"], os.DirFS(f.ConfigDir)))
		return f.StartProgram(bash, "--noprofile", "--norc", "-eo", "pipefail", "-c", script).Wait()
	}
	wantJob := func(o *testkit.Outcome, code int, words ...string) {
		t.Helper()
		if o.Code != code {
			t.Fatalf("want exit code %d from %v", code, o)
		}
		wantIn(t, o.Stderr, words...)
	}

	f.AddVM("old")
	web := f.AddVM("web", values{"cores": 2})
	f.Apply("--all").OK()
	delete(f.VMs, "old")
	web["cores"] = 4
	f.Sim.Reset()

	wantJob(job(review, "one", false), 1)
	comment, state := hub.latest("one")
	wantIn(t, fmt.Sprint(state, comment), "failure### Plan needs consent: 1 destroy, 1 restart\n", "`old:destroy`",
		"- **RESTART** `web`: `cores 2 -> 4`", "<details>")
	wantJob(job(review, "one", true, "allow:old:destroy"), 1, "is not a digest")
	wantJob(job(review, "unplanned", true, "allow:old:destroy"), 64, "--approve has no digest")

	// The digest in that comment is the one that holds with its consents.
	_, digest, _ := strings.Cut(comment, "once those consents are given: `")
	digest, _, _ = strings.Cut(digest, "`")
	f.Plan("--all", "--allow=old:destroy", "--approve", digest).OK()

	wantJob(job(review, "one", false, "allow:old:destroy"), 0)
	web["cores"] = 8
	wantJob(job(review, "one", true, "allow:old:destroy"), 1, "This is not the approved plan")
	f.NoWrites()
	web["cores"] = 4
	wantJob(job(review, "one", true, "allow:old:destroy"), 0)
	if len(f.Sim.Named("old")) > 0 || f.Guest("web").Config["cores"] != "4" {
		t.Errorf("the merge left %+v", f.Sim.Guests())
	}

	wantJob(job(review, "two", false), 0)
	comment, state = hub.latest("two")
	wantIn(t, fmt.Sprint(state, comment), "success### Plan: no changes\n")

	// A fork has no secret.
	for _, secret := range []string{"TF_ENCRYPTION", "PG_CONN_STR", "TF_VAR_server_api_tokens"} {
		f.Env[secret] = ""
	}
	wantJob(job(validate, "three", false), 0)
	wantJob(job(review, "three", false), 1)
	comment, _ = hub.latest("three")
	wantIn(t, comment, "### Plan failed\n", "is not set", "There is no digest to approve.")
}

func TestTheCommentKeepsPlansExitCodesAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	config := fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer + `
resource "proxmox_virtual_environment_vm" "a" {
  name        = "a"
  node_name   = "pve1"
  description = "its token is ${var.server_api_tokens.pve}"
}`)}}
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: config})
	_, secret, _ := strings.Cut(f.Sim.Token(), "=")
	planned := f.CLI("plan", "a", "--markdown")
	if planned.Code != 2 || strings.Contains(planned.Stdout, secret) || !strings.Contains(planned.Stdout, "(sensitive)") {
		t.Errorf("got %v", planned)
	}
	if wrong := f.CLI("plan", "--markdown"); wrong.Code != 64 || !strings.HasPrefix(wrong.Stdout, "### Plan failed\n") {
		t.Errorf("got %v", wrong)
	}
}
