// Package storage_test tests, through the real binary, what becomes of the
// state when its store fails, and the commands that work on the state.
package storage_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/stateops"
	"fleet.vms/tests/kit/testkit"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newFleet has an entry for each name, and its state in a file if database is "".
func newFleet(t *testing.T, database string, names ...string) *testkit.Fleet {
	t.Helper()
	f := testkit.NewFleet(t, testkit.FleetOptions{Database: database})
	for _, name := range names {
		f.AddVM(name)
	}
	return f
}

func onBoth(t *testing.T, test func(t *testing.T, database string)) {
	t.Parallel()
	t.Run("file", func(t *testing.T) {
		t.Parallel()
		test(t, "")
	})
	t.Run("pg", func(t *testing.T) {
		t.Parallel()
		test(t, testkit.Postgres(t))
	})
}

// holdCreate stops the next create inside Proxmox, after it has made the VM, until release is called.
func holdCreate(t *testing.T, f *testkit.Fleet) (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	first := make(chan struct{}, 1)
	first <- struct{}{}
	f.Sim.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
		if r.IsWrite() && strings.HasSuffix(r.Path, "/qemu") {
			select {
			case <-first:
				close(arrived)
				<-released
			default:
			}
		}
	}})
	return arrived, release
}

// sound fails the test unless each entry has exactly one VM, there is no other, and tofu has nothing to do.
func sound(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	for name := range f.VMs {
		f.Guest(name)
	}
	if got := len(f.Sim.Guests()); got != len(f.VMs) {
		t.Errorf("%d guests exist for %d entries", got, len(f.VMs))
	}
	f.TofuPlansNoChange()
}

// stateResult runs a command on the state, which must end with this exit code.
func stateResult(t *testing.T, f *testkit.Fleet, code int, args ...string) (res stateops.Result) {
	t.Helper()
	o := f.CLI(append(args, "--json")...)
	if err := json.Unmarshal([]byte(o.Stdout), &res); err != nil || o.Code != code {
		t.Fatalf("want exit code %d and JSON (%v) from %v", code, err, o)
	}
	return res
}

func listed(t *testing.T, f *testkit.Fleet, args ...string) string {
	t.Helper()
	var names []string
	for _, r := range stateResult(t, f, 0, append([]string{"list"}, args...)...).Resources {
		names = append(names, strings.Join(append([]string{r.VM}, r.Notes...), ":"))
	}
	return strings.Join(names, " ")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

// everythingStored returns every state and record, in files and in the database.
func everythingStored(t *testing.T, f *testkit.Fleet) map[string]string {
	t.Helper()
	stored := map[string]string{}
	for _, top := range []string{filepath.Dir(f.StateFile), filepath.Join(f.Home, ".local")} {
		must(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(path, ".lock.info") {
				var data []byte
				data, err = os.ReadFile(path)
				stored[path] = string(data)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		}))
	}
	if url := f.Env["PG_CONN_STR"]; url != "" {
		for _, table := range testkit.PostgresQuery(t, url, `SELECT oid::regclass FROM pg_class WHERE oid >= 16384 AND relkind = 'r'`) {
			stored[table] = strings.Join(testkit.PostgresQuery(t, url, `SELECT xmin::text || t::text FROM `+table+` t ORDER BY 1`), "\n")
		}
	}
	return stored
}

func writesNothing(t *testing.T, f *testkit.Fleet, do func()) {
	t.Helper()
	before := everythingStored(t, f)
	do()
	if after := everythingStored(t, f); !maps.Equal(before, after) {
		maps.DeleteFunc(after, func(name, data string) bool { return before[name] == data })
		t.Fatalf("something was removed, or these were written: %v", slices.Sorted(maps.Keys(after)))
	}
}
