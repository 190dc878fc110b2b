package ledger_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// formatOne returns a copy of testdata/format1. Those files were written once
// and must never be written again: later releases have to open them.
func formatOne(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	return dir
}

func TestRecordsInFormatOneOpen(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	dir := formatOne(t)
	n := newNode(t, store.File(filepath.Join(dir, "retired.tfstate")))
	n.settings = testkit.Encryption
	_, err := n.try()
	wantFault(t, err, "was migrated to live.tfstate by tester")

	n.place = store.File(filepath.Join(dir, "live.tfstate")) // It is torn, and its journal has every kind of entry.
	r := n.start()
	wantObjects(t, r.State(), "a=replayed b=saved")
	open, versions := r.Journal().Operations(), history(t, r)
	if len(open) != 2 || !r.Journal().Spent("digest") {
		t.Fatalf("got %+v", open)
	}
	if owed, intent := open[0], open[1]; string(intent.Detail) != `{"vm_id":100}` || !slices.Equal(owed.Reasons, []string{"cores"}) {
		t.Errorf("got %+v", open)
	}
	first, err := r.Version(t.Context(), 1)
	must(t, err)
	if summary(first) != "a=1" || versions[0].Who != "tester" || versions[0].Serial != 1 {
		t.Errorf("got %q and %+v", summary(first), versions)
	}
}

// named is a place under a name of its own, from which its local folder takes its name.
type named struct {
	store.Location
	name string
}

func (n named) String() string { return n.name }

// The state was last saved by a refresh. Then a run began to make b, lost the store, and kept the rest on its machine.
func TestWhatAnOutageLeftInFormatOneOpens(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	dir := formatOne(t)
	n := newNode(t, named{store.File(filepath.Join(dir, "outage.tfstate")), "outage"})
	n.dir, n.settings = dir, testkit.Encryption
	copies, err := filepath.Glob(filepath.Join(dir, "recovery", "*", "rescue-*"))
	must(t, err)
	data, err := os.ReadFile(copies[0])
	must(t, err)

	r := n.start()
	rescued, err := r.Unseal(data, "The copy")
	must(t, err)
	wantObjects(t, rescued, "a=refreshed b=spilled")
	if open := r.Journal().Operations(); len(open) > 0 {
		t.Errorf("still unsettled: %v", open)
	}
	must(t, r.Close(t.Context()))
	wantObjects(t, n.stored(), "a=refreshed b=spilled")
	if versions := history(t, n.start()); len(versions) != 2 || n.localFiles() != nil {
		t.Errorf("want no version for the refresh, and nothing left locally: %+v, %v", versions, n.localFiles())
	}
}
