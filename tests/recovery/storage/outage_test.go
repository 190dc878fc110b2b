package storage_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func localRecords(t *testing.T, f *testkit.Fleet, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(f.Home, ".local/state/fleet-opentofu/recovery/*", pattern))
	must(t, err)
	return files
}

// killDatabaseInACreate returns an apply for a whose database has died while the VM was being made.
func killDatabaseInACreate(t *testing.T, args ...string) (*testkit.Fleet, *testkit.PostgresServer, *testkit.Process) {
	t.Helper()
	server := testkit.OwnPostgres(t)
	f := newFleet(t, server.URL(), "a", "b")
	reached, release := holdCreate(t, f)
	p := f.StartApply(append([]string{"a"}, args...)...)
	p.Reaches(reached)
	server.Kill()
	release()
	return f, server, p
}

func TestPostgresDownAtASaveComesBack(t *testing.T) {
	t.Parallel()
	f, server, p := killDatabaseInACreate(t, "b", "--parallelism=1")
	p.WaitFor("to save the state; nothing new starts meanwhile")
	equal(t, len(f.Sim.Guests()), 1)
	server.Start(t)
	p.Wait().OK()
	equal(t, len(localRecords(t, f, "*")), 0)
	sound(t, f)
}

func TestPostgresDownAtASaveStaysDown(t *testing.T) {
	t.Parallel()
	f, server, p := killDatabaseInACreate(t, "--lock-timeout=1s")
	o := p.Wait()
	copies := localRecords(t, f, "rescue-*.tfstate")
	equal(t, len(copies), 1)
	o.Refused("The state could not be saved", copies[0], "recovers them by itself")
	for _, file := range localRecords(t, f, "*") {
		if data, _ := os.ReadFile(file); !strings.Contains(string(data), "encrypted_data") || strings.Contains(string(data), "192.0.2.") {
			t.Errorf("%s is not sealed", file)
		}
	}
	if strings.Contains(o.Stdout+o.Stderr, testkit.PostgresPassword) {
		t.Error("the database's password was shown")
	}

	server.Start(t)
	f.Sim.Reset()
	says(t, f.Apply("a").Unchanged().Stderr, `Recovered module.vm["a"]`)
	f.NoWrites()
	equal(t, len(localRecords(t, f, "*")), 0)
	f.Apply("b").OK()
	sound(t, f)
}

func TestASignalEndsTheWaitForPostgresAndAnotherNodeFinishes(t *testing.T) {
	t.Parallel()
	f, server, p := killDatabaseInACreate(t)
	p.WaitFor("a: applied")
	p.Signal(syscall.SIGTERM)
	p.Wait().Refused("The state could not be saved")

	server.Start(t)
	first := f.Home
	f.NewHome()
	f.Apply("a", "b").OK()

	// The first node's results are now old news. It finds that out, and clears them away.
	f.Home, f.Env["HOME"] = first, first
	if o := f.Apply("a", "b").Unchanged(); len(o.Warnings) > 0 || len(localRecords(t, f, "*")) > 0 {
		t.Errorf("got %v, and %v", o.Warnings, localRecords(t, f, "*"))
	}
	sound(t, f)
}

