package run

import (
	"context"
	"encoding/json"
	"maps"
	"sync"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/tofu/addr"
)

const awaitedMemo = "awaited"

// awaited is the memo of the guests that were started and have not answered vms_ready since. Without it, the rerun
// after a failed wait would find no change, and end well. A nil one is that of a run with no vms_ready.
type awaited struct {
	earlier map[string]bool // as the run found it: by address, whether the guest was restarted

	mu      sync.Mutex
	now     map[string]bool
	unsaved []string // removed since the last save
}

func readAwaited(ctx context.Context, l *ledger.Ledger) *awaited {
	a := &awaited{now: map[string]bool{}}
	_ = json.Unmarshal(l.Memos(ctx).Get(awaitedMemo), &a.earlier) // What can't be read is as good as none.
	maps.Copy(a.now, a.earlier)
	return a
}

func (a *awaited) wasEarlier(at addr.Instance) bool {
	if a == nil {
		return false
	}
	_, found := a.earlier[at.String()]
	return found
}

func (a *awaited) restartedEarlier(at addr.Instance) bool { return a.earlier[at.String()] }

func (a *awaited) add(at addr.Instance, restarted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.now[at.String()] = a.now[at.String()] || restarted
}

func (a *awaited) remove(at addr.Instance) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, found := a.now[at.String()]; found {
		delete(a.now, at.String())
		a.unsaved = append(a.unsaved, at.String())
	}
}

// save writes only if something differs, and also for a run that was told to stop.
func (a *awaited) save(ctx context.Context, l *ledger.Ledger) error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unsaved = nil
	var memo json.RawMessage
	if len(a.now) > 0 {
		memo, _ = json.Marshal(a.now) //nolint:errchkjson // It holds only strings and booleans.
	}
	return l.Memos(ctx).Set(context.WithoutCancel(ctx), awaitedMemo, memo)
}

// saveUnlocked takes the lock once more, for a moment, to strike out the guests that have answered since the unlock.
// It waits for no other run and tells of no failure: the next run then asks those guests once, and does it.
func (a *awaited) saveUnlocked(ctx context.Context, options ledger.Options) {
	if a == nil || len(a.unsaved) == 0 || ctx.Err() != nil {
		return
	}
	options.LockTimeout, options.Progress, options.Warn = 0, nil, nil
	l, err := ledger.Open(ctx, options)
	if err != nil {
		return
	}
	defer func() { _ = l.Close(ctx) }()
	a.now = readAwaited(ctx, l).now // Another run may have added to it.
	for _, address := range a.unsaved {
		delete(a.now, address)
	}
	_ = a.save(ctx, l)
}
