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

func write(t *testing.T, j *journal.Journal, op journal.Operation) journal.Operation {
	t.Helper()
	op, err := j.Write(t.Context(), op)
	must(t, err)
	return op
}

func create(address string) journal.Operation {
	return journal.Operation{Kind: "create", Address: address}
}

func restart(address string) journal.Operation {
	return journal.Operation{Kind: journal.Restart, Address: address, Reasons: []string{"cores"}}
}

func TestWhatIsOpenLastsAcrossRunsAndCompaction(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), &memory{}
	j := log.nextRun(t)
	must(t, j.Close(ctx, create("a"), restart("a")), j.Compact(ctx))
	if log.batches != nil {
		t.Fatal("a run with nothing to do wrote")
	}
	next := write(t, j, create("a"))
	next.Kind, next.Detail = "update", json.RawMessage(`{"id":1}`)
	write(t, j, next)
	write(t, j, restart("a"))
	must(t, j.Close(ctx, write(t, j, create("b")), write(t, j, restart("b"))), j.Spend(ctx, "digest"))
	for _, batches := range []int{7, 1} {
		j = log.nextRun(t)
		open := j.Operations()
		if len(log.batches) != batches || len(open) != 2 || !j.Spent("digest") || j.Spent("other") {
			t.Fatalf("from %d batches: got %+v", len(log.batches), open)
		}
		owed, update := open[0], open[1]
		if update.Kind != "update" || update.Who != "someone" || string(update.Detail) != `{"id":1}` || owed.Reasons[0] != "cores" {
			t.Fatalf("got %+v", open)
		}
		must(t, j.Compact(ctx))
	}
}

func TestFormatTwoIsWrittenOnlyWhileItIsNeeded(t *testing.T) {
	t.Parallel()
	for name, second := range map[string]journal.Operation{
		"another object's change at one address":  create("a"),
		"another object's restart at one address": restart("a"),
		"a kind that format 1 lacks":              {Kind: "rebuild", Address: "b"},
	} {
		log := &memory{}
		j := log.nextRun(t)
		want := func(format string, open int) {
			t.Helper()
			must(t, j.Compact(t.Context()))
			if got := log.nextRun(t).Operations(); len(got) != open || !bytes.HasPrefix(log.batches[0], []byte(format)) {
				t.Errorf("%s: want %d open in %s, got %s", name, open, format, log.batches)
			}
		}
		write(t, j, create("a"))
		write(t, j, restart("a"))
		want(`{"format":1,`, 2)
		second = write(t, j, write(t, j, second))
		want(`{"format":2,`, 3)
		must(t, j.Close(t.Context(), second))
		want(`{"format":1,`, 2)
	}
}

// This text must never change: it is what users have stored in format 2.
const formatTwo = `{"format":2,"run":"R","entries":[
{"begin":{"address":"a","action":"create","time":"2026-12-25T08:00:00Z"}},
{"open":{"kind":"update","address":"a","key":"K","who":"w","time":"2026-12-25T09:00:00Z","detail":{"vmid":101}}},
{"open":{"kind":"restart","address":"a","key":"L","time":"2026-12-25T09:00:00Z"}},
{"close":{"kind":"restart","address":"a","key":"L","time":"2026-12-25T09:00:00Z"}}]}`

func TestFormatTwoIsRead(t *testing.T) {
	t.Parallel()
	open := (&memory{batches: [][]byte{[]byte(formatTwo)}}).nextRun(t).Operations()
	if len(open) != 2 || open[0].Kind != "create" || open[1].Key != "K" || string(open[1].Detail) != `{"vmid":101}` {
		t.Errorf("got %+v", open)
	}
}

func TestAMoveLeavesAnotherObjectsOperationAlone(t *testing.T) {
	t.Parallel()
	log := &memory{}
	j := log.nextRun(t)
	write(t, j, restart("b"))
	old := write(t, j, restart("a"))
	write(t, j, old.At("b"))
	must(t, j.Close(t.Context(), old))
	if open := log.nextRun(t).Operations(); len(open) != 2 || open[0].Address != "b" {
		t.Errorf("got %+v", open)
	}
}

func TestWithoutTheLockPromisesFailAndFactsAreSpilled(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), &memory{}
	j := log.nextRun(t)
	op := write(t, j, create("a"))
	log.down = true
	if _, err := j.Write(ctx, create("b")); !errors.Is(err, errDown) || len(j.Operations()) != 1 {
		t.Fatalf("got %v and %v", err, j.Operations())
	}
	log.full = true
	if err := j.Note(journal.Outcome{})(ctx); !errors.Is(err, errDown) {
		t.Fatalf("an outcome that is nowhere gave %v", err)
	}
	log.full = false
	must(t, j.Close(ctx, op))
	if next := log.nextRun(t); len(next.Operations()) != 0 || len(next.Outcomes()) != 1 {
		t.Errorf("got %v and %v: an intent must not be settled without its outcome", next.Operations(), next.Outcomes())
	}
}

func TestALateSettlementLeavesANewerIntentOpen(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), &memory{}
	first := log.nextRun(t)
	change, owed := write(t, first, create("a")), write(t, first, restart("a"))
	second := log.nextRun(t)
	write(t, second, change)
	write(t, second, owed)
	log.down = true
	must(t, first.Close(ctx, change, owed))
	strangers, err := first.Load(log.read)
	if err != nil || !strangers || len(first.Operations()) != 2 {
		t.Errorf("got %t, %v and %v", strangers, err, first.Operations())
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
		`{"format":3,"entries":7}`:               "needs a newer fleet.vms",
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
		`{"open":{"kind":"update","key":"k",` + at + `}},{"close":{"kind":"restart",` + at + `}}`,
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
		if len(next.Operations()) != len(j.Operations()) || len(next.Outcomes()) != len(j.Outcomes()) {
			t.Fatalf("it changed on the way: %s", log.batches)
		}
	})
}
