package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// backend is a new, empty place, with ways to reach it behind the lock's back.
type backend struct {
	store.Location
	overwrite func(data string) // as a client that ignores the lock
	cut       func()            // takes the lock from its holder
	created   func() []string   // all that exists
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func fileBackend(t *testing.T) backend {
	dir := t.TempDir()
	path := filepath.Join(dir, "new folder", "prod.tfstate")
	return backend{
		Location:  store.File(path),
		overwrite: func(data string) { must(t, os.WriteFile(path, []byte(data), 0o600)) },
		cut:       func() { must(t, os.WriteFile(path+".new", []byte("{}"), 0o600), os.Rename(path+".new", path)) },
		created: func() []string {
			names, err := filepath.Glob(filepath.Join(dir, "*"))
			must(t, err)
			return names
		},
	}
}

func locate(t *testing.T, url string, more ...string) store.Location {
	t.Helper()
	arguments := map[string]cty.Value{"conn_str": cty.StringVal(url)}
	for pair := range slices.Chunk(more, 2) {
		arguments[pair[0]] = cty.StringVal(pair[1])
	}
	place, err := store.Locate(store.Backend{Type: "pg", Arguments: arguments, Dir: t.TempDir()})
	must(t, err)
	return place
}

// postgresBackend has names that would break any statement that failed to quote them.
func postgresBackend(t *testing.T) backend {
	url := testkit.Postgres(t)
	return backend{
		Location: locate(t, url+"&binary_parameters=yes", "schema_name", `Our "state'; --`, "table_name", "a.b $1"),
		overwrite: func(data string) {
			testkit.PostgresQuery(t, url, `UPDATE "Our ""state'; --"."a.b $1" SET data = $1`, data)
		},
		cut: func() {
			testkit.PostgresQuery(t, url, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'fleet-vms %'`)
		},
		created: func() []string {
			return testkit.PostgresQuery(t, url, `SELECT nspname FROM pg_namespace WHERE oid >= 16384 UNION SELECT relname FROM pg_class WHERE oid >= 16384`)
		},
	}
}

func onBoth(t *testing.T, test func(*testing.T, backend)) {
	t.Parallel()
	for name, newBackend := range map[string]func(*testing.T) backend{"file": fileBackend, "pg": postgresBackend, "s3": bucketBackend} {
		t.Run(name, func(t *testing.T) {
			b := newBackend(t) // Before the test pauses, so that all share one server.
			t.Parallel()
			test(t, b)
		})
	}
}

// open returns a store that has been read, and what it held.
func open(t *testing.T, place store.Location, access store.Access) (store.Store, string) {
	t.Helper()
	s, err := place.Try(t.Context(), access)
	must(t, err)
	t.Cleanup(func() { s.Close(context.Background()) })
	data, err := s.Read(t.Context())
	must(t, err)
	return s, string(data)
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		want := ""
		for _, next := range []string{`{"long":"é\\\n` + strings.Repeat("x", 9000) + "\"}\n", `{}`} {
			s, got := open(t, b, store.Access{})
			if got != want {
				t.Fatalf("got %.50q, want %.50q", got, want)
			}
			must(t, s.Write(t.Context(), []byte(`{"passing":1}`)), s.Write(t.Context(), []byte(next)))
			if _, got := open(t, b, store.Access{NoLock: true}); got != next {
				t.Fatalf("without the lock, got %.50q, want %.50q", got, next)
			}
			s.Close(t.Context())
			want = next
		}
	})
}

func TestLookingCreatesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		for _, access := range []store.Access{{ReadOnly: true}, {NoLock: true}} {
			s, _ := open(t, b, access)
			_, namesErr := s.Names(t.Context())
			_, loadErr := s.Load(t.Context(), "journal")
			must(t, namesErr, loadErr)
			s.Close(t.Context())
		}
		if got := b.created(); len(got) > 0 {
			t.Errorf("created %v", got)
		}
	})
}

