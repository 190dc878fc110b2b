package handover

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const numbered = `
variable "n" {}
resource "terraform_data" "a" { input = var.n }
output "n" { value = terraform_data.a.output }
`

// owned is somebody's configuration with this backend block, no provider, and no vms_backend.
func owned(t *testing.T, backend string) *testkit.Fleet {
	t.Helper()
	text := "terraform {\n" + backend + "\n}\n" + numbered
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"main.tf": {Data: []byte(text)}}})
	delete(f.Env, "FLEET_VMS_BACKEND")
	f.Env["FLEET_VMS_VAR_FILE"], f.Env["TF_VAR_n"], f.Env["AWS_EC2_METADATA_DISABLED"] = "none", "1", "true"
	return f
}

func startTofuIn(t *testing.T, f *testkit.Fleet, dir string, args ...string) *testkit.Process {
	t.Helper()
	return f.StartProgram(testkit.Tofu(t, testkit.TofuVersions[0]), append([]string{"-chdir=" + dir}, args...)...)
}

// tofuHere runs tofu in the configuration itself, as its owner does.
func tofuHere(t *testing.T, f *testkit.Fleet, args ...string) *testkit.Outcome {
	t.Helper()
	return startTofuIn(t, f, f.ConfigDir, args...).Wait()
}

// takeTurns has tofu make the state, and then each side change it and find the other's change.
func takeTurns(t *testing.T, f *testkit.Fleet, flags ...string) (change *testkit.Outcome) {
	t.Helper()
	all := append([]string{"--all"}, flags...)
	tofuHere(t, f, "apply", "-auto-approve").OK()
	f.Apply(all...).Unchanged()
	f.Env["TF_VAR_n"] = "2"
	change = f.Apply(all...).OK()
	tofuHere(t, f, "plan", "-detailed-exitcode").OK()
	f.Env["TF_VAR_n"] = "3"
	tofuHere(t, f, "apply", "-auto-approve").OK()
	f.Apply(all...).Unchanged()
	return change
}

func settingsFile(settings map[string]string) (text string) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		text += fmt.Sprintf("%s = %q\n", name, settings[name])
	}
	return text
}

func bucketSettings(b *testkit.Bucket) string {
	return settingsFile(map[string]string{
		"bucket": b.Name, "key": testkit.S3Key, "region": testkit.S3Region, "use_lockfile": "true",
		"use_path_style": "true", "skip_credentials_validation": "true", "skip_requesting_account_id": "true",
		"skip_metadata_api_check": "true",
	}) + fmt.Sprintf("endpoints = { s3 = %q }\n", b.Endpoint)
}

func TestWithNoBackendTheStateIsTofusOwnFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ encryption, workspace, file string }{
		"in clear":    {file: "terraform.tfstate"},
		"encrypted":   {encryption: testkit.Encryption, file: "terraform.tfstate"},
		"a workspace": {workspace: "blue", file: "terraform.tfstate.d/blue/terraform.tfstate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := owned(t, "")
			f.Env["TF_ENCRYPTION"] = c.encryption
			if c.workspace != "" {
				tofuHere(t, f, "workspace", "new", c.workspace).OK()
			}
			if o := takeTurns(t, f); len(o.Warnings) > 0 {
				t.Errorf("warned of %q", o.Warnings)
			}
			file := filepath.Join(f.ConfigDir, c.file)
			if sealed := strings.Contains(files(f.ConfigDir)[file], "encrypted_data"); sealed != (c.encryption != "") {
				t.Errorf("the state is encrypted: %v", sealed)
			}
			git := exec.CommandContext(t.Context(), "sh", "-c", "git init -q && git add -A && git ls-files")
			git.Dir = f.ConfigDir
			added, err := git.Output()
			must(t, err)
			if len(files(file+".fleet-vms")) < 3 || strings.Contains(string(added), "fleet-vms") {
				t.Errorf("there are no records, or git takes them:\n%s", added)
			}
		})
	}
}

