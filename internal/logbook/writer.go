package logbook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/ledger"
)

// Writer keeps one entry up to date. No fault of its own fails a run: it warns, once, at the end.
type Writer struct {
	ledger *ledger.Ledger
	name   string
	began  time.Time
	stored []byte // the entry as it was last written, without the time of its end
}

// Begin writes the entry of a run that is about to make its first change.
func Begin(ctx context.Context, l *ledger.Ledger, e Entry) *Writer {
	w := &Writer{ledger: l, name: l.NewLogName(), began: time.Now().UTC()}
	e.Outcome = Unfinished
	w.Update(ctx, e)
	return w
}

// Update rewrites the entry under the lock. A failure is left for End or EndUnlocked to make good.
func (w *Writer) Update(ctx context.Context, e Entry) {
	_ = w.write(e, func(text []byte) error { return w.ledger.PutLog(ctx, w.name, text) })
}

// End writes the entry for the last time, under the lock.
func (w *Writer) End(ctx context.Context, e Entry) {
	w.warn(w.write(e, func(text []byte) error { return w.ledger.PutLog(ctx, w.name, text) }))
}

// EndUnlocked is End for a ledger that is closed. It writes nothing if the last update has said it all.
func (w *Writer) EndUnlocked(ctx context.Context, e Entry) {
	w.warn(w.write(e, func(text []byte) error {
		keptHere, err := w.ledger.PutLogLate(ctx, w.name, text)
		if keptHere {
			w.ledger.Progress("The log gets this run's outcome with the next apply from this machine")
		}
		return err
	}))
}

// In returns a writer of the same entry in the ledger that the log was migrated to.
func (w *Writer) In(l *ledger.Ledger) *Writer {
	return &Writer{ledger: l, name: w.name, began: w.began}
}

func (w *Writer) write(e Entry, put func(text []byte) error) error {
	e.Began, e.Who = w.began, w.ledger.Who
	if e.Changes == nil {
		e.Changes = []Change{}
	}
	content, err := json.Marshal(e)
	if err != nil || bytes.Equal(content, w.stored) {
		return err
	}
	if e.Outcome != Unfinished && e.Outcome != Waiting {
		e.Ended = time.Now().UTC()
	}
	for shorter := range shortenings(e) {
		var text []byte
		if text, err = json.Marshal(shorter); err == nil {
			err = put(text)
		}
		if !errors.Is(err, ledger.ErrLogTooLarge) {
			break
		}
	}
	if err == nil {
		w.stored = content
	}
	return err
}

func (w *Writer) warn(err error) {
	if err != nil {
		w.ledger.Warn(fault.New(fault.State, "The log is incomplete",
			"This run's entry could not be written. %s", Sentences(fault.All(err))[0]).
			Then("Nothing else is lost. Check that the records beside %s can be written.", w.ledger.Location))
	}
}

// Sentences returns each fault without its advice, which is out of date by the time that the log is read.
func Sentences(faults fault.List) []string {
	var texts []string
	for _, f := range faults.Distinct() {
		texts = append(texts, strings.TrimSpace(strings.TrimSuffix(f.Summary, ".")+". "+f.Detail))
	}
	return texts
}
