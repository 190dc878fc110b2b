package run

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const firedMemo = "fired"

// fired is the memo of the objects whose replace_triggered_by has fired, and whose turn has not come.
//
// A trigger fires only in the plan that changes it. OpenTofu destroys what it replaces before that change, but a roll
// changes it first, and may then stop, or go on in another batch. A taint would tell the next plan too, but would have
// OpenTofu destroy a guest whatever the configuration says by then, and skip its destroy provisioners.
type fired struct {
	ledger *ledger.Ledger
	stored map[string]condemned // each object of the state that the run found on record, by address

	mu       sync.Mutex
	now      map[string]condemned
	awaiting map[*plan.Change][]addr.Instance // by trigger: the replaces that it calls for
	begun    map[string]bool                  // by key
}

// condemned tells an object of the memo from its successor, which OpenTofu may have made.
type condemned struct {
	Guest proxmox.Identity `json:"guest,omitzero"`
	ID    json.RawMessage  `json:"id,omitempty"` // of any other object
}

func condemn(at addr.Instance, stored json.RawMessage, guests proxmox.IdentityByAddress) condemned {
	if id, isGuest := guests[at.String()]; isGuest {
		return condemned{Guest: id}
	}
	var attributes struct {
		ID json.RawMessage `json:"id"`
	}
	_ = json.Unmarshal(stored, &attributes) // With no id, its address has to do.
	return condemned{ID: attributes.ID}
}

// readFired leaves out the objects that the state no longer has. A guest is followed to its present address.
func readFired(ctx context.Context, l *ledger.Ledger) *fired {
	f := &fired{
		ledger: l, stored: map[string]condemned{}, now: map[string]condemned{},
		awaiting: map[*plan.Change][]addr.Instance{}, begun: map[string]bool{},
	}
	var memo map[string]condemned
	_ = json.Unmarshal(l.Memos(ctx).Parts(firedMemo), &memo) // What can't be read is as good as none.
	if len(memo) == 0 {
		return f
	}
	s := l.State()
	guests := proxmox.Identities(s)
	for address, one := range memo {
		// Another server may have its VMID too, so only a MAC can tell of a new address.
		at, found := guests.Find(address, one.Guest)
		if found && (at == address || len(one.Guest.MACs) > 0 && len(guests[at].MACs) > 0) {
			f.stored[at] = one
		}
	}
	for _, o := range s.Objects() {
		one, found := memo[o.Addr.String()]
		byID := found && o.Deposed == "" && one.Guest.VMID == 0
		if byID && slices.Equal(one.ID, condemn(o.Addr, o.Attributes, guests).ID) {
			f.stored[o.Addr.String()] = one
		}
	}
	maps.Copy(f.now, f.stored)
	return f
}

func (f *fired) addresses() map[string]bool {
	all := map[string]bool{}
	for address := range f.stored {
		all[address] = true
	}
	return all
}

// await has an object put on record when its trigger begins to change. It is for before the apply.
func (f *fired) await(trigger *plan.Change, at addr.Instance) {
	f.awaiting[trigger] = append(f.awaiting[trigger], at)
}

// follow has the memo follow a plan that is about to be applied: its moves, and the replaces that it calls off.
func (f *fired) follow(ctx context.Context, items []*review.Item, adopts bool) error {
	isRoll := slices.ContainsFunc(items, rolls)
	for _, it := range items { // apart, since one may move to where another was
		if it.MovedFrom != nil && it.Deposed == "" {
			delete(f.now, it.MovedFrom.String())
		}
	}
	for _, it := range items {
		if it.Deposed != "" {
			continue
		}
		if isRoll && it.TriggeredBy != nil && it.Action == plan.Replace {
			f.await(it.TriggeredBy, it.Addr)
		}
		if from := it.MovedFrom; from != nil {
			if one, found := f.stored[from.String()]; found {
				f.now[it.Key()] = one
			}
		}
		calledOff := it.Action == plan.Create || it.Action == plan.Update || it.Action == plan.Keep && !isUnread(it)
		if calledOff && !adopts {
			delete(f.now, it.Key())
		}
	}
	return f.save(ctx)
}

// begin is called before each step of a change, whose object has this value now.
func (f *fired) begin(ctx context.Context, c *plan.Change, now cty.Value) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.IsNull() { // Its successor may get the same VMID and MACs, and must never pass for it.
		delete(f.now, c.Key())
	}
	if !f.begun[c.Key()] && len(f.awaiting[c]) > 0 {
		s := f.ledger.State()
		guests := proxmox.Identities(s)
		f.awaiting[c] = slices.DeleteFunc(f.awaiting[c], func(other addr.Instance) bool {
			_, earlier := f.now[other.String()]
			return earlier || f.begun[other.String()] || s.Get(other) == nil
		})
		for _, other := range f.awaiting[c] {
			f.now[other.String()] = condemn(other, s.Get(other).Attributes, guests)
		}
	}
	f.begun[c.Key()] = true
	return f.save(ctx)
}

// end is called when a change has ended. A trigger whose change has come to nothing is not used up.
func (f *fired) end(ctx context.Context, c *plan.Change, now cty.Value, failed bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.begun[c.Key()] || len(f.now) == 0 {
		return nil
	}
	if bare, _ := now.UnmarkDeep(); !failed || !bare.RawEquals(c.Before) {
		delete(f.now, c.Key())
	} else {
		for _, other := range f.awaiting[c] {
			delete(f.now, other.String())
		}
	}
	return f.save(ctx)
}

// save writes only if something differs, and also for a run that was told to stop.
func (f *fired) save(ctx context.Context) error {
	var memo json.RawMessage
	if len(f.now) > 0 {
		memo, _ = json.Marshal(f.now) //nolint:errchkjson // Its raw parts were read as JSON.
	}
	return f.ledger.Memos(ctx).SetParts(context.WithoutCancel(ctx), firedMemo, memo)
}