func TestWithNoBackendACloneIsRefusedWithTheWayOn(t *testing.T) {
	t.Parallel()
	f := owned(t, "")
	git := exec.CommandContext(t.Context(), "sh", "-c",
		"git init -q -b main && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm start")
	git.Dir = f.ConfigDir
	must(t, git.Run())
	tofuHere(t, f, "apply", "-auto-approve").OK()
	clone := "--repo-url=" + f.ConfigDir
	f.Apply("--all", clone).Refused("would lie inside", "vms_config_dir", "state migrate --from FILE")
	f.CLI("state", "migrate", clone, "--backend=local", "--from=config/terraform.tfstate", "--to=local").OK()
	f.Apply("--all", clone, "--backend=local").Unchanged()
	f.Apply("--all").Refused("The state is retired", f.StateFile)
}

func TestTakingTurnsOverHTTP(t *testing.T) {
	t.Parallel()
	for _, dialect := range []testkit.Dialect{testkit.GitLab, testkit.Forgejo, testkit.Gitea} {
		if dialect == testkit.Gitea && !testkit.Whole() {
			continue
		}
		t.Run(dialect.Name, func(t *testing.T) {
			t.Parallel()
			server := testkit.NewStateServer(t, dialect)
			f := owned(t, `backend "http" {}`)
			f.Apply("--all").Refused("TF_HTTP_ADDRESS is not set", "vms_backend_config")
			f.WriteFile("config/backend.hcl", settingsFile(server.Settings()))
			f.Env["TF_HTTP_PASSWORD"] = testkit.StatePassword
			tofuHere(t, f, "init", "-backend-config=backend.hcl").OK()
			change := takeTurns(t, f, "--backend-config=backend.hcl")
			if len(change.Warnings) != 1 || !strings.Contains(change.Warnings[0], "journal is kept on this machine") {
				t.Errorf("warned of %q", change.Warnings)
			}
			server.Requests()
			f.Env["FLEET_VMS_BACKEND_CONFIG"] = "backend.hcl"
			idle := f.Apply("--all").Unchanged()
			if asked := strings.Join(server.Requests(), " "); asked != "lock read unlock" || len(idle.Warnings) > 0 {
				t.Errorf("with nothing to do it asked %q, and warned of %q", asked, idle.Warnings)
			}
		})
	}
}

func TestTofusLockOverHTTPNeedsAPerson(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	f := owned(t, "backend \"http\" {\n"+settingsFile(server.Settings())+"}")
	f.Env["TF_HTTP_PASSWORD"] = testkit.StatePassword
	tofuHere(t, f, "init").OK()
	locked, killed := make(chan struct{}), make(chan struct{})
	server.SetHook(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		serve(w, r)
		if r.Method == server.LockMethod {
			close(locked)
			<-killed
		}
	})
	tofu := startTofuIn(t, f, f.ConfigDir, "apply", "-auto-approve")
	tofu.Reaches(locked)
	tofu.Kill()
	server.SetHook(nil)
	close(killed)

	id := server.LockID()
	f.Apply("--all", "--lock-timeout=0s").Refused("held by "+testkit.StateUser, "fleet-vms state unlock "+id)
	wantIn(t, f.CLI("doctor").Stdout, id)
	f.CLI("state", "unlock", "other", "--json").Refused("another ID", id)
	if o := f.CLI("state", "unlock", id, "--check"); o.Code != 2 || server.LockID() != id {
		t.Errorf("the lock is %q after %v", server.LockID(), o)
	}
	unlock := values{"_ansible_module_name": "vms_state", "operation": "unlock", "lock_id": id}
	if o := f.Module(unlock).OK(); !o.Changed {
		t.Errorf("want a change from %v", o)
	}
	f.Module(unlock).Unchanged()
	f.Apply("--all").OK()
	f.CLI("state", "unlock", id, "--backend=local", "--json").Refused("ends with its holder")
}

// onHTTP is the starter with a VM to make, and tofu's copy of it on the same server.
func onHTTP(t *testing.T, server *testkit.StateServer) (f *testkit.Fleet, tofu func(...string) *testkit.Outcome) {
	f = newFleet(t, "file", nil)
	f.AddVM("a")
	maps.Copy(f.Env, server.Env())
	f.WriteFile("config/envs/prod/state_override.tf", "terraform {\n  backend \"http\" {}\n}\n")
	delete(f.Env, "FLEET_VMS_BACKEND")
	root := filepath.Join(f.Dir, "copy", "envs", "prod")
	must(t, os.CopyFS(filepath.Join(f.Dir, "copy"), os.DirFS(f.ConfigDir)))
	startTofuIn(t, f, root, "init", "-var-file="+f.VarFile).Wait().OK()
	return f, func(args ...string) *testkit.Outcome {
		return startTofuIn(t, f, root, append(args, "-no-color", "-var-file="+f.VarFile)...).Wait()
	}
}

