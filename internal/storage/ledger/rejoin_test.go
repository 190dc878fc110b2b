package ledger_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// farPlace is a shared store to which no new connection can be made while away is set.
type farPlace struct {
	store.Location
	away *atomic.Bool
}

func (p farPlace) Try(ctx context.Context, access store.Access) (store.Store, error) {
	if p.away.Load() {
		return nil, store.ErrLost
	}
	return p.Location.Try(ctx, access)
}

// cutOff starts a run that claims "own", loses the database, and makes own=1. It can return once comeBack is called.
func cutOff(t *testing.T) (r *run, comeBack func()) {
	t.Helper()
	url := testkit.Postgres(t)
	t.Parallel()
	n := newNode(t, database(t, url))
	n.apply(put("x", "1"))
	var away atomic.Bool
	r = n.start(n.sharing("away"), func(o *ledger.Options) { o.Location = farPlace{n.place, &away} })
	r.claims(t, "own")
	away.Store(true)
	testkit.PostgresQuery(t, url, `SELECT pg_terminate_backend(pid, 10000)::text FROM pg_stat_activity
		WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	must(t, r.Record(t.Context(), put("own", "1")))
	return r, func() { away.Store(false) }
}

func outputOf(s *state.State) map[string]state.Output {
	return map[string]state.Output{"all": {Value: cty.StringVal(summary(s))}}
}

// finish ends a run as an apply does, with an output that names every object.
func (r *run) finish(t *testing.T) {
	t.Helper()
	r.SetOutputs(outputOf(r.State()))
	r.KeepOutputs(outputOf)
	must(t, r.Close(t.Context()))
}

// applyElsewhere is a whole run from another node, which claims one object and stores it.
func (n *node) applyElsewhere(t *testing.T, name, id string) {
	t.Helper()
	r := n.other().start(n.sharing("other"))
	r.claims(t, name)
	must(t, r.Record(t.Context(), put(name, id)))
	r.finish(t)
}

func wantOutput(t *testing.T, s *state.State, want string) {
	t.Helper()
	if got := s.Outputs()["all"].Value; !got.RawEquals(cty.StringVal(want)) {
		t.Errorf("the stored output is %#v, want %q", got, want)
	}
}

func TestARunThatWasAwayAddsItsWorkToTheOutputs(t *testing.T) {
	away, comeBack := cutOff(t)
	away.node.applyElsewhere(t, "theirs", "1")

	comeBack()
	away.finish(t)
	wantOutput(t, away.node.stored(), "own=1 theirs=1 x=1")
}

func TestARunThatWasAwayLeavesTheOutputsOfOneThatTookItsPlace(t *testing.T) {
	away, comeBack := cutOff(t)
	away.node.applyElsewhere(t, "own", "2")

	comeBack()
	away.KeepOutputs(func(*state.State) map[string]state.Output { return nil })
	must(t, away.Close(t.Context()))
	wantOutput(t, away.node.stored(), "own=2 x=1")
}

func TestARunWhoseWorkAnotherHasSavedHasAVersion(t *testing.T) {
	for name, c := range map[string]struct {
		private []byte
		outputs bool
	}{"as it was": {}, "refreshed": {private: []byte("read again")}, "all but its outputs": {outputs: true}} {
		t.Run(name, func(t *testing.T) {
			away, comeBack := cutOff(t)
			n := away.node
			other := n.start(n.sharing("other")) // On the same machine, it finds the outcome that was kept there.
			other.claims(t, "theirs")
			refreshed := put("own", "1")
			refreshed.Object.Private = c.private
			other.Stage(refreshed)
			must(t, other.Record(t.Context(), put("theirs", "1")), other.Close(t.Context()))
			wantObjects(t, n.stored(), "own=1 theirs=1 x=1")

			if c.outputs {
				away.KeepOutputs(outputOf)
			}
			comeBack()
			must(t, away.Close(t.Context()))
			versions, err := n.start(checkMode).History(t.Context())
			must(t, err)
			if !slices.ContainsFunc(versions, func(v ledger.Version) bool { return v.Who == "away" }) {
				t.Errorf("the history is %+v", versions)
			}
		})
	}
}
