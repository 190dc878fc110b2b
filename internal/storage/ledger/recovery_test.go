package ledger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// asTofu edits the saved state under the lock, and knows nothing of the journal.
func (n *node) asTofu(change func(*state.State)) {
	n.t.Helper()
	ctx, next := n.t.Context(), n.stored()
	s, err := store.Open(ctx, n.place, store.Access{}, time.Minute, func(string) {})
	must(n.t, err)
	defer s.Close(ctx)
	next.Serial++
	change(next)
	data, encodeErr := next.Encode()
	_, readErr := s.Read(ctx)
	must(n.t, encodeErr, readErr, s.Write(ctx, data))
}

func editing(edits ...state.Edit) func(*state.State) {
	return func(s *state.State) { s.Apply(edits...) }
}

func TestOutcomesAreReplayedButNeverOverSomethingNewer(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		ctx := t.Context()
		n.apply(put("updated", "old"), put("destroyed", "old"), put("overtaken", "old"), put("from", "old"), put("forgotten", "old"))
		n.set(func() { n.noSaves = true })
		r := n.start()
		must(t, r.Record(ctx, put("created", "first")))
		r.Stage(put("created", "refreshed"), put("updated", "refreshed"))
		must(t, r.Record(ctx, put("created", "ours")), r.Record(ctx, put("updated", "ours")), r.Record(ctx, remove("destroyed")),
			r.Record(ctx, put("overtaken", "ours")), r.Record(ctx, put("forgotten", "ours")), r.Record(ctx, remove("from"), put("to", "old")))
		r.die()

		n = n.other()
		n.asTofu(editing(put("overtaken", "tofu"), put("to", "tofu"), remove("forgotten")))
		n.apply()
		wantObjects(t, n.stored(), "created=ours from=old overtaken=tofu to=tofu updated=ours")
		if got := n.warned(); !strings.Contains(got, `left the object with id "ours" at terraform_data.overtaken`) {
			t.Errorf("got %q", got)
		}
		if n.apply(); n.warned() != "" {
			t.Error("the warning came again")
		}
	})
}

func TestASavedOutcomeIsNotReplayedAfterTofuUndidIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	r := n.start()
	must(t, r.Record(t.Context(), put("a", "1")), r.Save(t.Context()))
	r.die()
	n.asTofu(editing(remove("a")))
	wantObjects(t, n.other().start().State(), "")
}

// An empty address looks the same whether or not an object came and went, and to drop the outcome could lose a VM.
func TestACreateKeptLocallyIsReplayedEvenIfAnotherNodeStoredAndRemovedIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	n.apply(put("other", "1"))
	r := n.start()
	n.cut()
	must(t, r.Record(t.Context(), put("a", "1")))
	r.die()
	n.other().apply(put("a", "1"))
	n.other().apply(remove("a"))
	n.mend()
	wantObjects(t, n.start().State(), "a=1 other=1")
}

func TestAStagedObjectIsDurableBeforeItsIntentIsSettled(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), newNode(t, newFile(t))
	n.noSaves = true
	r := n.start()
	must(t, begin(ctx, r.Journal(), "create", address("a").String()))
	r.Stage(put("a", "found"))
	must(t, settle(ctx, r.Journal(), address("a").String()))
	r.die()
	wantObjects(t, n.other().start().State(), "a=found")
}

// work makes two objects as a run would, and returns those that it was allowed to begin.
func work(t *testing.T, r *run) (begun []string) {
	for _, name := range []string{"a", "b"} {
		at := address(name).String()
		if begin(t.Context(), r.Journal(), "create", at) != nil {
			break
		}
		begun = append(begun, name)
		must(t, r.Record(t.Context(), put(name, "1")), settle(t.Context(), r.Journal(), at))
		_ = r.Save(t.Context())
	}
	return begun
}

