package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// promiseTries bounds how often a promise waits for a lock that keeps being lost.
const promiseTries = 3

// Log keeps a journal's batches. A batch is one line of JSON, and is kept whole
// or not at all. A write goes on when its context is cancelled, within a bound
// of its own: it may carry the entries of several callers.
type Log interface {
	// Ready waits until the state's lock is held and a change may start.
	Ready(ctx context.Context) error
	// Append adds a batch. It fails unless the state's lock is held.
	Append(ctx context.Context, batch []byte) error
	// Spill keeps a batch on this machine, lock or no lock, for when Append fails.
	Spill(ctx context.Context, batch []byte) error
	// Replace puts one batch, or none if it is nil, in place of all that were loaded or appended.
	Replace(ctx context.Context, batch []byte) error
}

// pending is an entry on its way to the log. A promise says what is going to
// happen, and counts only once written under the lock. Any other entry is a
// fact: it counts at once, and is kept wherever it can be.
type pending struct {
	entry   entry
	promise bool
	done    bool  // guarded by Journal.writing
	err     error // likewise
}

func (j *Journal) note(e entry) *pending {
	j.mu.Lock()
	defer j.mu.Unlock()
	p := &pending{entry: e}
	j.content.apply(e)
	j.queue = append(j.queue, p)
	j.untidy = true
	return p
}

func (j *Journal) promise(ctx context.Context, e entry) (err error) {
	if _, err := json.Marshal(e); err != nil {
		return fmt.Errorf("encoding a journal entry: %w", err)
	}
	for range promiseTries {
		if err := j.log.Ready(ctx); err != nil {
			return err
		}
		p := &pending{entry: e, promise: true}
		j.mu.Lock()
		j.queue = append(j.queue, p)
		j.mu.Unlock()
		if err = j.commit(ctx, p); err == nil {
			break
		}
	}
	return err
}

// commit returns once p is written, by this call or by one that took it along.
func (j *Journal) commit(ctx context.Context, p *pending) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if !p.done {
		j.flush(ctx)
	}
	return p.err
}

func (j *Journal) flush(ctx context.Context) {
	j.mu.Lock()
	queue := j.queue
	j.queue = nil
	j.untidy = true
	j.mu.Unlock()

	facts := slices.DeleteFunc(slices.Clone(queue), func(p *pending) bool { return p.promise })
	var spillErr error
	err := j.write(ctx, j.log.Append, queue)
	if err != nil && len(facts) > 0 {
		if spillErr = j.write(ctx, j.log.Spill, facts); spillErr != nil {
			spillErr = errors.Join(err, spillErr)
		}
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	for _, p := range queue {
		p.done = true
		p.err = spillErr
		if p.promise {
			p.err = err
			if err == nil {
				j.content.apply(p.entry)
			}
		}
	}
	if spillErr != nil {
		j.queue = append(facts, j.queue...) // No later entry may be written without them.
	}
}

func (j *Journal) write(ctx context.Context, to func(context.Context, []byte) error, queue []*pending) error {
	entries := make([]entry, len(queue))
	for i, p := range queue {
		entries[i] = p.entry
	}
	text, err := j.encode(entries)
	if err != nil {
		return err
	}
	return to(ctx, text)
}

func (j *Journal) encode(entries []entry) ([]byte, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(batch{Format: formatOf(entries), Run: j.run, Entries: entries})
	if err != nil {
		return nil, fmt.Errorf("encoding the journal: %w", err)
	}
	return text, nil
}

// DamagedError says that a batch can't be understood.
type DamagedError struct {
	Batch int // its index
	Err   error
}

func (e *DamagedError) Error() string { return e.Err.Error() }

// Load replaces the journal's content by the batches that read returns, oldest
// first, while no write is under way. It reports whether any is from a run that
// this journal had not met: on a second Load, one that wrote in between.
func (j *Journal) Load(read func() ([][]byte, error)) (strangers bool, err error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	texts, err := read()
	if err != nil {
		return false, err
	}
	batches := make([]batch, len(texts))
	for i, text := range texts {
		if batches[i], err = decodeBatch(text); err != nil {
			return false, &DamagedError{Batch: i, Err: err}
		}
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	j.content = newContent()
	count := 0
	for _, b := range batches {
		strangers = strangers || !j.runs[b.Run]
		j.runs[b.Run] = true
		count += len(b.Entries)
		for _, e := range b.Entries {
			j.content.apply(e)
		}
	}
	j.untidy = len(batches) > 1 || len(j.queue) > 0 || count != len(j.content.entries())
	for _, p := range j.queue {
		if !p.promise {
			j.content.apply(p.entry)
		}
	}
	return strangers, nil
}

// Untidy reports whether the log holds more than what is still open.
func (j *Journal) Untidy() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.untidy
}

// Compact rewrites the log if it holds more than what is still open.
func (j *Journal) Compact(ctx context.Context) error {
	if !j.Untidy() {
		return nil
	}
	return j.Rewrite(ctx)
}

// Rewrite replaces the log by one batch with what is still open, or by nothing.
func (j *Journal) Rewrite(ctx context.Context) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	entries := j.content.entries()
	j.mu.Unlock()
	text, err := j.encode(entries)
	if err != nil {
		return err
	}
	if err := j.log.Replace(ctx, text); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.untidy = len(j.queue) > 0
	return nil
}