func TestTheLockExcludesBeforeAndAfterTheFirstWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		start := time.Now().Add(-time.Second)
		s, _ := open(t, b, store.Access{Who: "alice@desk"})
		for range 2 {
			for _, access := range []store.Access{{}, {ReadOnly: true}} {
				var held *store.HeldError
				if _, err := b.Try(t.Context(), access); !errors.As(err, &held) || !strings.HasPrefix(held.Who, "alice@desk ") || held.Since.Before(start) {
					t.Fatalf("got %v", err)
				}
			}
			must(t, s.Write(t.Context(), []byte("{}")))
			open(t, b, store.Access{NoLock: true}) // A reader in the same process must not drop the lock.
		}
	})
}

func TestAWaiterNamesTheHolderAndGetsItsTurn(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		holder, _ := open(t, b, store.Access{Who: "alice@desk"})
		_, err := store.Open(t.Context(), b, store.Access{Who: "bob"}, 0, nil)
		if err == nil || !strings.Contains(err.Error(), "held by alice@desk") {
			t.Fatalf("with no time to wait, got %v", err)
		}
		var lines []string
		s, err := store.Open(t.Context(), b, store.Access{Who: "bob"}, time.Minute, func(line string) {
			lines = append(lines, line)
			if len(lines) == 1 {
				must(t, holder.Write(t.Context(), []byte(`"alice"`)))
				holder.Close(t.Context())
			}
		})
		must(t, err)
		defer s.Close(t.Context())
		if data, err := s.Read(t.Context()); string(data) != `"alice"` || !strings.Contains(lines[0], "alice@desk") || !strings.Contains(lines[0], " since 2") {
			t.Errorf("got %s, %v after %q", data, err, lines)
		}
	})
}

func TestAStateThatWasNotReadIsNeverOverwritten(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		s, _ := open(t, b, store.Access{})
		must(t, s.Write(t.Context(), []byte(`"ours"`)))
		b.overwrite(`"them"`)
		err := s.Write(t.Context(), []byte(`"later"`))
		if _, got := open(t, b, store.Access{NoLock: true}); !errors.Is(err, store.ErrLost) || got != `"them"` {
			t.Errorf("got %v, and the state is %s", err, got)
		}
	})
}

func TestALostLockIsNoticed(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		s, _ := open(t, b, store.Access{})
		must(t, s.Write(t.Context(), []byte("{}")), s.Check(t.Context()))
		b.cut()
		next, err := store.Open(t.Context(), b, store.Access{}, time.Minute, func(string) {})
		must(t, err)
		defer next.Close(t.Context())
		for _, err := range []error{s.Check(t.Context()), s.Prepare(t.Context()), s.Write(t.Context(), []byte("1"))} {
			if !errors.Is(err, store.ErrLost) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestRecords(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		ctx := t.Context()
		s, _ := open(t, b, store.Access{})
		must(t, s.Put(ctx, "missing", nil), s.Append(ctx, "a", []byte("1")), s.Append(ctx, "a", []byte(`\x32`)),
			s.Append(ctx, "b", []byte("1")), s.Put(ctx, "b", []byte("2")), s.Append(ctx, "b", []byte("3")),
			s.Put(ctx, "c", []byte("1")), s.Put(ctx, "c", nil))
		s.Close(ctx)
		s, data := open(t, b, store.Access{ReadOnly: true})
		names, err := s.Names(ctx)
		must(t, err)
		got := data
		for _, name := range names {
			entries, err := s.Load(ctx, name)
			must(t, err)
			got += fmt.Sprintf("%s%s ", name, entries)
		}
		if want := `a[1 \x32] b[2 3] `; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestTheLocksHolderRemovesWhatAKilledWriteLeft(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "prod.tfstate")
	folder := store.Folder(path + ".fleet-vms")
	must(t, folder.Put(t.Context(), "history-00000001-1234567890123456", []byte("kept")))
	killed, err := renameio.NewPendingFile(folder.Describe(".writing"), renameio.WithTempDir(string(folder)))
	must(t, err, killed.Close())
	open(t, store.File(path), store.Access{})
	files, err := os.ReadDir(string(folder))
	must(t, err)
	if len(files) != 1 || files[0].Name() != "history-00000001-1234567890123456" {
		t.Errorf("the folder holds %v", files)
	}
}
