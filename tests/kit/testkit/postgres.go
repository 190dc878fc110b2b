package testkit

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// PostgresPassword is in every connection string given out here, so that a test can look for it in output.
const PostgresPassword = "a-database-password-for-tests"

// PostgresServer is a private PostgreSQL on loopback, which a test may stop and start.
type PostgresServer struct {
	bin, dir string
	port     int
	stop     func(signal string) // nil while it is not running
	count    int                 // of the databases made
	users    int                 // of the shared server
}

// shared serves all the tests of a process that want a database at the same time.
var shared struct {
	sync.Mutex
	server *PostgresServer
}

// Postgres returns the URL of a new, empty database, as a superuser. Its server
// ends with the last test that uses it, or with the test process.
func Postgres(t testing.TB) string {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		shared.server = startPostgres(t)
	}
	s := shared.server
	s.users++
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if s.users--; s.users == 0 {
			s.remove()
			shared.server = nil
		}
	})
	s.count++
	name := "test" + strconv.Itoa(s.count)
	PostgresQuery(t, s.URL(), "CREATE DATABASE "+name)
	return s.url(name)
}

// OwnPostgres returns a running server for this test alone.
func OwnPostgres(t testing.TB) *PostgresServer {
	t.Helper()
	s := startPostgres(t)
	t.Cleanup(s.remove)
	return s
}

// URL returns the connection string of the server's first database. It stays the same across restarts.
func (s *PostgresServer) URL() string { return s.url("postgres") }

func (s *PostgresServer) url(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/%s?sslmode=disable", PostgresPassword, s.port, database)
}

// Stop shuts the server down cleanly, ending its connections.
func (s *PostgresServer) Stop() { s.end("INT") }

// Kill ends the server at once with no shutdown, so that its next start is a crash recovery.
func (s *PostgresServer) Kill() { s.end("QUIT") }

func (s *PostgresServer) end(signal string) {
	if s.stop != nil {
		s.stop(signal)
		s.stop = nil
	}
}

// Start starts a server that was stopped or killed, and waits until it answers.
func (s *PostgresServer) Start(t testing.TB) {
	t.Helper()
	if err := s.start(); err != nil {
		t.Fatal(err)
	}
}

func (s *PostgresServer) remove() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

func startPostgres(t testing.TB) *PostgresServer {
	t.Helper()
	if testing.Short() {
		t.Skip("needs PostgreSQL")
	}
	s := &PostgresServer{}
	err := s.install()
	for tries := 0; err == nil; tries++ {
		// Another process may take the port between our look and the server's bind.
		if s.port, err = freePort(); err == nil {
			if err = s.start(); err == nil {
				return s
			}
		}
		if tries < 2 {
			err = nil
		}
	}
	s.remove()
	t.Fatal(err)
	return nil
}

func freePort() (int, error) {
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// keeper runs the server and sends it the signal that it reads. When the test
// process dies it reads nothing, and ends the server all the same.
const keeper = `exec 3<&0
"$@" </dev/null 3<&- & server=$!
{ read -r signal <&3; kill -s "${signal:-QUIT}" "$server"; } &
wait "$server"`

func (s *PostgresServer) start() (err error) {
	if s.stop != nil {
		return nil
	}
	// The server's own status file is read, since the port could be answered by another server.
	s.stop, err = startServer(s.dir, filepath.Join("data", "postmaster.pid"), "\nready",
		filepath.Join(s.bin, "postgres"), "-D", filepath.Join(s.dir, "data"),
		"-p", strconv.Itoa(s.port), "-h", "127.0.0.1", "-k", "", "-F",
		"-c", "shared_buffers=16MB", "-c", "autovacuum=off", "-c", "jit=off", "-c", "dynamic_shared_memory_type=mmap")
	return err
}

// startServer runs a command in dir, with its output in the file log there, until statusFile holds the text ready.
func startServer(dir, statusFile, ready string, command ...string) (stop func(signal string), err error) {
	args := append([]string{"-c", keeper, "sh"}, command...)
	cmd := asPostgresUser(exec.CommandContext(context.Background(), "sh", args...))
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	signals, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // A server that fails says why in its log.
		close(ended)
	}()
	stop = func(signal string) {
		_, _ = fmt.Fprintln(signals, signal)
		<-ended
	}
	if !awaitText(filepath.Join(dir, statusFile), ready, ended) {
		stop("QUIT")
		text, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%s did not start:\n%s", command[0], text)
	}
	return stop, nil
}

func awaitText(file, want string, ended <-chan struct{}) bool {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		select {
		case <-ended:
			return false
		case <-time.After(20 * time.Millisecond):
		}
		if text, _ := os.ReadFile(file); strings.Contains(string(text), want) {
			return true
		}
	}
	return false
}

// PostgresQuery runs one statement and returns the first column of its rows, as text.
func PostgresQuery(t testing.TB, url, statement string, args ...any) []string {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close(ctx) }()
	rows, _ := conn.Query(ctx, statement, append([]any{pgx.QueryExecModeExec}, args...)...)
	values, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) { return string(row.RawValues()[0]), nil })
	if err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
	return values
}
