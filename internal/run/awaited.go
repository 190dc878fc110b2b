package run

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/tofu/addr"
)

const awaitedMemo = "awaited"

// awaited is the memo of the guests that were started and have not answered vms_ready since. Without it, the rerun
// after a failed wait would find no change, and end well.
type awaited struct {
	earlier map[string]absentee // as the run found it, by address

	mu      sync.Mutex
	now     map[string]absentee
	unsaved []string // removed since the last save
}

// absentee is one guest of the memo.
type absentee struct {
	proxmox.Identity        // zero until the guest is made
	Restarted        bool   `json:"restarted,omitempty"`
	Replaced         bool   `json:"replaced,omitempty"` // the next guest at its address takes over its Restarted
	Checks           string `json:"checks"`             // what it was to answer, with no secret
}

// readAwaited returns the memo with each guest at its present address, or the one that these items move it to.
// It leaves out the guests that are gone.
func readAwaited(ctx context.Context, l *ledger.Ledger, items []*review.Item) *awaited {
	a := &awaited{earlier: map[string]absentee{}, now: map[string]absentee{}}
	var stored map[string]absentee
	_ = json.Unmarshal(l.Memos(ctx).Parts(awaitedMemo), &stored) // What can't be read is as good as none.
	if len(stored) == 0 {
		return a
	}
	guests := proxmox.Identities(l.State())
	moves := map[string]string{}
	for _, it := range items {
		if it.MovedFrom != nil {
			moves[it.MovedFrom.String()] = it.Addr.String()
		}
	}
	for address, one := range stored {
		begun := func(op journal.Operation) bool { return op.Address == address }
		if now, found := guests.Find(address, one.Identity); found {
			address = now
		} else if _, taken := guests[address]; taken || slices.ContainsFunc(l.Journal().Operations(), begun) {
			one.Restarted = one.Replaced // It is a new guest, of a run that died.
		} else {
			continue
		}
		if moved, found := moves[address]; found {
			address = moved
		}
		a.earlier[address] = one
	}
	maps.Copy(a.now, a.earlier)
	return a
}

// addresses returns those of the guests that the run found on record.
func (a *awaited) addresses() (all []addr.Instance) {
	for address := range a.earlier {
		if at, err := addr.ParseInstance(address); err == nil {
			all = append(all, at)
		}
	}
	return all
}

func (a *awaited) wasEarlier(at addr.Instance) bool {
	_, found := a.earlier[at.String()]
	return found
}

func (a *awaited) restartedEarlier(at addr.Instance) bool { return a.earlier[at.String()].Restarted }

// restarted returns the addresses of the guests that have not answered since an earlier run restarted them.
func (a *awaited) restarted() map[string]bool {
	all := map[string]bool{}
	for address, one := range a.earlier {
		if one.Restarted {
			all[address] = true
		}
	}
	return all
}

func (a *awaited) add(at addr.Instance, checks string, restarted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	one := a.now[at.String()]
	one.Checks = checks
	one.Restarted = one.Restarted || restarted
	a.now[at.String()] = one
}

func (a *awaited) addReplaced(at addr.Instance, checks string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	one := a.now[at.String()]
	one.Checks, one.Restarted, one.Replaced = checks, true, true
	a.now[at.String()] = one
}

// giveUp has the run go on as if a guest had never been on record. It is for before the apply.
func (a *awaited) giveUp(at addr.Instance) {
	delete(a.earlier, at.String())
	a.remove(at)
}

func (a *awaited) remove(at addr.Instance) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, found := a.now[at.String()]; found {
		delete(a.now, at.String())
		a.unsaved = append(a.unsaved, at.String())
	}
}

// save writes only if something differs, and also for a run that was told to stop.
func (a *awaited) save(ctx context.Context, l *ledger.Ledger) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unsaved = nil
	var memo json.RawMessage
	if len(a.now) > 0 {
		for address, id := range proxmox.Identities(l.State()) {
			if one, found := a.now[address]; found {
				one.Identity = id
				a.now[address] = one
			}
		}
		memo, _ = json.Marshal(a.now) //nolint:errchkjson // It holds only strings, numbers and booleans.
	}
	return l.Memos(ctx).SetParts(context.WithoutCancel(ctx), awaitedMemo, memo)
}

// saveUnlocked takes the lock once more, for a moment, to strike out the guests that have answered since the unlock.
// It waits for no other run and tells of no failure: the next run then asks those guests once, and does it.
func (a *awaited) saveUnlocked(ctx context.Context, options ledger.Options) {
	if len(a.unsaved) == 0 || ctx.Err() != nil {
		return
	}
	options.LockTimeout, options.Progress, options.Warn = 0, nil, nil
	l, err := ledger.Open(ctx, options)
	if err != nil {
		return
	}
	defer func() { _ = l.Close(ctx) }()
	a.now = readAwaited(ctx, l, nil).now // Another run may have added to it.
	for _, address := range a.unsaved {
		delete(a.now, address)
	}
	_ = a.save(ctx, l)
}
