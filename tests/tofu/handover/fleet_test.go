// Package handover tells an operator's stories through the real binary, with
// real tofu taking turns on the same state.
package handover

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

var backends = []string{"file", "postgres"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFleet has the starter, or config if that is not nil.
func newFleet(t *testing.T, backend string, config fs.FS) *testkit.Fleet {
	t.Helper()
	options := testkit.FleetOptions{Config: config}
	if backend == "postgres" {
		options.Database = testkit.Postgres(t)
	}
	return testkit.NewFleet(t, options)
}

// running returns a fleet whose VMs of these names are made, and whose simulator has forgotten how.
func running(t *testing.T, names ...string) *testkit.Fleet {
	t.Helper()
	f := newFleet(t, "file", nil)
	for _, name := range names {
		f.AddVM(name)
	}
	f.Apply(names...).OK()
	f.Sim.Reset()
	return f
}

// files returns the content of each regular file under a folder, by path.
func files(dir string) map[string]string {
	found := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // a running program may have removed it since
			found[path] = string(content)
		}
		return nil
	})
	return found
}

// stored returns the state and the records beside it: a folder's files, or the rows of each table.
func stored(t *testing.T, f *testkit.Fleet) map[string]string {
	if f.Database == "" {
		return files(filepath.Dir(f.StateFile))
	}
	tables := map[string]string{}
	for _, table := range testkit.PostgresQuery(t, f.Database, "select format('%I.%I', schemaname, relname) from pg_stat_user_tables") {
		tables[table] = strings.Join(testkit.PostgresQuery(t, f.Database, "select r::text from "+table+" r order by 1"), "\n")
	}
	maps.DeleteFunc(tables, func(_, rows string) bool { return rows == "" })
	return tables
}

// frozen returns a check that neither Proxmox nor what is stored has been changed since.
func frozen(t *testing.T, f *testkit.Fleet) func() {
	f.Sim.Reset()
	before := stored(t, f)
	return func() {
		t.Helper()
		f.NoWrites()
		after := stored(t, f)
		for path := range before {
			if after[path] != before[path] {
				t.Errorf("%s was changed", path)
			}
			delete(after, path)
		}
		for path := range after {
			t.Errorf("%s was made", path)
		}
	}
}

func wantIn(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

func wantOption(t *testing.T, f *testkit.Fleet, vm, key, want string) {
	t.Helper()
	if got := f.Guest(vm).Config[key]; got != want {
		t.Errorf("%s of %s = %q, want %q", key, vm, got, want)
	}
}