func TestAKilledRunsLockOverHTTPIsFreedByItsOwnNodeAlone(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.Forgejo)
	f, tofu := onHTTP(t, server)
	created, killed := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(created)
		<-killed
	})
	f.Sim.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
		if r.IsWrite() && strings.HasSuffix(r.Path, "/qemu") {
			hold()
		}
	}})
	run := f.StartApply("a")
	run.Reaches(created)
	id := server.LockID()
	wantIn(t, tofu("plan").Stderr, "already locked", id)
	f.Apply("a", "--lock-timeout=0s").Refused("The state is locked")
	f.CLI("state", "unlock", id, "--json").Refused("still running")
	run.Kill()
	close(killed)

	f.Apply("a", "--lock-timeout=0s", "--local-state-dir=elsewhere").Refused("state unlock " + id)
	f.Apply("a", "--lock-timeout=0s").OK()
	f.Guest("a")
	tofu("plan", "-detailed-exitcode").OK()
}

func TestARunOutlastsItsHTTPServersRestart(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	f, tofu := onHTTP(t, server)
	reached, release := f.HoldRequests(pvesim.Request.IsWrite)
	run := f.StartApply("a")
	run.Reaches(reached)
	server.SetHook(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.WriteHeader(http.StatusBadGateway)
	})
	release()
	run.WaitFor("to save the state")
	f.CLI("state", "unlock", server.LockID(), "--json").Refused("still running")
	server.Requests()
	server.SetHook(nil)
	if o := run.Wait().OK(); len(o.Warnings) != 1 || server.LockID() != "" {
		t.Errorf("the lock is %q after %v", server.LockID(), o)
	}
	// The run may take the lock once more for its log, which writes no state.
	asked := server.Requests()
	if unlock := slices.Index(asked, "unlock"); unlock < 0 || slices.Contains(asked[unlock:], "write") {
		t.Errorf("the lock was let go before the last save: %q", asked)
	}
	tofu("plan", "-detailed-exitcode").OK()
}

func TestBackendConfigKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	server.SetHook(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Header.Get("X-Token") != "hush-header" {
			http.Error(w, fmt.Sprint(r.Header), http.StatusForbidden)
			return
		}
		serve(w, r)
	})
	f := owned(t, `backend "http" { username = "somebody else" }`)
	settings := values{"password": testkit.StatePassword, "headers": values{"X-Token": "hush-header"}, "retry_max": 0}
	with := func(more ...any) *testkit.Outcome {
		config := append([]any{server.Settings(), settings}, more...)
		o := f.Module(values{"all": true, "backend_config": config})
		if said := o.Stdout + o.Stderr; strings.Contains(said, "hush") || strings.Contains(said, testkit.StatePassword) {
			t.Errorf("a secret is in %v", o)
		}
		return o
	}
	with().OK()
	with(`headers={ X-Token = "hush-header" }`).Unchanged()
	with(`headers={ X-Token = "hush-wrong" }`).Refused("403 Forbidden")
	with("password=hush-wrong").Refused("401 Unauthorized")
	with("pasword=hush").Refused(`takes no argument "pasword"`)
	with(`{"password": hush}`).Refused("JSON")
	with("password: hush").Refused("no file that can be read")
	with("password: hush==").Refused("not just a setting's name")
	with("missing.hcl").Refused(filepath.Join(f.ConfigDir, "missing.hcl"))
	with(f.WriteFile("bad.hcl", "\npassword = hush\n")).Refused("bad.hcl line 2")
	for text := range maps.Values(files(filepath.Dir(f.StateFile))) {
		if strings.Contains(text, "hush") || strings.Contains(text, testkit.StatePassword) {
			t.Errorf("a secret is stored in %s", text)
		}
	}
	owned(t, "").Apply("--all", "--backend-config=address=x").Refused("declares no backend", "vms_backend")
	owned(t, "cloud {}").Apply("--all").Refused(`"cloud" is not supported`, "main.tf line 2")
	owned(t, `backend "remote" {}`).Apply("--all").Refused(`"remote" is not supported`)
}

