package testkit

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const pgbouncerSettings = `[databases]
* = host=127.0.0.1 port=%s

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
ignore_startup_parameters = extra_float_digits
%s
`

// PgBouncer puts a pool before a database that Postgres returned, and returns the URL that leads through it.
// Each setting is a line of pgbouncer.ini.
func PgBouncer(t testing.TB, database string, settings ...string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		t.Fatal("no pgbouncer was found: run make tools")
	}
	u, err := url.Parse(database)
	check(t, err)
	dir, err := postgresFolder()
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	check(t, os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", "postgres", PostgresPassword), 0o644))
	// Another process may take the port between our look and the pool's bind.
	for tries := 1; ; tries++ {
		port, err := freePort()
		check(t, err)
		text := fmt.Appendf(nil, pgbouncerSettings, u.Port(), port, strings.Join(settings, "\n"))
		check(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), text, 0o644))
		stop, err := startServer(dir, "log", "process up", program, "pgbouncer.ini")
		if err == nil {
			t.Cleanup(func() { stop("KILL") })
			u.Host = fmt.Sprint("127.0.0.1:", port)
			return u.String()
		}
		if tries == 3 {
			t.Fatal(err)
		}
	}
}
