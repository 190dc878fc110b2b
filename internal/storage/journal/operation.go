package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"time"
)

// Kind says what an operation does: a restart, or an action of a plan such as "create".
type Kind string

// Restart brings in settings that were written while a guest ran.
const Restart Kind = "restart"

// Operation is work that may outlive the run that began it. It stays open until a run sees its end.
type Operation struct {
	Kind    Kind   `json:"kind"`
	Address string `json:"address"` // where its object was when it was last written
	// Key is set only while another operation, which is another object's, has the same address.
	Key      string          `json:"key,omitempty"`
	Provider string          `json:"provider,omitempty"`
	Reasons  []string        `json:"reasons,omitempty"`
	Who      string          `json:"who,omitempty"`
	Time     time.Time       `json:"time"`             // when it was last written; zero if it never was
	Detail   json.RawMessage `json:"detail,omitempty"` // its step and its data, which its owner alone reads
}

// Instance returns its Address without the key of a deposed object.
func (op Operation) Instance() string { return deposedKey.ReplaceAllString(op.Address, "") }

var deposedKey = regexp.MustCompile(` \(deposed [^()]*\)$`)

// slot is where an operation is kept. An address has one for a plan's change,
// one for each other kind, such as a restart, and more by key.
type slot struct {
	address string
	kind    Kind // "" for a plan's change
	key     string
}

// isChange reports whether the kind is an action of a plan.
func (k Kind) isChange() bool {
	return slices.Contains([]Kind{"create", "update", "replace", "delete"}, k)
}

func (op Operation) slot() slot {
	if op.Kind.isChange() {
		return slot{address: op.Address, key: op.Key}
	}
	return slot{op.Address, op.Kind, op.Key}
}

// Write records an operation, and returns it as it was stored. One that came from the journal takes
// its own place, as its next step. A new one, which has no Time, never takes another's.
// It succeeds only while the state's lock is held.
func (j *Journal) Write(ctx context.Context, op Operation) (Operation, error) {
	j.mu.Lock()
	if _, taken := j.content.operations[op.slot()]; taken && op.Time.IsZero() {
		op.Key = rand.Text()
	}
	op.Time = after(j.content.operations[op.slot()].Time)
	j.mu.Unlock()
	op.Who = j.who
	return op, j.promise(ctx, opening(op))
}

// At returns the operation as a new one at another address. Write that before closing the
// old one, so that a crash leaves it at both and never at none.
func (op Operation) At(address string) Operation {
	op.Address, op.Key, op.Time = address, "", time.Time{}
	return op
}

// Close records that operations have ended. It passes over one that is closed, or has been written again since.
func (j *Journal) Close(ctx context.Context, operations ...Operation) error {
	var last *pending
	for _, op := range operations {
		j.mu.Lock()
		open := j.content.holds(op)
		j.mu.Unlock()
		if open {
			last = j.note(closing(op))
		}
	}
	if last == nil {
		return nil
	}
	return j.commit(ctx, last)
}

// RewriteWithout closes operations and tidies the log in one write.
func (j *Journal) RewriteWithout(ctx context.Context, operations []Operation) error {
	if len(operations) == 0 {
		return nil
	}
	j.mu.Lock()
	for _, op := range operations {
		j.content.apply(closing(op))
	}
	j.mu.Unlock()
	return j.Rewrite(ctx)
}

// Operations returns those that are open, sorted by address.
func (j *Journal) Operations() []Operation {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.content.sorted()
}

// Unsettled reports whether a change of the object at an address was begun, and has not been seen to end.
func (j *Journal) Unsettled(address string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, open := j.content.operations[slot{address: address}]
	return open
}

func (c *content) holds(op Operation) bool {
	stored, open := c.operations[op.slot()]
	return open && stored.Time.Equal(op.Time)
}

func (c *content) sorted() []Operation {
	return slices.SortedFunc(maps.Values(c.operations), func(a, b Operation) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	})
}

// after returns the time now, or just after earlier if the clock that gave that was ahead of ours.
func after(earlier time.Time) time.Time {
	if now := time.Now().UTC(); now.After(earlier) {
		return now
	}
	return earlier.Add(time.Nanosecond)
}