// Each would be a valid setting that leads to an empty state.
func TestBackendConfigIsNotMisreadAsAnotherPlace(t *testing.T) {
	t.Parallel()
	f := owned(t, `backend "local" {}`)
	delete(f.Env, "TF_ENCRYPTION")
	with := func(entry any) *testkit.Outcome { return f.Module(values{"all": true, "backend_config": entry}) }
	with("path=it's a=b").Refused("goes on with another setting")
	with(values{"path": "it's a=b"}).OK()
	with("path=./it's a").OK()
	with(`path = "prod"`).Refused("not just a setting's name")
	with("-backend-config=path=prod").Refused("not just a setting's name")
	with(`path="prod"`).Refused("in quotes")
	with("path=prod\nworkspace_dir=w").Refused("goes on with another setting")
	with("path=prod,workspace_dir=w").Refused("goes on with another setting")
	with("path=prod\r").Refused("a line end")
	with(values{"path": "prod\n"}).Refused("a line end")
}

func TestADeclaredBackendThatCannotBeLookedAtIsWarnedOf(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"cloud {}", `backend "http" {}`} {
		f := owned(t, backend)
		delete(f.Env, "TF_ENCRYPTION")
		if o := f.Apply("--all", "--backend=local").OK(); len(o.Warnings) != 1 {
			t.Errorf("want one warning from %v", o)
		} else {
			wantIn(t, o.Warnings[0], "Another state may exist")
		}
		if o := f.Apply("--all", "--backend=local").Unchanged(); len(o.Warnings) > 0 {
			t.Errorf("with a state of its own, it warns of %q", o.Warnings)
		}
	}
}

func TestNoSecondStateIsStartedBesideAnyOther(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.Gitea)
	f := owned(t, "")
	f.Apply("--all", "--backend=local").OK()
	f.Apply("--all").Refused("Another state exists", "state migrate --to local --from "+f.StateFile)

	if o := f.CLI("doctor"); o.Code != 1 || !strings.Contains(o.Stdout, "Another state exists") {
		t.Errorf("want the other state named by %v", o)
	}

	stranger := owned(t, "")
	stranger.Env["FLEET_VMS_LOCAL_STATE_DIR"] = f.Env["FLEET_VMS_LOCAL_STATE_DIR"]
	stranger.WriteFile("config/main.tf", `resource "terraform_data" "other" {}`)
	stranger.Apply("--all").OK()

	f.CLI("state", "migrate", "--to=local", "--from="+f.StateFile).OK()
	f.Apply("--all").Unchanged()

	// The owner adds a backend block, and has not run tofu init yet.
	f.WriteFile("config/backend.tf", "terraform {\nbackend \"http\" {\n"+settingsFile(server.Settings())+"}\n}")
	f.Env["TF_HTTP_PASSWORD"] = testkit.StatePassword
	f.Apply("--all").Refused("terraform.tfstate holds 1 resource", "state migrate --to http --from "+f.ConfigDir)
	f.CLI("state", "migrate", "--to=http", "--json").Refused("Two states could be meant", "--from")
	f.CLI("state", "migrate", "--to=http", "--from=config/terraform.tfstate").OK()
	f.Apply("--all").Unchanged()
	f.Apply("--all", "--backend=local", "--env=new").Refused("holds 1 resource", "migrate --to local --from http")
}

func TestAFileThatWasLeftBehindIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	f := owned(t, "")
	f.Apply("--all").OK()
	f.CLI("state", "restore", "--backend=local", "--file=config/terraform.tfstate").OK()
	f.Env["TF_VAR_n"] = "2"
	f.Apply("--all", "--backend=local").OK()
	f.Apply("--all").Refused("is a later version of it", "state migrate --to local --from "+f.StateFile)
	f.CLI("state", "migrate", "--to=local", "--from="+f.StateFile).OK()
	f.Apply("--all").Unchanged()
}

