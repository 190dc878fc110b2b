package store_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

func advisoryLocks(t *testing.T, url string) string {
	t.Helper()
	return strings.Join(testkit.PostgresQuery(t, url, `SELECT objid FROM pg_locks JOIN pg_database d ON d.oid = database
		WHERE locktype = 'advisory' AND datname = current_database()`), " ")
}

// crowd has clients repeat a statement until the test ends or stop is called. It returns once each has been answered.
func crowd(t *testing.T, url string, clients int, statement string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var answered, ended sync.WaitGroup
	for range clients {
		conn, err := pgx.Connect(ctx, url)
		must(t, err)
		answered.Add(1)
		ended.Go(func() {
			first := sync.OnceFunc(answered.Done)
			for ctx.Err() == nil {
				_, _ = conn.Exec(context.Background(), statement)
				first()
			}
			_ = conn.Close(context.Background())
		})
	}
	answered.Wait()
	stop = func() {
		cancel()
		ended.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestAPoolThatSharesItsSessionsIsRefused(t *testing.T) {
	t.Parallel()
	const transaction, inTurn, one = "pool_mode = transaction", "server_round_robin = 1", "default_pool_size = 1"
	for name, c := range map[string]struct {
		settings []string
		clients  int // that have made the pool open connections
		busy     bool
	}{
		"idle":                    {settings: []string{transaction}},
		"one connection":          {settings: []string{transaction, one}},
		"statement mode":          {settings: []string{"pool_mode = statement"}},
		"reset after each use":    {settings: []string{transaction, "server_reset_query_always = 1"}},
		"several idle":            {settings: []string{transaction}, clients: 4},
		"two dealt in turn":       {settings: []string{transaction, inTurn, "default_pool_size = 2"}, clients: 2},
		"three dealt in turn":     {settings: []string{transaction, inTurn, "default_pool_size = 3"}, clients: 3},
		"busy":                    {settings: []string{transaction, "default_pool_size = 3"}, clients: 2, busy: true},
		"one connection, in need": {settings: []string{transaction, one}, clients: 2, busy: true},
	} {
		t.Run(name, func(t *testing.T) {
			url := testkit.Postgres(t)
			t.Parallel()
			pool := testkit.PgBouncer(t, url, c.settings...)
			stop := crowd(t, pool, c.clients, "SELECT pg_sleep(0.05)")
			if !c.busy {
				stop()
			}
			for _, access := range []store.Access{{}, {ReadOnly: true}, {}} {
				_, err := locate(t, pool).Try(t.Context(), access)
				wantFault(t, err, "transaction or statement mode")
			}
			if locks := advisoryLocks(t, url); locks != "" {
				t.Errorf("left the locks %s", locks)
			}
		})
	}
}

func TestAnothersLockInASharedSessionIsLeftAlone(t *testing.T) {
	url := testkit.Postgres(t)
	t.Parallel()
	s, _ := open(t, locate(t, url), store.Access{})
	must(t, s.Write(t.Context(), []byte("{}")))
	s.Close(t.Context())
	pool := testkit.PgBouncer(t, url, "pool_mode = transaction", "default_pool_size = 1")
	testkit.PostgresQuery(t, pool, "SELECT pg_try_advisory_lock(7)")

	_, err := locate(t, pool).Try(t.Context(), store.Access{})
	wantFault(t, err, "transaction or statement mode")
	s, data := open(t, locate(t, pool), store.Access{NoLock: true})
	s.Close(t.Context())
	if locks := advisoryLocks(t, url); data != "{}" || locks != "7" {
		t.Errorf("read %q, and the locks are %q", data, locks)
	}
}

func TestAPoolInSessionModeHoldsTheLock(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"default_pool_size = 20", "default_pool_size = 1", "server_round_robin = 1"} {
		t.Run(setting, func(t *testing.T) {
			url := testkit.Postgres(t)
			t.Parallel()
			pool := locate(t, testkit.PgBouncer(t, url, "pool_mode = session", "server_reset_query =", setting))
			rival := pool
			if setting == "default_pool_size = 1" {
				rival = locate(t, url)
			}
			for range 2 {
				s, _ := open(t, pool, store.Access{Who: "alice"})
				must(t, s.Write(t.Context(), []byte("{}")))
				_, err := rival.Try(t.Context(), store.Access{})
				if held, ok := errors.AsType[*store.HeldError](err); !ok || !strings.HasPrefix(held.Who, "alice") {
					t.Errorf("a second client got %v", err)
				}
				s.Close(t.Context())
			}
			if locks := advisoryLocks(t, url); locks != "" {
				t.Errorf("left the locks %s", locks)
			}
		})
	}
}
