// Package journal remembers what a run is about to do, what came of it and what
// it still owes, so that the next run can finish the work of one that died. It
// does not know where its entries are kept, nor how they are sealed.
package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"fleet.vms/internal/storage/state"
)

// Intent is a change that was begun and may or may not have happened.
type Intent struct {
	Address  string          `json:"address"`
	Action   string          `json:"action"`
	Provider string          `json:"provider,omitempty"`
	Who      string          `json:"who,omitempty"`
	Time     time.Time       `json:"time"`
	Detail   json.RawMessage `json:"detail,omitempty"` // the adapter's own
}

// Restart is owed to a VM whose settings were changed while it ran.
type Restart struct {
	Address string          `json:"address"`
	Reasons []string        `json:"reasons,omitempty"`
	Time    time.Time       `json:"time"`
	Detail  json.RawMessage `json:"detail,omitempty"` // the adapter's own
}

// Outcome is edits that belong together and that the saved state may lack.
type Outcome struct {
	ID      string   `json:"id"`
	Lineage string   `json:"lineage,omitempty"` // of the saved state; "" if there was none yet
	Changes []Change `json:"changes"`
}

// Change is an edit, with the fingerprints of the objects that it may replace.
// Any other object at its address was written by someone else.
type Change struct {
	Edit state.Edit `json:"edit"`
	Over []string   `json:"over"`
}

// Journal is safe for concurrent use. Its writes are durable on return, and
// those made at the same time share one write to the log.
type Journal struct {
	log Log
	who string
	run string // tells our batches from those of other runs

	writing sync.Mutex // held while the log is used; taken before mu

	mu      sync.Mutex
	content content
	queue   []*pending
	runs    map[string]bool // whose batches the log has held
	untidy  bool            // the log holds more than a compaction would write
}

// New returns an empty journal that writes to log in the name of who.
func New(log Log, who string) *Journal {
	run := rand.Text()
	return &Journal{log: log, who: who, run: run, content: newContent(), runs: map[string]bool{run: true}}
}

// Begin records that a change is about to start, in place of any earlier intent
// for its address. It succeeds only while the state's lock is held.
func (j *Journal) Begin(ctx context.Context, intent Intent) error {
	intent.Who = j.who
	j.mu.Lock()
	intent.Time = after(j.content.intents[intent.Address].Time)
	j.mu.Unlock()
	return j.promise(ctx, entry{Begin: &intent})
}

// Settle records that the intent for an address, if there is one, needs no more attention.
func (j *Journal) Settle(ctx context.Context, address string) error {
	intent, open := j.Intent(address)
	if !open {
		return nil
	}
	return j.commit(ctx, j.note(entry{Settle: &reference{address, intent.Time}}))
}

// Intent returns the unsettled intent for an address.
func (j *Journal) Intent(address string) (Intent, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	intent, open := j.content.intents[address]
	return intent, open
}

// Unsettled returns the open intents, sorted by address.
func (j *Journal) Unsettled() []Intent {
	j.mu.Lock()
	defer j.mu.Unlock()
	return sortedValues(j.content.intents)
}

// Owe records a restart that is still to be done, in place of any earlier one for
// its address. It fills in the time, and succeeds only while the state's lock is held.
func (j *Journal) Owe(ctx context.Context, restart Restart) error {
	j.mu.Lock()
	restart.Time = after(j.content.restarts[restart.Address].Time)
	j.mu.Unlock()
	return j.promise(ctx, entry{Owe: &restart})
}

// Pay records that the restart owed to an address, if there is one, is no longer owed.
func (j *Journal) Pay(ctx context.Context, address string) error {
	j.mu.Lock()
	restart, owed := j.content.restarts[address]
	j.mu.Unlock()
	if !owed {
		return nil
	}
	return j.commit(ctx, j.note(entry{Pay: &reference{address, restart.Time}}))
}

// Owed returns the owed restarts, sorted by address.
func (j *Journal) Owed() []Restart {
	j.mu.Lock()
	defer j.mu.Unlock()
	return sortedValues(j.content.restarts)
}

// Spend records that the plan with this digest was applied. It succeeds only while the state's lock is held.
func (j *Journal) Spend(ctx context.Context, digest string) error {
	if j.Spent(digest) {
		return nil
	}
	return j.promise(ctx, entry{Spend: digest})
}

// Spent reports whether digest is among the last thousand that were spent.
func (j *Journal) Spent(digest string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Contains(j.content.spent, digest)
}

// Note adds an outcome at once, and gives it an ID. It is durable when wait
// returns nil, and no later than any entry that is made after it.
func (j *Journal) Note(outcome Outcome) (wait func(context.Context) error) {
	outcome.ID = rand.Text()
	p := j.note(entry{Outcome: &outcome})
	return func(ctx context.Context) error { return j.commit(ctx, p) }
}

// Outcomes returns those that are not known to be in the saved state, oldest first.
func (j *Journal) Outcomes() []Outcome {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.content.outcomes)
}

// Saved records that the saved state has taken account of these outcomes, so that they are never replayed.
func (j *Journal) Saved(ctx context.Context, outcomes []Outcome) error {
	if len(outcomes) == 0 {
		return nil
	}
	ids := make([]string, len(outcomes))
	for i, o := range outcomes {
		ids[i] = o.ID
	}
	return j.commit(ctx, j.note(entry{Saved: ids}))
}

// Take adds the intents, restarts and digests of a journal whose state has moved here.
func (j *Journal) Take(ctx context.Context, from *Journal) error {
	from.mu.Lock()
	entries := from.content.lasting()
	from.mu.Unlock()
	j.mu.Lock()
	for _, e := range entries {
		j.content.apply(e)
	}
	j.mu.Unlock()
	return j.Rewrite(ctx)
}

// Clear drops the intents and restarts, once another journal has taken them.
func (j *Journal) Clear(ctx context.Context) error {
	j.mu.Lock()
	clear(j.content.intents)
	clear(j.content.restarts)
	j.mu.Unlock()
	return j.Rewrite(ctx)
}

// after returns the time now, or just after earlier if the clock that gave that was ahead of ours.
func after(earlier time.Time) time.Time {
	if now := time.Now().UTC(); now.After(earlier) {
		return now
	}
	return earlier.Add(time.Nanosecond)
}

func sortedValues[T any](m map[string]T) []T {
	var list []T
	for _, key := range slices.Sorted(maps.Keys(m)) {
		list = append(list, m[key])
	}
	return list
}
