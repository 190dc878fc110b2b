package ledger_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/tests/kit/testkit"
)

func history(t *testing.T, r *run) []ledger.Version {
	t.Helper()
	versions, err := r.History(t.Context())
	must(t, err)
	return versions
}

func TestTheHistoryKeepsFiftyVersionsAndWhatTofuWrote(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	for i := range 50 {
		n.apply(put("a", fmt.Sprint(i)))
	}
	n.apply()
	n.asTofu(editing(put("a", "tofu")))
	r := n.start()
	must(t, r.Record(t.Context(), put("a", "passing")), r.Save(t.Context()), r.Record(t.Context(), put("a", "last")), r.Close(t.Context()))

	r = n.start()
	versions := history(t, r)
	if len(versions) != 50 || versions[0].Number != 3 || versions[48].Who != "" || versions[49].Who != "tester" {
		t.Fatalf("got %+v", versions)
	}
	for number, want := range map[int]string{3: "a=2", 51: "a=tofu", 52: "a=last"} {
		s, err := r.Version(t.Context(), number)
		must(t, err)
		wantObjects(t, s, want)
	}
}

func TestARefreshAloneAddsNoVersion(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	n.apply(put("a", "1"))
	for _, address := range []string{"veth1", "veth2"} {
		r := n.start()
		r.Stage(put("a", address))
		must(t, r.Close(t.Context()))
	}
	n.apply(put("b", "2"))
	if versions := history(t, n.start()); len(versions) != 2 || versions[1].Serial != 4 {
		t.Errorf("got %+v", versions)
	}
}

func TestRestoringMovesTheSerialOnEvenOverADamagedState(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	n.apply(put("a", "1"))
	lineage := n.apply(put("a", "2")).State().Lineage
	restore := func(number int, wantSerial uint64, want string) {
		t.Helper()
		r := n.start(func(o *ledger.Options) { o.AllowDamaged = true })
		s, err := r.Version(t.Context(), number)
		must(t, err, r.Restore(t.Context(), s), r.Close(t.Context()))
		if wantObjects(t, n.stored(), want); n.stored().Serial != wantSerial || n.stored().Lineage != lineage {
			t.Fatalf("got serial %d of %s", n.stored().Serial, n.stored().Lineage)
		}
	}
	restore(1, 3, "a=1")

	must(t, os.WriteFile(n.place.String(), []byte(`{"version":4,"seri`), 0o600))
	_, err := n.try()
	wantFault(t, err, "state history")
	restore(2, 4, "a=2")
	if kept, _ := filepath.Glob(n.place.String() + ".fleet-vms/damaged-*"); len(kept) != 1 {
		t.Error("the damaged state was not kept")
	}

	must(t, os.Truncate(n.place.String(), 0))
	if restore(1, 5, "a=1"); !strings.Contains(n.warned(), "empty, but has a history") {
		t.Error("an emptied state passed in silence")
	}
}

func TestADamagedStateAndItsJournalWaitForARestore(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), newNode(t, newFile(t))
	n.apply(put("a", "1"))
	n.set(func() { n.noSaves = true })
	r := n.start()
	must(t, r.Record(ctx, put("b", "unsaved")))
	r.die()
	must(t, os.WriteFile(n.place.String(), []byte("garbage"), 0o600))

	n = n.other()
	allowDamaged := func(o *ledger.Options) { o.AllowDamaged = true }
	must(t, n.start(allowDamaged).Close(ctx))
	if n.written() != nil {
		t.Fatal("a restore that never happened wrote")
	}
	r = n.start(allowDamaged)
	s, err := r.Version(ctx, 1)
	must(t, err, r.Restore(ctx, s), r.Close(ctx))
	wantObjects(t, n.stored(), "a=1 b=unsaved")
}

func TestOnlyTheRightPassphraseFindsAStateDamaged(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	n := newNode(t, newFile(t))
	n.settings = testkit.Encryption
	n.apply(put("a", "1"))
	allowDamaged := func(o *ledger.Options) { o.AllowDamaged = true }
	stranger := n.other()
	stranger.settings = strings.Replace(n.settings, "tests alone", "another fleet", 1)
	_, err := stranger.try(allowDamaged)
	wantFault(t, err, "Wrong passphrase")

	sealed, err := os.ReadFile(n.place.String())
	flipped := strings.Replace(string(sealed), `"encrypted_data":"`, `"encrypted_data":"AAAA`, 1)
	must(t, err, os.WriteFile(n.place.String(), []byte(flipped), 0o600))
	wantFault(t, n.start(allowDamaged).Damage(), "Wrong passphrase")
}