func TestMigratingBetweenEachPairOfBackends(t *testing.T) {
	database, bucket := testkit.Postgres(t), testkit.MinIO(t)
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	f := owned(t, "")
	f.Env["PG_CONN_STR"], f.Env["TF_HTTP_PASSWORD"] = database, testkit.StatePassword
	maps.Copy(f.Env, bucket.Env())
	if !testkit.Whole() {
		delete(f.Env, "TF_ENCRYPTION") // Its fifty runs would each derive a key.
	}
	settings := map[string]string{
		"local": fmt.Sprintf("path = %q\n", f.StateFile), "pg": "schema_name = \"own\"\n",
		"s3": bucketSettings(bucket), "http": settingsFile(server.Settings()),
	}
	config := map[string]string{}
	for kind, text := range settings {
		config[kind] = "--backend-config=" + f.WriteFile(kind+".hcl", text)
		f.WriteFile(kind+"/main.tf", fmt.Sprintf("terraform {\nbackend %q {\n%s}\n}\n%s", kind, text, numbered))
	}
	f.Apply("--all", "--backend=local").OK()

	tour := strings.Fields("local pg local s3 local http pg s3 pg http s3 http local")
	for i, to := range tour[1:] {
		from := tour[i]
		// Runs are pointed at the destination now before the move, and now after it.
		migrate := []string{"state", "migrate", "--json", "--to=" + to, config[from], config[to], "--backend=" + from}
		if i%2 == 1 {
			migrate = append(migrate, "--backend="+to, "--from="+from)
		}
		if o := f.CLI(migrate...).OK(); !o.Changed {
			t.Fatalf("want a change from %v", o)
		}
		f.CLI(migrate...).Unchanged()
		f.Apply("--all", "--backend="+from, config[from]).Refused("The state is retired")
		if slices.Index(tour[1:], to) == i || testkit.Whole() {
			startTofuIn(t, f, to, "init").Wait().OK()
			startTofuIn(t, f, to, "plan", "-detailed-exitcode").Wait().OK()
		}
		f.Env["TF_VAR_n"] = fmt.Sprint(i + 2)
		if o := f.Apply("--all", "--backend="+to, config[to]).OK(); len(o.Changes) != 1 || o.Changes[0].Action != "update" {
			t.Fatalf("want an update from %v", o)
		}
	}
	var history struct{ Versions []any }
	must(t, json.Unmarshal([]byte(f.CLI("state", "history", "--backend=local", "--json").Stdout), &history))
	if len(history.Versions) != len(tour) {
		t.Errorf("the history has %d versions, want %d", len(history.Versions), len(tour))
	}
}

func TestMigratingBetweenTwoBuckets(t *testing.T) {
	first, second := testkit.MinIO(t), testkit.MinIO(t)
	t.Parallel()
	f := owned(t, `backend "s3" {}`)
	delete(f.Env, "TF_ENCRYPTION")
	maps.Copy(f.Env, first.Env())
	f.WriteFile("config/old.hcl", bucketSettings(first))
	f.WriteFile("config/new.hcl", bucketSettings(second))
	f.Apply("--all", "--backend=local").OK()
	f.CLI("state", "migrate", "--to=s3", "--backend-config=old.hcl").OK()
	f.Env["TF_VAR_n"] = "2"
	f.Apply("--all", "--backend-config=old.hcl").OK()

	// The file, which is out of date by now, is not taken for the source.
	migrate := []string{"state", "migrate", "--json", "--to=s3", "--backend-config=new.hcl"}
	f.CLI(migrate...).Refused("is retired", "--from-backend-config")
	f.CLI(append(migrate, "--from-backend-config=new.hcl")...).Refused("Both ends are")
	f.CLI(append(migrate, "--from-backend-config=old.hcl")...).OK()
	f.Module(values{
		"_ansible_module_name": "vms_state", "operation": "migrate", "to": "s3",
		"backend_config": "new.hcl", "from_backend_config": "old.hcl",
	}).Unchanged()
	f.Apply("--all", "--backend-config=old.hcl").Refused("The state is retired", second.Name)
	f.Apply("--all", "--backend-config=new.hcl").Unchanged()
	wantIn(t, f.CLI("state", "history", "--backend-config=new.hcl").Stdout, "2 versions")
	tofuHere(t, f, "init", "-backend-config=new.hcl").OK()
	tofuHere(t, f, "plan", "-detailed-exitcode").OK()
}

