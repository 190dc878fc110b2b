package ledger_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/tests/kit/testkit"
)

const states = "terraform_remote_state.states"

func waitsAnHour(o *ledger.Options) { o.LockTimeout = time.Hour }

func execute(t *testing.T, url, statements string) {
	t.Helper()
	for statement := range strings.SplitSeq(statements, "; ") {
		testkit.PostgresQuery(t, url, statement)
	}
}

// failsSoonAndLosesNothing breaks the store under a run, and mends it once that has ended.
func failsSoonAndLosesNothing(t *testing.T, n *node, want string, breakIt, mendIt func()) {
	n.apply(put("a", "1"))
	r := n.start(waitsAnHour)
	must(t, r.Ready(t.Context()))
	breakIt()
	stop := time.AfterFunc(time.Minute, r.interrupt)
	must(t, r.Record(t.Context(), put("b", "2")))
	wantFault(t, r.Close(t.Context()), want)
	if !stop.Stop() {
		t.Error("the run waited for a minute")
	}
	mendIt()
	n.apply()
	wantObjects(t, n.stored(), "a=1 b=2")
}

func TestASaveThatTheDatabaseRefusesForGoodFailsSoon(t *testing.T) {
	t.Parallel()
	const cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'ROLE_NAME'"
	for name, c := range map[string]struct{ breakIt, mendIt, want string }{
		"read_only": {
			"ALTER ROLE ROLE_NAME SET default_transaction_read_only = on; " + cut,
			"ALTER ROLE ROLE_NAME RESET ALL", "read-only",
		},
		"revoked": {
			"REVOKE UPDATE ON " + states + " FROM ROLE_NAME", "GRANT UPDATE ON " + states + " TO ROLE_NAME",
			"permission denied",
		},
		"table_gone": {
			"ALTER TABLE " + states + " RENAME TO gone", "ALTER TABLE terraform_remote_state.gone RENAME TO states",
			"does not exist",
		},
		"no_login": {"ALTER ROLE ROLE_NAME NOLOGIN; " + cut, "ALTER ROLE ROLE_NAME LOGIN", "not permitted to log in"},
		"row_security": {
			"CREATE POLICY reading ON " + states + " FOR SELECT USING (true); " +
				"ALTER TABLE " + states + " ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
			"ALTER TABLE " + states + " DISABLE ROW LEVEL SECURITY", "ignores our writes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := testkit.Postgres(t)
			t.Parallel()
			do := func(statements string) { execute(t, url, strings.ReplaceAll(statements, "ROLE_NAME", name)) }
			do("CREATE ROLE ROLE_NAME LOGIN PASSWORD '" + testkit.PostgresPassword + "'")
			do("ALTER DATABASE " + testkit.PostgresQuery(t, url, "SELECT current_database()")[0] + " OWNER TO ROLE_NAME")
			n := newNode(t, database(t, strings.Replace(url, "//postgres:", "//"+name+":", 1)))
			failsSoonAndLosesNothing(t, n, c.want, func() { do(c.breakIt) }, func() { do(c.mendIt) })
		})
	}
}

// No mode of a file stops root, so the obstacle is a file in the place of the records' folder.
func TestASaveThatTheFileSystemRefusesForGoodFailsSoon(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	folder := n.place.String() + ".fleet-vms"
	failsSoonAndLosesNothing(t, n, "not a directory",
		func() { must(t, os.Rename(folder, folder+".away"), os.WriteFile(folder, nil, 0o600)) },
		func() { must(t, os.Remove(folder), os.Rename(folder+".away", folder)) })
}

// outlastsPermanentFaults is longer than a permanent fault is waited for.
const outlastsPermanentFaults = 7 * time.Second

// waitsOut has a run save through a fault that lasts for a while.
func waitsOut(t *testing.T, url string, lasts time.Duration, breakIt, mendIt func()) {
	n := newNode(t, database(t, url))
	n.apply(put("a", "1"))
	r := n.start(waitsAnHour)
	breakIt()
	must(t, r.Record(t.Context(), put("b", "2")))
	closed := make(chan error, 1)
	go func() { closed <- r.Close(t.Context()) }()
	eventually(t, "a save fails", func() bool { return r.Err() != nil })
	time.Sleep(lasts)
	mendIt()
	must(t, <-closed)
	wantObjects(t, n.stored(), "a=1 b=2")
}

func TestARefusalThatPassesIsWaitedOut(t *testing.T) {
	t.Parallel()
	for code, lasts := range map[string]time.Duration{"disk_full": outlastsPermanentFaults, "read_only_sql_transaction": 0} {
		t.Run(code, func(t *testing.T) {
			url := testkit.Postgres(t)
			t.Parallel()
			execute(t, url, "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE "+code+";END'")
			waitsOut(t, url, lasts,
				func() { execute(t, url, "CREATE TRIGGER refuse BEFORE UPDATE ON "+states+" EXECUTE FUNCTION refuse()") },
				func() { execute(t, url, "DROP TRIGGER refuse ON "+states) })
		})
	}
}

func TestARunThatChangedNothingDoesNotWaitForAFullDisk(t *testing.T) {
	t.Parallel()
	url := testkit.Postgres(t)
	n := newNode(t, database(t, url))
	n.apply(put("a", "1"))
	execute(t, url, "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full;END'; "+
		"CREATE TRIGGER refuse BEFORE UPDATE ON "+states+" EXECUTE FUNCTION refuse()")
	r := n.start(waitsAnHour)
	stop := time.AfterFunc(time.Minute, r.interrupt)
	r.Stage(put("a", "2"))
	wantFault(t, r.Close(t.Context()), "disk_full")
	if !stop.Stop() {
		t.Error("the run waited for a minute")
	}
}

func TestAStandbyInThePrimarysPlaceIsWaitedOut(t *testing.T) {
	t.Parallel()
	server := testkit.OwnPostgres(t)
	data := testkit.PostgresQuery(t, server.URL(), "SHOW data_directory")[0]
	waitsOut(t, server.URL(), outlastsPermanentFaults,
		func() {
			server.Stop()
			must(t, os.WriteFile(filepath.Join(data, "standby.signal"), nil, 0o644))
			server.Start(t)
		},
		func() { execute(t, server.URL(), "SELECT pg_promote()") })
}