func TestAfterARekeyTheOldPassphraseIsNotNeeded(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	ctx, n := t.Context(), newNode(t, newFile(t))
	n.settings = testkit.Encryption
	r := n.start()
	must(t, begin(ctx, r.Journal(), journal.Restart, "a"), r.Record(ctx, put("a", "1")), r.Close(ctx))

	newOnly, both := testkit.NextEncryption()
	n.settings = both
	r = n.start()
	unreadable, err := r.Rekey(ctx)
	must(t, err, r.Close(ctx))
	if unreadable != nil || !strings.Contains(n.warned(), "sealed by a fallback") {
		t.Fatalf("got %v, and no warning of the fallback", unreadable)
	}

	n.settings = newOnly
	r = n.start()
	_, err = r.Version(ctx, 1)
	must(t, err)
	if len(r.Journal().Operations()) != 1 || summary(r.State()) != "a=1" || r.Seal.Derivations() != 1 {
		t.Errorf("got %v and %q with %d keys", r.Journal().Operations(), summary(r.State()), r.Seal.Derivations())
	}
}

func TestAPeekNeedsNoKeyToTheJournal(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		ctx := t.Context()
		n.settings = testkit.Encryption
		r := n.start()
		must(t, begin(ctx, r.Journal(), journal.Restart, "a"), r.Record(ctx, put("a", "1")), r.Close(ctx))

		n.asTofu(editing(put("b", "2"))) // The state is now in clear text, and the journal still sealed.
		s, err := ledger.Peek(ctx, ledger.Options{Location: n.place})
		must(t, err)
		wantObjects(t, s, "a=1 b=2")
	})
}

func TestAPeekRefusesARetiredState(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.apply(put("a", "1"))
		must(t, migrate(t, n, newNode(t, newFile(t))))
		_, err := ledger.Peek(t.Context(), ledger.Options{Location: n.place})
		wantFault(t, err, "was migrated to")
	})
}

func migrate(t *testing.T, from, to *node) error {
	t.Helper()
	source, target := from.start(), to.start(func(o *ledger.Options) { o.AllowRetired = true })
	return errors.Join(source.Migrate(t.Context(), target.Ledger), target.Close(t.Context()), source.Close(t.Context()))
}

func TestAMigrationTakesTheRecordsAndRetiresTheSource(t *testing.T) {
	onBoth(t, func(t *testing.T, there *node) {
		ctx, here := t.Context(), newNode(t, newFile(t))
		here.apply(put("a", "1"))
		r := here.start()
		must(t, begin(ctx, r.Journal(), journal.Restart, "a"), r.Record(ctx, put("b", "2")), r.Close(ctx))

		for _, way := range [][2]*node{{here, there}, {there, here}, {here, there}} {
			must(t, migrate(t, way[0], way[1]))
			_, err := way[0].try()
			wantFault(t, err, "was migrated to "+way[1].place.String())
			r = way[1].start()
			if wantObjects(t, r.State(), "a=1 b=2"); r.State().Serial != 2 || len(r.Journal().Operations()) != 1 || len(history(t, r)) != 2 {
				t.Fatalf("got serial %d, %v and %v", r.State().Serial, r.Journal().Operations(), history(t, r))
			}
			must(t, r.Close(ctx))
		}

		here.asTofu(editing(put("c", "3"))) // The mark lapses.
		wantFault(t, migrate(t, there, here), "newer than the source's 2")
		there.apply(put("c", "other"))
		wantFault(t, migrate(t, there, here), "the same serial")
		here.asTofu(func(s *state.State) { s.Lineage = "another" })
		wantFault(t, migrate(t, there, here), "they are different states")
		wantObjects(t, here.stored(), "a=1 b=2 c=3")
	})
}

func TestMigratingBackAfterARekey(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	ctx, here, there := t.Context(), newNode(t, newFile(t)), newNode(t, newFile(t))
	here.settings, there.settings = testkit.Encryption, testkit.Encryption
	here.apply(put("a", "1"))
	must(t, migrate(t, here, there))
	newOnly, both := testkit.NextEncryption()
	there.settings = both
	r := there.start()
	_, err := r.Rekey(ctx)
	must(t, err, r.Close(ctx))

	here.settings = newOnly
	_, err = here.try()
	wantFault(t, err, "was migrated elsewhere")
	_, err = here.try(func(o *ledger.Options) { o.AllowRetired = true })
	wantFault(t, err, "keeps the key that it had")

	here.settings = both
	must(t, migrate(t, there, here))
	here.settings = newOnly
	if versions := history(t, here.start()); len(versions) != 2 || versions[0].Unreadable != "" {
		t.Errorf("got %+v", versions)
	}
}
