package ledger

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"fleet.vms/internal/fault"
)

const memosName = "memos"

// Memos are what runs have learnt and would else learn again, by key. Losing one loses no work, so they lie in a record
// of their own, which no other release needs to understand. Their owner alone knows what they mean.
type Memos struct {
	ledger *Ledger

	mu    sync.Mutex // held through a write; taken before any lock of the ledger
	all   map[string]json.RawMessage
	stale bool // their record is sealed with another key than the state
}

type memosRecord struct {
	Format int                        `json:"format"`
	Memos  map[string]json.RawMessage `json:"memos"`
}

// Memos returns those that lie beside the state. The first call reads them, if there are any.
func (l *Ledger) Memos(ctx context.Context) *Memos {
	l.readingMemos.Do(func() {
		l.memos.ledger = l
		l.memos.all = map[string]json.RawMessage{}
		if !slices.Contains(l.records.list(memosName), memosName) {
			return
		}
		var record memosRecord
		current, err := l.openRecord(ctx, memosName, &record)
		if err != nil {
			l.Warn(fault.New(fault.State, "What earlier runs have learnt is lost", "%s", describe(err)).
				Then("No work is lost, but a change that was found to be in vain is made once more."))
		}
		maps.Copy(l.memos.all, record.Memos)
		l.memos.stale = !current
	})
	return &l.memos
}

// Get returns a memo, or nil.
func (m *Memos) Get(key string) json.RawMessage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.all[key]
}

// Set stores a memo or, if it is nil, removes it. It writes only if that changes something, and never in check mode.
func (m *Memos) Set(ctx context.Context, key string, memo json.RawMessage) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Equal(m.all[key], memo) {
		return nil
	}
	m.all[key] = memo
	if memo == nil {
		delete(m.all, key)
	}
	return m.write(ctx)
}

// reseal follows tofu to a new salt, which spares later runs a second derivation. It also replaces what can't be read.
func (m *Memos) reseal(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.stale {
		return nil
	}
	return m.write(ctx)
}

func (m *Memos) write(ctx context.Context) error {
	m.stale = false
	switch {
	case m.ledger.ReadOnly:
		return nil
	case len(m.all) == 0:
		return m.ledger.putRecord(ctx, memosName, nil)
	}
	return m.ledger.putRecord(ctx, memosName, memosRecord{recordFormat, m.all})
}
