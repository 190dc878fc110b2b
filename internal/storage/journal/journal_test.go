package journal_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/storage/journal"
)

var errDown = errors.New("down")

// memory is a log whose writes can be made to fail.
type memory struct {
	batches, spilled [][]byte
	down, full       bool
}

func (m *memory) Ready(context.Context) error { return nil }

func (m *memory) Append(_ context.Context, batch []byte) error {
	if m.down {
		return errDown
	}
	m.batches = append(m.batches, batch)
	return nil
}

func (m *memory) Spill(_ context.Context, batch []byte) error {
	if m.full {
		return errors.New("full")
	}
	m.spilled = append(m.spilled, batch)
	return nil
}

func (m *memory) Replace(_ context.Context, batch []byte) error {
	if m.batches, m.spilled = nil, nil; batch != nil {
		m.batches = [][]byte{batch}
	}
	return nil
}

func (m *memory) read() ([][]byte, error) { return slices.Concat(m.batches, m.spilled), nil }

// nextRun returns the journal as a run would find it now.
func (m *memory) nextRun(t *testing.T) *journal.Journal {
	t.Helper()
	j := journal.New(m, "someone")
	_, err := j.Load(m.read)
	must(t, err)
	return j
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsOpenLastsAcrossRunsAndCompaction(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), &memory{}
	j := log.nextRun(t)
	must(t, j.Settle(ctx, "a"), j.Pay(ctx, "a"), j.Compact(ctx))
	if log.batches != nil {
		t.Fatal("a run with nothing to do wrote")
	}
	must(t, j.Begin(ctx, journal.Intent{Address: "a", Action: "create"}), j.Begin(ctx, journal.Intent{Address: "a", Action: "update", Detail: json.RawMessage(`{"id":1}`)}),
		j.Begin(ctx, journal.Intent{Address: "b"}), j.Settle(ctx, "b"), j.Spend(ctx, "digest"),
		j.Owe(ctx, journal.Restart{Address: "a", Reasons: []string{"cores"}}), j.Owe(ctx, journal.Restart{Address: "b"}), j.Pay(ctx, "b"))
	for _, batches := range []int{8, 1} {
		j = log.nextRun(t)
		open, owed := j.Unsettled(), j.Owed()
		if len(log.batches) != batches || len(open) != 1 || open[0].Action != "update" || open[0].Who != "someone" || string(open[0].Detail) != `{"id":1}` ||
			len(owed) != 1 || owed[0].Reasons[0] != "cores" || !j.Spent("digest") || j.Spent("other") {
			t.Fatalf("from %d batches: got %+v and %+v", len(log.batches), open, owed)
		}
		must(t, j.Compact(ctx))
	}
}

func TestWithoutTheLockPromisesFailAndFactsAreSpilled(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), &memory{}
	j := log.nextRun(t)
	must(t, j.Begin(ctx, journal.Intent{Address: "a"}))
	log.down = true
	if err := j.Begin(ctx, journal.Intent{Address: "b"}); !errors.Is(err, errDown) || len(j.Unsettled()) != 1 {
		t.Fatalf("got %v and %v", err, j.Unsettled())
	}
	log.full = true
	if err := j.Note(journal.Outcome{})(ctx); !errors.Is(err, errDown) {
		t.Fatalf("an outcome that is nowhere gave %v", err)
	}
	log.full = false
	must(t, j.Settle(ctx, "a"))
	if next := log.nextRun(t); len(next.Unsettled()) != 0 || len(next.Outcomes()) != 1 {
		t.Errorf("got %v and %v: an intent must not be settled without its outcome", next.Unsettled(), next.Outcomes())
	}
}

func TestALateSettlementLeavesANewerIntentOpen(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), &memory{}
	first := log.nextRun(t)
	must(t, first.Begin(ctx, journal.Intent{Address: "a"}), first.Owe(ctx, journal.Restart{Address: "a"}))
	second := log.nextRun(t)
	must(t, second.Begin(ctx, journal.Intent{Address: "a"}), second.Owe(ctx, journal.Restart{Address: "a"}))
	log.down = true
	must(t, first.Settle(ctx, "a"), first.Pay(ctx, "a"))
	strangers, err := first.Load(log.read)
	if err != nil || !strangers || len(first.Unsettled()) != 1 || len(first.Owed()) != 1 {
		t.Errorf("got %t, %v, %v and %v", strangers, err, first.Unsettled(), first.Owed())
	}
}

func TestWritesAtTheSameTimeShareABatch(t *testing.T) {
	t.Parallel()
	log := &memory{}
	j := log.nextRun(t)
	var waits []func(context.Context) error
	for range 20 {
		waits = append(waits, j.Note(journal.Outcome{}))
	}
	var group sync.WaitGroup
	for _, wait := range waits {
		group.Go(func() {
			if err := wait(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if got := len(log.nextRun(t).Outcomes()); got != 20 || len(log.batches) != 1 {
		t.Errorf("got %d outcomes in %d batches", got, len(log.batches))
	}
}

func TestOnlyTheLastDigestsAreKept(t *testing.T) {
	t.Parallel()
	log := &memory{}
	j := log.nextRun(t)
	for i := range 1001 {
		must(t, j.Spend(t.Context(), fmt.Sprint(i)))
	}
	if j = log.nextRun(t); j.Spent("0") || !j.Spent("1") || !j.Spent("1000") {
		t.Error("want all but the first")
	}
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	t.Parallel()
	for batch, want := range map[string]string{
		`{"format":2,"entries":7}`:               "needs a newer fleet.vms",
		`{"format":1,"entries":[{"future":{}}]}`: "not valid",
		`{"version":4}`:                          "not a batch",
	} {
		log := &memory{batches: [][]byte{[]byte(batch)}}
		if _, err := journal.New(log, "").Load(log.read); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", batch, err, want)
		}
	}
}

// FuzzLoad holds that a compaction keeps the meaning of whatever was loaded.
func FuzzLoad(f *testing.F) {
	const at = `"address":"a.b","time":"2026-01-01T00:00:00Z"`
	for _, entries := range []string{
		`{"begin":{` + at + `}},{"owe":{` + at + `}},{"spend":"d"}`,
		`{"begin":{` + at + `}}]}` + "\n" + `{"format":1,"entries":[{"settle":{` + at + `}}`,
		`{"outcome":{"id":"1","changes":[{"edit":{"address":"a.b","object":{"provider":"provider[\"a/b\"]","attributes":{}}},"over":[""]}]}}`,
		`{"outcome":{"id":"1","changes":[{"edit":{"address":"a.b","object":null}}]}},{"saved":["1"]}`,
		`{"outcome":{"changes":[{}]}}`, `null`,
	} {
		f.Add([]byte(`{"format":1,"entries":[` + entries + `]}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		log := &memory{batches: bytes.Split(data, []byte("\n"))}
		j := journal.New(log, "")
		if _, err := j.Load(log.read); err != nil {
			return
		}
		must(t, j.Rewrite(t.Context()))
		next := log.nextRun(t)
		if len(next.Unsettled()) != len(j.Unsettled()) || len(next.Owed()) != len(j.Owed()) || len(next.Outcomes()) != len(j.Outcomes()) {
			t.Fatalf("it changed on the way: %s", log.batches)
		}
	})
}