func TestTheLinkMayBreakAtAnyWrite(t *testing.T) {
	t.Parallel()
	const writes = 14 // for each object: intent, outcome, settlement, state, saved; then two versions and a compaction
	for at := range 2 * writes {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			t.Parallel()
			n := newNode(t, newFile(t))
			n.asTofu(func(s *state.State) { s.Lineage = "l" })
			n.breakAt, n.arrives = 1+at/2, at%2 == 1
			r := n.start()
			r.interrupt() // It does not wait for the link.
			begun := work(t, r)
			r.die()

			elsewhere := n.other().start(checkMode)
			for _, name := range begun {
				if !elsewhere.Journal().Unsettled(address(name).String()) && elsewhere.State().Get(address(name)) == nil {
					t.Errorf("another node finds no trace of %s", name)
				}
			}
			must(t, elsewhere.Close(t.Context()))

			n.mend()
			n.apply()
			if got := n.stored().Objects(); len(got) != len(begun) || n.localFiles() != nil {
				t.Errorf("made %v, recovered %q, left %v", begun, summary(n.stored()), n.localFiles())
			}
		})
	}
}

func TestARunGoesOnAfterABreakThatNobodyUsed(t *testing.T) {
	t.Parallel()
	for at := range 10 {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			t.Parallel()
			n := newNode(t, newFile(t))
			n.breakAt, n.arrives = 1+at/2, at%2 == 1
			r := n.start(func(o *ledger.Options) { o.Progress = func(string) { n.mend() } })
			work(t, r)
			must(t, r.Err(), r.Close(t.Context()))
			wantObjects(t, n.stored(), "a=1 b=1")
			if open := n.start().Journal().Operations(); open != nil || n.localFiles() != nil {
				t.Errorf("left %v and %v", open, n.localFiles())
			}
		})
	}
}

func TestAfterAnotherRunOnlyOurOwnResultsAreMerged(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		ctx := t.Context()
		n.apply(put("shared", "old"))
		r := n.start()
		r.Stage(put("shared", "refreshed"))
		n.cut()
		must(t, r.Record(ctx, put("early", "ours")))
		n.other().apply(put("shared", "theirs"), put("contested", "theirs"))
		n.mend()

		wantFault(t, r.Ready(ctx), "Another run came in between")
		wantFault(t, begin(ctx, r.Journal(), "create", "new"), "Another run came in between")
		wantFault(t, r.Record(ctx, put("contested", "ours")), `left the object with id "ours"`)
		r.Stage(put("shared", "stale"))
		sameObject := put("contested", "theirs")
		sameObject.Object.Tainted = true
		must(t, r.Record(ctx, sameObject))
		if r.State().Get(sameObject.Addr).Tainted {
			t.Error("our values replaced newer ones")
		}
		must(t, r.Record(ctx, put("late", "ours")), r.Close(ctx))
		wantObjects(t, n.stored(), "contested=theirs early=ours late=ours shared=theirs")
	})
}

func TestAnotherRunsIntentStopsUsToo(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	r := n.start()
	n.cut()
	second := n.other().start()
	must(t, begin(t.Context(), second.Journal(), "create", "half made"))
	second.die()
	n.mend()
	wantFault(t, r.Ready(t.Context()), "Another run came in between")
	must(t, r.Close(t.Context()))
	if len(n.start().Journal().Operations()) != 1 {
		t.Error("its intent was lost")
	}
}

func TestAReplacedStateIsLeftAloneAndOursIsKept(t *testing.T) {
	t.Parallel()
	n := newNode(t, newFile(t))
	n.apply(put("a", "1"))
	r := n.start()
	n.cut()
	n.asTofu(func(s *state.State) { s.Lineage = "another" })
	n.mend()
	must(t, r.Record(t.Context(), put("b", "2")))
	wantFault(t, r.Close(t.Context()), "state restore --file")
	n.apply()
	wantObjects(t, n.stored(), "a=1")
	if got := n.warned(); !strings.Contains(got, "holds what the state lacks: terraform_data.b") {
		t.Errorf("got %q", got)
	}
}

func TestARestartOfPostgresIsWaitedOut(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testkit.OwnPostgres(t)
	n := newNode(t, database(t, server.URL()))
	r := n.start()
	must(t, r.Record(ctx, put("a", "1")))
	server.Kill()
	eventually(t, "the heartbeat notices", func() bool { return r.Err() != nil })
	must(t, r.Record(ctx, put("b", "2")))
	server.Start(t)
	must(t, r.Ready(ctx), r.Record(ctx, put("c", "3")), r.Close(ctx))
	wantObjects(t, n.stored(), "a=1 b=2 c=3")
}