func TestTheLocksConnectionIsCutAndASecondRunGetsIn(t *testing.T) {
	t.Parallel()
	url := testkit.Postgres(t)
	f := newFleet(t, url, "a", "b", "c")
	reached, release := holdCreate(t, f)
	first := f.StartApply("a", "b", "--parallelism=1")
	first.Reaches(reached)
	made := f.Sim.Guests()[0].Name()
	first.Signal(syscall.SIGSTOP) // Or it would take the lock again before the second run.
	testkit.PostgresQuery(t, url, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'fleet-vms %'`)
	f.NewHome()
	f.Apply("c").OK()
	first.Signal(syscall.SIGCONT)
	release()

	if o := first.Wait(); o.Code == 0 || !strings.Contains(o.Stdout, "Another run came in between") {
		t.Errorf("want a failure that names the cause from %v", o)
	}
	equal(t, len(f.Sim.Guests()), 2)
	equal(t, listed(t, f), made+" c")
	f.Apply("--all").OK()
	sound(t, f)
}

func TestARoleThatMayNotCreateTables(t *testing.T) {
	t.Parallel()
	url := testkit.Postgres(t)
	f := newFleet(t, url, "a", "b")
	f.Tofu(testkit.TofuVersions[0]).Run("validate").OK() // Its init makes the table.
	for _, statement := range []string{
		"CREATE ROLE runner LOGIN PASSWORD '" + testkit.PostgresPassword + "'",
		"GRANT USAGE ON SCHEMA terraform_remote_state TO runner",
		"GRANT SELECT, INSERT, UPDATE ON terraform_remote_state.states TO runner",
		"GRANT USAGE ON SEQUENCE public.global_states_id_seq TO runner",
	} {
		testkit.PostgresQuery(t, url, statement)
	}
	f.Env["PG_CONN_STR"] = strings.Replace(url, "//postgres:", "//runner:", 1)
	reached, release := holdCreate(t, f)
	killed := f.StartApply("a")
	killed.Reaches(reached)
	killed.Kill()
	release()

	o := f.Apply("a", "b").OK()
	equal(t, strings.Count(strings.Join(o.Warnings, "\n"), "The journal is kept on this machine"), 1)
	equal(t, len(f.Apply("a", "b").Unchanged().Warnings), 0)
	equal(t, len(stateResult(t, f, 0, "state", "history").Versions), 1)

	for statement := range strings.SplitSeq(strings.TrimSpace(blocks(t, "state.md", "PostgreSQL", "sql")), ";\n") {
		testkit.PostgresQuery(t, url, statement)
	}
	f.AddVM("c")
	equal(t, len(f.Apply("c").OK().Warnings), 0)
	equal(t, len(stateResult(t, f, 0, "state", "history").Versions), 2)
	f.Env["PG_CONN_STR"] = url
	sound(t, f)
}

func TestAVMThatAnotherNodeSettledAndRenamedIsHeldOnce(t *testing.T) {
	t.Parallel()
	f, server, p := killDatabaseInACreate(t, "--lock-timeout=1s")
	p.Wait().Refused("The state could not be saved")
	server.Start(t)
	first := f.Home
	f.NewHome()
	f.Apply("a").OK()
	f.VMs["c"] = f.VMs["a"]
	delete(f.VMs, "a")
	f.CLI("state", "mv", "a", "c").OK()
	f.Apply("c").OK()

	f.Home, f.Env["HOME"] = first, first
	says(t, strings.Join(f.Apply("b").OK().Warnings, "\n"), `that very object at module.vm["c"]`)
	equal(t, listed(t, f), "b c")
	equal(t, len(localRecords(t, f, "*")), 0)
	f.Sim.Reset()
	f.Apply("a", "--state=absent", "--allow=a:destroy").Unchanged()
	f.NoWrites()
	sound(t, f)
}

func TestAVMThatAnotherNodeSettledAndDestroyedIsNotPutBack(t *testing.T) {
	t.Parallel()
	f, server, p := killDatabaseInACreate(t, "--lock-timeout=1s")
	p.Wait().Refused("The state could not be saved")
	server.Start(t)
	first := f.Home
	f.NewHome()
	f.Apply("a").OK()
	delete(f.VMs, "a")
	f.Apply("a", "--state=absent", "--allow=a:destroy").OK()

	f.Home, f.Env["HOME"] = first, first
	says(t, strings.Join(f.Apply("b").OK().Warnings, "\n"), "A result was not stored")
	equal(t, listed(t, f), "b")
	equal(t, len(localRecords(t, f, "*")), 0)
	sound(t, f)
}
