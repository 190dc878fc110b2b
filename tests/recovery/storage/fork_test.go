package storage_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/tests/kit/testkit"
)

// declaring returns a fleet with vms_backend set to local, whose configuration has this backend block and one resource.
func declaring(t *testing.T, backend string) *testkit.Fleet {
	t.Helper()
	text := "terraform {\n" + backend + "\n}\nresource \"terraform_data\" \"a\" {}\n"
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(text)}}})
	f.WriteVarFile("\n")
	return f
}

// tofuInPlace runs tofu in the root module itself, on the backend that is declared there.
func tofuInPlace(t *testing.T, f *testkit.Fleet, args ...string) {
	t.Helper()
	args = append([]string{"-chdir=" + filepath.Join(f.ConfigDir, "envs", "prod")}, args...)
	f.StartProgram(testkit.Tofu(t, testkit.TofuVersions[0]), args...).Wait().OK()
}

func TestAnOverrideStartsNoSecondStateBesideTofus(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ backend, initFlag, workspace, file string }{
		"no backend":      {file: "terraform.tfstate"},
		"a declared path": {backend: `backend "local" { path = "own.tfstate" }`, file: "own.tfstate"},
		"a path for init": {backend: `backend "local" {}`, initFlag: "-backend-config=path=own", file: "own"},
		"a workspace":     {workspace: "blue", file: "terraform.tfstate.d/blue/terraform.tfstate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := declaring(t, c.backend)
			f.Env["TF_WORKSPACE"] = c.workspace
			tofuInPlace(t, f, strings.Fields("init "+c.initFlag)...)
			tofuInPlace(t, f, "apply", "-auto-approve")
			file := filepath.Join(f.ConfigDir, "envs", "prod", c.file)
			writesNothing(t, f, func() {
				f.Apply("--all", "--check").Refused("Another state exists")
				f.Apply("--all").Refused(file+" holds 1 resource", "state restore --file "+file)
			})
			f.CLI("state", "restore", "--file", file).OK()
			f.Apply("--all").Unchanged()
		})
	}
}

func TestAnotherStateCountsIfItHoldsResourcesOrCannotBeRead(t *testing.T) {
	t.Parallel()
	f := declaring(t, "")
	plan := func() *testkit.Outcome { return f.Apply("--all", "--check") }
	delete(f.Env, "TF_ENCRYPTION")
	tofuInPlace(t, f, "apply", "-auto-approve")
	f.Env["TF_ENCRYPTION"] = testkit.Encryption
	plan().Refused("holds 1 resource")

	delete(f.Env, "TF_ENCRYPTION")
	tofuInPlace(t, f, "destroy", "-auto-approve")
	f.Env["TF_ENCRYPTION"] = testkit.Encryption
	equal(t, len(plan().OK().Warnings), 0)

	file := f.WriteFile("config/envs/prod/terraform.tfstate", "{")
	plan().Refused(file + " may hold resources, and can't be read")
	must(t, os.Remove(file))
	f.Apply("--all").OK()
	f.WriteFile(file, "{")
	f.Apply("--all").Unchanged()
}

func TestAnOverrideStartsNoSecondStateBetweenFileAndDatabase(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ backend, from, to string }{
		"from a declared database": {`backend "pg" { schema_name = "own" }`, "pg", "local"},
		"from a forced database":   {"", "pg", "local"},
		"from our folder":          {`backend "pg" {}`, "local", "pg"},
	} {
		t.Run(name, func(t *testing.T) {
			url := testkit.Postgres(t)
			t.Parallel()
			f := declaring(t, c.backend)
			f.Env["PG_CONN_STR"], f.Env["FLEET_VMS_BACKEND"] = url, c.from
			equal(t, len(f.Apply("--all").OK().Warnings), 0)
			f.Env["FLEET_VMS_BACKEND"] = c.to
			writesNothing(t, f, func() { f.Apply("--all").Refused("holds 1 resource", "state migrate --to "+c.to) })
			f.CLI("state", "migrate", "--to", c.to).OK()
			f.Apply("--all").Unchanged()
		})
	}
}

func TestACreateThatWasCutShortCountsAsAResource(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a")
	reached, release := holdCreate(t, f)
	killed := f.StartApply("a")
	killed.Reaches(reached)
	killed.Kill()
	release()
	f.Env["PG_CONN_STR"] = testkit.Postgres(t)
	f.Sim.Reset()
	f.Apply("a", "--backend=pg").Refused("holds a change that was cut short", "Use that backend")
	f.NoWrites()
}

func TestADeclaredBackendAloneRefusesNothing(t *testing.T) {
	t.Parallel()
	// A partial s3 block tells of a state that tofu init is pointed at.
	for backend, warnings := range map[string]int{`backend "s3" {}`: 1, `backend "local" {}`: 0, `backend "pg" {}`: 0} {
		equal(t, len(declaring(t, backend).Apply("--all").OK().Warnings), warnings)
	}
	server := testkit.OwnPostgres(t)
	server.Stop()
	f := declaring(t, `backend "pg" {}`)
	f.Env["PG_CONN_STR"] = server.URL()
	says(t, strings.Join(f.Apply("--all").OK().Warnings, "\n"), "Another state may exist")
	equal(t, len(f.Apply("--all").Unchanged().Warnings), 0)

	server.Start(t)
	delete(f.Env, "FLEET_VMS_BACKEND")
	f.Apply("--all").OK()
}
