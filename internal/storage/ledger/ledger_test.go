package ledger_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/tests/kit/testkit"
)

func TestOnlyAResourceOrAnOutputCausesAWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		ctx := t.Context()
		n.apply(put("a", "1"))
		n.written()
		source := put("source", "fresh")
		source.Addr.Resource.Mode = addr.Data

		r := n.start()
		r.Stage(put("a", "1"), source)
		r.SetOutputs(nil)
		must(t, r.Record(ctx, put("a", "1")), settle(ctx, r.Journal(), "a"), r.Close(ctx), r.Close(ctx))
		if got := n.written(); got != nil {
			t.Fatalf("a run with nothing to do wrote %v", got)
		}

		r = n.start()
		r.Stage(put("a", "moved"), source)
		must(t, r.Close(ctx))
		wantObjects(t, n.stored(), "source=fresh a=moved")

		r = n.start()
		r.SetOutputs(map[string]state.Output{"o": {Value: cty.True}})
		must(t, r.Close(ctx))
		if s := n.stored(); s.Serial != 3 || s.Lineage == "" || len(s.Outputs()) != 1 {
			t.Errorf("got serial %d, lineage %q and %v", s.Serial, s.Lineage, s.Outputs())
		}
	})
}

func TestADataSourceReadAfterASavedChangeIsSavedToo(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	source := put("source", "late")
	source.Addr.Resource.Mode = addr.Data
	r := n.start()
	must(t, r.Record(t.Context(), put("a", "1")), r.Save(t.Context()))
	r.Stage(source)
	must(t, r.Close(t.Context()))
	wantObjects(t, n.stored(), "source=late a=1")
}

func TestCheckModeSeesWhatIsUnsettledAndWritesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		ctx := t.Context()
		n.noSaves = true
		r := n.start()
		must(t, begin(ctx, r.Journal(), "create", "a"), r.Record(ctx, put("b", "1")))
		r.die()

		n = n.other()
		r = n.start(checkMode)
		wantObjects(t, r.State(), "b=1")
		if len(r.Journal().Operations()) != 1 {
			t.Error("the intent is not reported")
		}
		wantFault(t, begin(ctx, r.Journal(), "create", "c"), "check mode")
		must(t, r.Record(ctx, put("c", "1")), settle(ctx, r.Journal(), "a"), r.Close(ctx))
		if got := n.written(); got != nil || n.localFiles() != nil {
			t.Errorf("wrote %v and %v", got, n.localFiles())
		}
	})
}

func TestManyRecordsShareFewSavesAndAreSavedUnasked(t *testing.T) {
	t.Parallel()
	const count = 400
	n := newNode(t, newFile(t))
	r := n.start()
	var group sync.WaitGroup
	for worker := range 10 {
		group.Go(func() {
			for i := range count / 10 {
				if err := r.Record(t.Context(), put(fmt.Sprintf("vm%d_%d", worker, i), "1")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	eventually(t, "all are saved", func() bool { return len(n.stored().Objects()) == count })
	if saves := n.stored().Serial; saves > count/8 {
		t.Errorf("%d records took %d saves", count, saves)
	}
}

func TestARunDerivesOneKeyAndLeavesNothingInClear(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), newNode(t, newFile(t))
	n.settings = testkit.Encryption
	for i := range 2 {
		r := n.start()
		must(t, r.Journal().Spend(ctx, fmt.Sprint("telltale", i)), r.Record(ctx, put("telltale", fmt.Sprint(i))), r.Close(ctx))
		if got := r.Seal.Derivations(); got != 1 {
			t.Errorf("run %d derived %d keys", i, got)
		}
	}
	files, err := filepath.Glob(n.place.String() + ".fleet-vms/*")
	must(t, err)
	if len(files) != 3 {
		t.Fatalf("want a journal and two versions, got %v", files)
	}
	for _, file := range append(files, n.place.String()) {
		if data, _ := os.ReadFile(file); !strings.Contains(string(data), "encrypted_data") || strings.Contains(string(data), "telltale") {
			t.Errorf("%s is not sealed", file)
		}
	}
}

func TestARoleThatMayNotCreateTablesGetsALocalJournal(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testkit.Postgres(t)
	newNode(t, database(t, url)).apply(put("a", "1"))
	for _, statement := range []string{
		"DROP TABLE terraform_remote_state.fleet_vms_records",
		"CREATE ROLE limited LOGIN PASSWORD '" + testkit.PostgresPassword + "'",
		"GRANT USAGE ON SCHEMA terraform_remote_state TO limited",
		"GRANT SELECT ON terraform_remote_state.states TO limited",
	} {
		testkit.PostgresQuery(t, url, statement)
	}
	n := newNode(t, database(t, strings.Replace(url, "//postgres:", "//limited:", 1)))
	r := n.start()
	wantFault(t, r.Ready(ctx), "may only read")
	must(t, r.Close(ctx))

	testkit.PostgresQuery(t, url, "GRANT UPDATE ON terraform_remote_state.states TO limited")
	r = n.start()
	must(t, begin(ctx, r.Journal(), "create", "open"), r.Record(ctx, put("b", "2")), r.Close(ctx))
	if got := n.warned(); strings.Count(got, "The journal is kept on this machine") != 1 {
		t.Errorf("want it said once, got %q", got)
	}
	wantObjects(t, n.stored(), "a=1 b=2")

	n.place = database(t, url) // With the privilege, the journal moves beside the state.
	n.apply(put("c", "3"))
	if open := n.other().start().Journal().Operations(); len(open) != 1 || slices.ContainsFunc(n.localFiles(), func(f string) bool { return filepath.Base(f) == "journal" }) {
		t.Errorf("got %v, and %v locally", open, n.localFiles())
	}
}
