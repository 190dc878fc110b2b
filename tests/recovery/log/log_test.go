// Package log_test reads the log that real runs leave.
package log_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/logbook"
	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/stateops"
	"fleet.vms/tests/kit/testkit"
)

func newFleet(t *testing.T, options testkit.FleetOptions, names ...string) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	f := testkit.NewFleet(t, options)
	for _, name := range names {
		f.AddVM(name)
	}
	return f
}

func read(t *testing.T, f *testkit.Fleet, name ...string) []logbook.Entry {
	t.Helper()
	var res stateops.Result
	out := f.CLI(append([]string{"log", "--json"}, name...)...).OK()
	if err := json.Unmarshal([]byte(out.Stdout), &res); err != nil || len(res.Warnings) > 0 {
		t.Fatalf("%v: %s", err, out)
	}
	return res.Runs
}

// wantRuns compares each entry's command and outcome, and each of its changes' VM, action and status.
func wantRuns(t *testing.T, entries []logbook.Entry, want ...string) {
	t.Helper()
	var got []string
	for _, e := range entries {
		line := e.Command + " " + string(e.Outcome)
		for _, c := range e.Changes {
			line += fmt.Sprintf(", %s %s %s", c.VM, c.Action, c.Status)
		}
		got = append(got, line)
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("the log has:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

func TestOnlyChangesAreLoggedOnEveryBackend(t *testing.T) {
	for _, backend := range []string{"file", "pg", "s3", "http"} {
		t.Run(backend, func(t *testing.T) {
			var options testkit.FleetOptions
			switch backend {
			case "pg":
				options.Database = testkit.Postgres(t)
			case "s3":
				options.Bucket = testkit.MinIO(t)
			}
			f := newFleet(t, options, "a")
			if backend == "http" {
				f.Env["FLEET_VMS_BACKEND"] = "http"
				maps.Copy(f.Env, testkit.NewStateServer(t, testkit.GitLab).Env())
			}
			f.Module(testkit.Values{"hosts": []string{"a"}, "who": "ada\x1b[2J"}).OK()
			f.Apply("a").Unchanged()
			f.VMs["a"]["cores"] = 4
			f.Plan("a")
			f.Apply("a", "--restart=refuse").Refused()
			f.Apply("a", "--who=bob", "--ready=tcp:1", "--ready-timeout=100ms").HostFailed("not ready")

			wantRuns(t, read(t, f), "apply succeeded, a create applied", "apply failed, a update applied")
			says(t, f.CLI("log", "A").OK().Stdout,
				`by ada\x1b[2J: succeeded`, "by bob: failed", "cores: 2 -> 4", "applied, not ready", "Guest is not ready")
			says(t, f.CLI("state", "history").OK().Stdout, `ada\x1b[2J`)
		})
	}
}

func TestARunIsOnRecordBeforeItsFirstChangeAndWhenKilled(t *testing.T) {
	f := newFleet(t, testkit.FleetOptions{}, "a")
	reached, killed := make(chan struct{}), make(chan struct{})
	defer close(killed)
	arrive := sync.OnceFunc(func() { close(reached) })
	f.Sim.SetHooks(pvesim.Hooks{Before: func(request pvesim.Request) {
		if request.IsWrite() {
			arrive()
			<-killed
		}
	}})
	run := f.StartApply("a")
	run.Reaches(reached)
	wantRuns(t, read(t, f), "apply unfinished, a create planned")
	run.Kill()
	wantRuns(t, read(t, f), "apply unfinished, a create planned")
}

func TestAFailureAndARebootAfterTheUnlockHaveTheirOutcomes(t *testing.T) {
	f := newFleet(t, testkit.FleetOptions{}, "a")
	f.Apply("a").OK()
	f.VMs["a"]["cores"] = 4
	f.Apply("a", "--restart=defer").OK()
	f.Apply("a", "--restart=defer").OK()
	f.Apply("a", "--last=a").OK()
	f.VMs["a"]["cores"] = 6
	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/config", Status: 403, Times: pvesim.Always})
	f.Apply("a").HostFailed("403")
	runs := read(t, f)
	wantRuns(t, runs[1:],
		"apply succeeded, a update deferred", "apply succeeded, a restart applied", "apply failed, a update failed")
	says(t, fmt.Sprint(runs[len(runs)-1].Changes[0].Errors), "403")
}

func TestTheLogFollowsMovesRekeysAndMigrations(t *testing.T) {
	database := testkit.Postgres(t)
	f := newFleet(t, testkit.FleetOptions{}, "a", "b")
	f.Apply("a", "b").OK()
	f.VMs["c"] = f.VMs["a"]
	delete(f.VMs, "a")
	f.CLI("state", "mv", "a", "c").OK()
	next, both := testkit.NextEncryption()
	f.Env["TF_ENCRYPTION"] = both
	f.CLI("state", "rekey").OK()
	f.Env["TF_ENCRYPTION"], f.Env["PG_CONN_STR"] = next, database
	f.CLI("state", "migrate", "--to=pg").OK()
	f.Env["FLEET_VMS_BACKEND"] = "pg"
	f.Apply("c", "--state=forgotten", "--allow=c:forget").OK()
	f.CLI("state", "restore", "2").OK()

	made, moved := "apply succeeded, a create applied", "state mv succeeded, c move applied"
	forgot, restored := "apply succeeded, c forget applied", "state restore succeeded, c restore applied"
	wantRuns(t, read(t, f),
		made+", b create applied", moved, "state rekey succeeded", "state migrate succeeded", forgot, restored)
	wantRuns(t, read(t, f, "c"), made, moved, forgot, restored)
}

func TestNoSecretEntersTheRecord(t *testing.T) {
	f := newFleet(t, testkit.FleetOptions{})
	f.Env["TF_VAR_word"] = "telltale-of-a-variable"
	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/more.tf"), `
variable "word" { sensitive = true }
resource "terraform_data" "marked" {
  input            = upper(var.word)
  triggers_replace = "harmless"
  provisioner "local-exec" { command = "echo telltale-of-a-variable; exit 1" }
}`)
	f.Apply("--all")
	out := f.CLI("log", "--json").OK().Stdout
	says(t, out, `"failed"`, "harmless", "(sensitive")
	if strings.Contains(strings.ToLower(out), "telltale") {
		t.Errorf("the log has the secret:\n%s", out)
	}
	records, _ := filepath.Glob(f.StateFile + ".fleet-vms/log-*")
	stored, err := os.ReadFile(records[0])
	if err != nil {
		t.Fatal(err)
	}
	says(t, string(stored), "encrypted_data")
}

func TestTheCommitsAreOnRecord(t *testing.T) {
	f := newFleet(t, testkit.FleetOptions{}, "a", "b", "c")
	git := func(dir string, args ...string) string {
		author := []string{"-c", "user.name=ada", "-c", "user.email=ada@example.com"}
		cmd := exec.CommandContext(t.Context(), "git", append(author, args...)...)
		cmd.Dir, cmd.Env = dir, f.Environ()
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return strings.TrimSpace(string(out))
	}
	commit := func(dir string) string {
		git(dir, "init", "-b", "main")
		git(dir, "add", ".")
		git(dir, "commit", "-m", "Begin")
		return git(dir, "rev-parse", "HEAD")
	}
	f.VarFile = filepath.Join(t.TempDir(), "prod.tfvars")
	f.Env["FLEET_VMS_VAR_FILE"] = f.VarFile
	f.Save()
	config, private := commit(f.ConfigDir), commit(filepath.Dir(f.VarFile))
	f.WriteFile(filepath.Join(f.ConfigDir, "notes.txt"), "no part of the configuration")
	f.Apply("a").OK()
	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/new.tf"), "")
	f.VMs["b"]["cores"] = 4
	f.Apply("b").OK()
	delete(f.Env, "FLEET_VMS_CONFIG_DIR")
	f.Apply("c", "--repo-url", f.ConfigDir).OK()
	f.Env["FLEET_VMS_CONFIG_DIR"] = f.ConfigDir

	runs := read(t, f)
	for i, edited := range [][2]bool{{false, false}, {true, true}, {false, true}} {
		want := [2]logbook.Commit{{Commit: config, Edited: edited[0]}, {Commit: private, Edited: edited[1]}}
		if got := [2]logbook.Commit{runs[i].Configuration, runs[i].VarFile}; got != want {
			t.Errorf("run %d has %v, want %v", i, got, want)
		}
	}
}