func TestAMigrationTakesAnUnfinishedCreateAlong(t *testing.T) {
	bucket := testkit.MinIO(t)
	t.Parallel()
	f, _ := onHTTP(t, testkit.NewStateServer(t, testkit.GitLab))
	f.Apply("a").OK()
	f.AddVM("b")
	reached, release := f.HoldRequests(pvesim.Request.IsWrite)
	run := f.StartApply("b")
	run.Reaches(reached)
	run.Kill()
	release()
	wantIn(t, f.CLI("state", "export", "copy.tfstate").OK().Stderr, "Some work is not in the copy")

	maps.Copy(f.Env, bucket.Env())
	f.Env["FLEET_VMS_BACKEND_CONFIG"] = f.WriteFile("s3.hcl", bucketSettings(bucket))
	wantIn(t, f.CLI("state", "migrate", "--to=s3").OK().Stderr, "Only this machine knows")
	f.Env["FLEET_VMS_BACKEND"], f.Env["FLEET_VMS_LOCAL_STATE_DIR"] = "s3", filepath.Join(f.Dir, "elsewhere")
	wantIn(t, f.CLI("doctor").Stdout, "has no outcome yet")
	f.Apply("a", "b").OK()
	f.Guest("b")
}

func TestTofuOpensAnExport(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.Forgejo)
	f := owned(t, "")
	maps.Copy(f.Env, server.Env())
	f.Env["FLEET_VMS_BACKEND"] = "http"
	file := filepath.Join(f.ConfigDir, "terraform.tfstate")
	f.CLI("state", "export", file, "--json").Refused("There is no state")
	f.Apply("--all").OK()
	if o := f.CLI("state", "export", file, "--check"); o.Code != 2 || files(f.ConfigDir)[file] != "" {
		t.Errorf("want no file from %v", o)
	}
	export := values{"_ansible_module_name": "vms_state", "operation": "export", "file": file}
	if o := f.Module(export).OK(); !o.Changed {
		t.Errorf("want a change from %v", o)
	}
	f.Module(export).Unchanged()
	info, err := os.Stat(file)
	must(t, err)
	first := files(f.ConfigDir)[file]
	if info.Mode().Perm() != 0o600 || !strings.Contains(first, "encrypted_data") {
		t.Errorf("the copy has mode %v: %s", info.Mode(), first)
	}
	tofuHere(t, f, "plan", "-detailed-exitcode").OK()

	f.Env["TF_VAR_n"] = "2"
	f.Apply("--all").OK()
	f.Module(export).Refused("The file exists")
	if files(f.ConfigDir)[file] != first {
		t.Error("the first copy was replaced")
	}
	f.WriteFile(file, f.CLI("state", "export").OK().Stdout)
	tofuHere(t, f, "plan", "-detailed-exitcode").OK()

	plain := owned(t, "")
	delete(plain.Env, "TF_ENCRYPTION")
	plain.Apply("--all").OK()
	if o := plain.CLI("state", "export"); o.Code != 1 || o.Stdout != "" {
		t.Errorf("want a refusal from %v", o)
	}
	plain.CLI("state", "export", "config/terraform.tfstate", "--json").Refused("The file exists")
	wantIn(t, plain.CLI("state", "export", "copy").OK().Stderr, "not encrypted")
}

func TestRemoteStatesOnS3AndHTTP(t *testing.T) {
	bucket := testkit.MinIO(t)
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	f := owned(t, "")
	delete(f.Env, "TF_ENCRYPTION")
	f.Env["TF_HTTP_PASSWORD"] = testkit.StatePassword
	maps.Copy(f.Env, bucket.Env())
	reader := `resource "terraform_data" "both" {
  input = "${data.terraform_remote_state.s3.outputs.n} ${data.terraform_remote_state.http.outputs.n}"
}
output "both" { value = terraform_data.both.output }
`
	for kind, text := range map[string]string{"s3": bucketSettings(bucket), "http": settingsFile(server.Settings())} {
		f.Env["TF_VAR_n"] = "from-" + kind
		f.Apply("--all", "--backend="+kind, "--backend-config="+f.WriteFile(kind+".hcl", text)).OK()
		reader += fmt.Sprintf("data \"terraform_remote_state\" %[1]q {\nbackend = %[1]q\nconfig = {\n%s}\n}\n", kind, text)
	}
	server.SetLock("theirs")
	f.WriteFile("config/main.tf", reader)
	if o := f.Apply("--all").OK(); o.Outputs["both"] != "from-s3 from-http" {
		t.Errorf("want both outputs from %v", o)
	}
	tofuHere(t, f, "plan", "-detailed-exitcode").OK()
}
