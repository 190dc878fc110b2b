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

// byKey is a JSON object.
type byKey = map[string]json.RawMessage

// Memos are what runs have learnt and would else learn again, by key. Losing one loses no work, so they lie in a record
// of their own, which no other release needs to understand. Their owner alone knows what they mean.
type Memos struct {
	ledger *Ledger

	mu    sync.Mutex // held through a write; taken before any lock of the ledger but saving
	all   byKey      // as this run knows them; nil until they are read
	found byKey      // as they were read
	stale bool       // their record is sealed with another key than the state
}

type memosRecord struct {
	Format int   `json:"format"`
	Memos  byKey `json:"memos"`
}

// Memos returns those that lie beside the state. The first call reads them, if there are any.
func (l *Ledger) Memos(ctx context.Context) *Memos {
	m := &l.memos
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.all != nil {
		return m
	}
	var err error
	if m.found, err = m.read(ctx); err != nil && !isRemoved(err) {
		l.Warn(fault.New(fault.State, "What earlier runs have learnt is lost", "%s", describe(err)).
			Then("No work is lost, but a change that was found to be in vain is made once more."))
	}
	m.all = maps.Clone(m.found)
	return m
}

// read returns an empty map with an error.
func (m *Memos) read(ctx context.Context) (byKey, error) {
	stored := byKey{}
	if !slices.Contains(m.ledger.records.list(memosName), memosName) {
		return stored, nil
	}
	var record memosRecord
	opened, err := m.ledger.openRecord(ctx, memosName, &record)
	maps.Copy(stored, record.Memos)
	m.stale = !opened.Current
	return stored, err
}

// forget has the next call of Memos read them again.
func (m *Memos) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.all = nil
}

// outdated reports whether another run has written them since they were read.
func (m *Memos) outdated(ctx context.Context) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.all == nil {
		return false
	}
	stored, _ := m.read(ctx) // What can't be read is as good as none.
	return !maps.EqualFunc(stored, m.found, slices.Equal)
}

// Get returns a memo, or nil.
func (m *Memos) Get(key string) json.RawMessage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.all[key]
}

// Set stores a memo or, if it is nil, removes it. It writes only if that changes something, and never in check mode.
func (m *Memos) Set(ctx context.Context, key string, memo json.RawMessage) error {
	return m.set(ctx, key, memo, func(_, _ json.RawMessage) json.RawMessage { return memo })
}

// Parts returns a memo that is an object by address, without the parts for what other runs have claimed.
func (m *Memos) Parts(key string) json.RawMessage {
	m.mu.Lock()
	defer m.mu.Unlock()
	if others := m.ledger.Others(); len(others) > 0 {
		parts := partsOf(m.all[key])
		for _, other := range others {
			maps.DeleteFunc(parts, func(address string, _ json.RawMessage) bool { return other.Changes.Has(address) })
		}
		put(m.all, key, joinParts(parts))
	}
	return m.all[key]
}

// SetParts is Set for such a memo. It leaves alone a part that another run has written since, unless we have claimed it.
func (m *Memos) SetParts(ctx context.Context, key string, memo json.RawMessage) error {
	return m.set(ctx, key, memo, func(known, stored json.RawMessage) json.RawMessage {
		before, after, merged, own := partsOf(known), partsOf(memo), partsOf(stored), m.ledger.own()
		touched := maps.Clone(before)
		maps.Copy(touched, after)
		for address := range touched {
			changed := !slices.Equal(before[address], after[address])
			if changed && (own.Changes.Has(address) || slices.Equal(before[address], merged[address])) {
				put(merged, address, after[address])
			}
		}
		return joinParts(merged)
	})
}

// set writes memo or, where runs share the lock, what merge makes of the one that we knew and the one that is stored.
func (m *Memos) set(
	ctx context.Context, key string, memo json.RawMessage, merge func(known, stored json.RawMessage) json.RawMessage,
) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.all[key]
	if slices.Equal(known, memo) {
		return nil
	}
	err := m.write(ctx, func(stored byKey) {
		if m.ledger.sharing {
			put(stored, key, merge(known, stored[key]))
		} else {
			put(stored, key, memo)
		}
	})
	if err == nil { // Else the next call tries again.
		put(m.all, key, memo)
	}
	return err
}

// reseal follows tofu to a new salt, which spares later runs a second derivation. It also replaces what can't be read.
func (m *Memos) reseal(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.stale {
		return nil
	}
	return m.write(ctx, func(byKey) {})
}

// write stores the memos as edit leaves them.
func (m *Memos) write(ctx context.Context, edit func(stored byKey)) error {
	l := m.ledger
	if l.ReadOnly {
		return nil
	}
	return l.use(ctx, func(ctx context.Context) error {
		return l.records.inTurn(ctx, func() error {
			stored := maps.Clone(m.all)
			if l.sharing {
				if err := l.records.relist(ctx); err != nil {
					return err
				}
				stored, _ = m.read(ctx) // If that is for a lost connection, the write fails too.
			}
			edit(stored)
			m.stale = false
			if len(stored) == 0 {
				return l.putRecord(ctx, memosName, nil)
			}
			return l.putRecord(ctx, memosName, memosRecord{recordFormat, stored})
		})
	})
}

func put(object byKey, key string, value json.RawMessage) {
	if value == nil {
		delete(object, key)
	} else {
		object[key] = value
	}
}

func partsOf(memo json.RawMessage) byKey {
	var parts byKey
	if json.Unmarshal(memo, &parts) != nil || parts == nil {
		return byKey{}
	}
	return parts
}

func joinParts(parts byKey) json.RawMessage {
	if len(parts) == 0 {
		return nil
	}
	memo, _ := json.Marshal(parts) //nolint:errchkjson // Its parts were read as JSON.
	return memo
}
