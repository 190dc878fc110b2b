package ledger_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/tests/kit/testkit"
)

// log returns the texts of the entries, as a reader with no lock sees them.
func (n *node) log() string {
	n.t.Helper()
	r := n.start(func(o *ledger.Options) { o.NoLock, o.AllowRetired = true, true })
	entries, err := r.Log(n.t.Context())
	must(n.t, err, r.Close(n.t.Context()))
	var texts []string
	for _, e := range entries {
		must(n.t, e.Err)
		texts = append(texts, string(e.Text))
	}
	return strings.Join(texts, " ")
}

func wantLog(t *testing.T, n *node, want string) {
	t.Helper()
	if got := n.log(); got != want {
		t.Fatalf("the log has %q, want %q", got, want)
	}
}

// logged is a whole run that leaves one entry.
func (n *node) logged(text string) (r *run, name string) {
	n.t.Helper()
	r = n.start()
	name = r.NewLogName()
	must(n.t, r.PutLog(n.t.Context(), name, []byte(text)), r.Close(n.t.Context()))
	return r, name
}

func TestAnEntryIsCompletedAfterTheUnlock(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		r, name := n.logged("begun")
		n.written()
		keptHere, err := r.PutLogLate(t.Context(), name, []byte("ended"))
		if written := n.written(); keptHere || err != nil || len(written) != 1 {
			t.Fatalf("kept here: %t; error: %v; written: %v", keptHere, err, written)
		}
		wantLog(t, n.other(), "ended")
	})
}

func TestAnEndThatFindsNoStoreWaitsOnThisMachine(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		r, name := n.logged("begun")
		n.cut()
		if keptHere, err := r.PutLogLate(t.Context(), name, []byte("ended")); !keptHere || err != nil {
			t.Fatalf("kept here: %t; error: %v", keptHere, err)
		}
		n.mend()
		wantLog(t, n, "ended")
		wantLog(t, n.other(), "begun")
		n.apply()
		wantLog(t, n.other(), "ended")
		if left := n.localFiles(); len(left) > 0 {
			t.Errorf("this machine still has %v", left)
		}
	})
}

func TestTheLogHasABoundedSize(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	_, first := n.logged("old")
	folder := n.place.String() + ".fleet-vms"
	record, err := os.ReadFile(filepath.Join(folder, first))
	must(t, err)
	for i := range ledger.KeptRuns + 5 { // by machines whose clocks are ahead
		must(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("log-2999%04d", i)), record, 0o600))
	}
	n.logged("new")
	wantLog(t, n, "new"+strings.Repeat(" old", ledger.KeptRuns-1))

	r := n.start()
	noise := make([]byte, ledger.MaxLogEntry)
	_, _ = rand.Read(noise)
	if err := r.PutLog(t.Context(), r.NewLogName(), noise); !errors.Is(err, ledger.ErrLogTooLarge) {
		t.Errorf("an entry over the limit gave %v", err)
	}

	sealed := newNode(t, newFile(t))
	sealed.settings = testkit.Encryption
	_, largest := sealed.logged(string(noise[:ledger.MaxLogEntry-100]))
	info, err := os.Stat(filepath.Join(sealed.place.String()+".fleet-vms", largest))
	must(t, err)
	if info.Size()*ledger.KeptRuns > 60<<20 {
		t.Errorf("an entry takes %d bytes, so a full log has more than the manual's 60 MiB", info.Size())
	}
}

func TestTheLogFollowsAMigration(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		ctx := t.Context()
		from := newNode(t, newFile(t))
		from.apply(put("a", "1"))
		from.logged("one")
		from.logged("two")
		source, destination := from.start(), n.start()
		must(t, source.Migrate(ctx, destination.Ledger), source.Close(ctx), destination.Close(ctx))
		wantLog(t, n, "one two")
	})
}
