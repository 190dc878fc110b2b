// Package journal remembers the operations that are open, and the outcomes that the saved state
// may lack, so that the next run can finish the work of one that died. It does not know what an
// operation's detail means, where its entries are kept, nor how they are sealed.
//
// It writes the oldest format that can hold an entry, so that an earlier release can take over
// whenever it would understand what is open.
package journal

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"fleet.vms/internal/storage/state"
)

// Outcome is edits that belong together and that the saved state may lack.
type Outcome struct {
	ID      string   `json:"id"`
	Lineage string   `json:"lineage,omitempty"` // of the saved state; "" if there was none yet
	Changes []Change `json:"changes"`
	// Of names the create that it came of. Reading it beside that create clears this.
	Of *reference `json:"of,omitempty"`
}

// Overtaken reports whether another run settled the outcome's create without it, as when it was
// spilled on one machine. Its object may have been destroyed since, which leaves no trace in the state.
func (o Outcome) Overtaken() bool { return o.Of != nil }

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
	noted   map[string]bool // the IDs of our own outcomes
	untidy  bool            // the log holds more than a compaction would write
}

// New returns an empty journal that writes to log in the name of who.
func New(log Log, who string) *Journal {
	run := rand.Text()
	return &Journal{
		log: log, who: who, run: run, content: newContent(), runs: map[string]bool{run: true}, noted: map[string]bool{},
	}
}

// Run returns what tells this journal's batches from those of other runs.
func (j *Journal) Run() string { return j.run }

// Meet has Load take the batches of another run for no stranger's.
func (j *Journal) Meet(run string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.runs[run] = true
}

// Noted reports whether an outcome is this run's own.
func (j *Journal) Noted(o Outcome) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.noted[o.ID]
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
	outcome.Of = j.createOf(outcome)
	j.mu.Lock()
	j.noted[outcome.ID] = true
	j.mu.Unlock()
	p := j.note(entry{Outcome: &outcome})
	return func(ctx context.Context) error { return j.commit(ctx, p) }
}

// createOf returns the open create whose object an outcome stores, or nil.
func (j *Journal) createOf(outcome Outcome) *reference {
	if len(outcome.Changes) != 1 || outcome.Changes[0].Edit.Object == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	op := j.content.operations[slot{address: outcome.Changes[0].Edit.Addr.String()}]
	if op.Kind != "create" {
		return nil
	}
	return &reference{op.Address, op.Time}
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

// Take adds the operations and digests of a journal whose state has moved here.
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

// Clear drops the operations, once another journal has taken them.
func (j *Journal) Clear(ctx context.Context) error {
	j.mu.Lock()
	clear(j.content.operations)
	j.mu.Unlock()
	return j.Rewrite(ctx)
}
