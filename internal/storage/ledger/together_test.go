package ledger_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// sharing opens the real store, as a link can't be shared.
func (n *node) sharing(who string) func(*ledger.Options) {
	return func(o *ledger.Options) { o.Location, o.Together, o.Who = n.place, true, who }
}

func wishTo(change string) claim.Wish {
	names := claim.Names{address(change).String(): change}
	return claim.Wish{Claim: claim.Claim{Changes: names}, Reads: names}
}

func (r *run) claims(t *testing.T, name string) {
	t.Helper()
	if stands, err := r.Claim(t.Context(), wishTo(name), false); err != nil || !stands {
		t.Fatalf("the claim to %s: stands %t, %v", name, stands, err)
	}
}

// unsaving is a store that takes records, and no state.
type unsaving struct{ store.Shared }

func (unsaving) Write(context.Context, []byte) error { return store.ErrPermanent }

type unsavingPlace struct{ store.Location }

func (p unsavingPlace) Try(ctx context.Context, access store.Access) (store.Store, error) {
	s, err := p.Location.Try(ctx, access)
	if err != nil {
		return nil, err
	}
	return unsaving{store.AsShared(s)}, nil
}

func TestARefreshGivesWayToTheOutcomeOfARunThatCameAndDied(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.apply(put("shared", "old"))
		slow := n.start(n.sharing("slow"))
		slow.claims(t, "own")
		refreshed := put("shared", "old")
		refreshed.Object.Private = []byte("read again")
		slow.Stage(refreshed)

		brief := n.other().start(n.sharing("brief"), func(o *ledger.Options) { o.Location = unsavingPlace{n.place} })
		brief.claims(t, "shared")
		must(t, brief.Record(t.Context(), put("shared", "new")))
		brief.interrupt()
		wantFault(t, brief.Close(t.Context()), "could not be saved")

		must(t, slow.Record(t.Context(), put("own", "1")), slow.Close(t.Context()))
		wantObjects(t, n.stored(), "own=1 shared=new")
	})
}

func TestAWaitForAPausedRunsTurnIsToldAndEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		paused, err := n.place.Try(t.Context(), store.Access{Who: "ada", Share: true})
		must(t, err)
		defer paused.Close(t.Context())
		must(t, store.AsShared(paused).TakeTurn(t.Context()))
		holder := "held by ada"
		if _, isFile := n.place.(store.File); isFile {
			holder = "held by another run"
		}

		told := make(chan string, 1)
		var patient sync.WaitGroup
		patient.Go(func() {
			_, err := n.try(n.sharing("bob"), func(o *ledger.Options) { o.Progress = func(line string) { told <- line } })
			if err != nil {
				t.Error(err)
			}
		})
		_, err = n.try(n.sharing("cy"), func(o *ledger.Options) { o.LockTimeout = 0 })
		store.AsShared(paused).EndTurn(t.Context())
		patient.Wait()
		wantFault(t, err, "for a turn at the state, "+holder)
		if line := <-told; !strings.Contains(line, "for a turn at the state, "+holder) {
			t.Errorf("the waiter was told %q", line)
		}
	})
}

func TestTheWholeLockNamesARunThatHasClaimedAndNoWaiter(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		waiter := n.start(n.sharing("waiter"))
		waiter.claims(t, "b")
		holder := n.start(n.sharing("holder"))
		holder.claims(t, "a")
		ended, end := context.WithCancel(t.Context())
		end()
		_, err := waiter.Claim(ended, wishTo("a"), false)
		wantFault(t, err, "held by holder")
		eventually(t, "the holder is named", func() bool {
			_, err := n.try(func(o *ledger.Options) { o.LockTimeout = 0 })
			return strings.Contains(err.Error(), "held by holder")
		})
	})
}

// The table of the records serves all states in its schema, and so may be older than this state's.
func TestARunSeesTheTableThatAnotherHasMade(t *testing.T) {
	url := testkit.Postgres(t)
	t.Parallel()
	n := newNode(t, database(t, url))
	n.apply(put("x", "1"))
	testkit.PostgresQuery(t, url, `DROP TABLE terraform_remote_state.states`)
	late, first := n.start(n.sharing("late")), n.start(n.sharing("first"))
	first.claims(t, "a")
	must(t, first.Record(t.Context(), put("a", "1")), first.Close(t.Context()))
	if stands, err := late.Claim(t.Context(), wishTo("a"), false); stands || err != nil {
		t.Fatalf("a plan from the empty state: stands %t, %v", stands, err)
	}
	wantObjects(t, late.State(), "a=1")
}

func TestARoleThatCannotSeeTheClaimsStaysOut(t *testing.T) {
	url := testkit.OwnPostgres(t).URL()
	t.Parallel()
	owner := newNode(t, database(t, url))
	owner.apply(put("x", "1"))
	for _, statement := range []string{
		`DROP TABLE terraform_remote_state.fleet_vms_records`,
		`CREATE ROLE guest LOGIN PASSWORD '` + testkit.PostgresPassword + `'`,
		`GRANT ALL ON SCHEMA terraform_remote_state TO guest`,
		`GRANT ALL ON terraform_remote_state.states TO guest`,
	} {
		testkit.PostgresQuery(t, url, statement)
	}
	guest := newNode(t, database(t, strings.Replace(url, "//postgres:", "//guest:", 1)))
	late, first := guest.start(guest.sharing("late")), owner.start(owner.sharing("first"))
	first.claims(t, "a")
	_, err := late.Claim(t.Context(), wishTo("a"), false)
	wantFault(t, err, "has no right to the table")
	must(t, late.Close(t.Context()))

	_, err = guest.try(guest.sharing("again"), func(o *ledger.Options) { o.LockTimeout = 0 })
	wantFault(t, err, "held by first")
	must(t, first.Close(t.Context()))
	again := guest.start(guest.sharing("again"))
	must(t, again.Record(t.Context(), put("a", "1")), again.Close(t.Context()))
	wantObjects(t, owner.stored(), "a=1 x=1")
}

func TestACheckTellsOfARekeyThatCameInBetween(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settings = testkit.Encryption
		n.apply(put("a", "1"))
		check := n.start(n.sharing("check"), checkMode)
		_, n.settings = testkit.NextEncryption()
		rekey := n.start()
		_, err := rekey.Rekey(t.Context())
		must(t, err, rekey.Close(t.Context()))
		_, err = check.Look(t.Context(), wishTo("a").Reads)
		wantFault(t, err, "rewritten while this plan was made")
	})
}
