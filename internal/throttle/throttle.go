// Package throttle decides when a step may start: how many guests are down at once, and how
// many creates share a store. It reads review.Item, and knows no hypervisor and no journal.
package throttle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
)

// CreatesPerPool bounds the creates that allocate from one store at once.
// Proxmox locks a store for each volume and gives up after waiting 10 s, so
// this many are safe while one volume takes up to 2 s.
const CreatesPerPool = 5

// stall is how long a change waits for a place, with nothing else under way, for a guest that this
// run was to bring back. That guest's change may have to follow the very one that waits.
const stall = 5 * time.Second

// Throttle admits the steps of one apply. It is safe for concurrent use.
type Throttle struct {
	maxDown int
	lines   sync.Map // by what a change needs: a channel with room for the first in line
	reserve Reserve  // nil unless other runs may be going on
	say     func(line string)

	mu         sync.Mutex
	moved      chan struct{}         // closed and made anew whenever room may have come free
	down       map[any]absence       // by item or outsider
	lost       *review.Item          // the first guest that this run took down and that did not come back
	settled    map[*review.Item]bool // those that need no place any more: each has had one, or has ended
	reverted   string                // the first guest that went back to its old settings
	active     int                   // steps and watches under way
	idleSince  time.Time
	pools      map[string]int
	allocating map[*review.Item]bool
	reserved   map[*review.Item][]func() // each frees its room in a pool for other runs
}

// absence is a guest that takes one of the places that maxDown allows.
type absence struct {
	name     string
	awaited  bool // this run may yet see it back
	underWay bool // its change has been admitted, and so is sure to end
}

// New returns a throttle that lets maxDown guests be down at once, those that earlier runs left down included.
// The caller watches each outsider that is down, and calls Seen for it.
func New(maxDown int, r *review.Review) *Throttle {
	t := &Throttle{
		maxDown: max(maxDown, 1), moved: make(chan struct{}), down: map[any]absence{}, idleSince: time.Now(),
		pools: map[string]int{}, allocating: map[*review.Item]bool{}, settled: map[*review.Item]bool{},
		reserved: map[*review.Item][]func(){},
	}
	for _, it := range r.Items {
		if it.Down {
			t.down[it] = absence{name: it.Handle(), awaited: true}
		}
	}
	for _, o := range r.Outsiders {
		if o.Down {
			t.down[o] = absence{name: o.Name(), awaited: true}
			t.active++
		}
	}
	return t
}

// Absent gives a place to a guest that runs, but has not answered since an earlier run restarted it.
// Call it before the first Admit. Done frees the place.
func (t *Throttle) Absent(it *review.Item) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.down[it] = absence{name: it.Handle(), awaited: true}
}

// Counts reports whether an item's guest has a place.
func (t *Throttle) Counts(it *review.Item) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, counted := t.down[it]
	return counted
}

// Hold keeps the others waiting for a guest's place, for as long as back takes to say whether it is back.
// It is for between an item's last step and Done. Of a guest that has no place, back is not asked.
func (t *Throttle) Hold(it *review.Item, back func() bool) (down bool) {
	if !t.Counts(it) {
		return false
	}
	t.mu.Lock()
	t.active++
	t.mu.Unlock()
	defer t.Release(it)
	return !back()
}

// Admit waits until a step of the item may start. The caller then takes that step, and
// calls Release. After an error the item must be skipped. An item takes its place with its first step, and no later
// one is refused: a replace whose old guest is gone must get its new one.
func (t *Throttle) Admit(ctx context.Context, it *review.Item) error {
	// Changes with the same needs stand in line, so that freed room wakes one of them and not thousands.
	stored, _ := t.lines.LoadOrStore(t.needs(it), make(chan struct{}, 1))
	line := stored.(chan struct{})
	select {
	case line <- struct{}{}:
		defer func() { <-line }()
	case <-ctx.Done():
	}
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		wait, err := t.admit(it)
		if err != nil {
			return err
		}
		if wait == nil {
			if err = t.reserveStores(ctx, it); err != nil {
				t.Release(it)
			}
			return err
		}
		select {
		case <-wait:
		case <-time.After(stall):
		case <-ctx.Done():
		}
	}
}

func (t *Throttle) needs(it *review.Item) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	going, places := t.going(it)
	return fmt.Sprint(len(going), places, it.Pools)
}

// going returns the guests that go down if the item is admitted, and how many more places they take.
func (t *Throttle) going(it *review.Item) (going []*review.Item, places int) {
	group := it.Together
	if len(group) == 0 {
		group = []*review.Item{it}
	}
	for _, member := range group {
		if !member.NeedsPlace() || t.settled[member] {
			continue
		}
		going = append(going, member)
		if _, hasPlace := t.down[member]; !hasPlace {
			places++
		}
	}
	return going, places
}

// admit takes all that the item needs or nothing, so that two changes never
// hold half of what the other waits for. It returns what to wait on, or nil.
func (t *Throttle) admit(it *review.Item) (<-chan struct{}, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	going, places := t.going(it)
	if len(going) > 0 {
		switch {
		case t.reverted != "":
			return nil, afterRevert(it, t.reverted)
		case t.lost != nil:
			return nil, skipped(it, []string{t.lost.Handle()}, " from its "+t.lost.Outage())
		case len(t.down)+places <= t.maxDown:
		case t.mayFreeAPlace():
			return t.moved, nil
		default:
			return nil, skipped(it, t.absent(), "")
		}
	}
	if slices.ContainsFunc(it.Pools, func(pool string) bool { return t.pools[pool] >= CreatesPerPool }) {
		return t.moved, nil
	}
	for _, member := range going {
		t.settled[member] = true
		t.down[member] = absence{name: member.Handle(), awaited: true, underWay: true}
	}
	if a, counted := t.down[it]; counted && a.awaited {
		a.underWay = true
		t.down[it] = a
	}
	t.active++
	t.allocating[it] = true
	for _, pool := range it.Pools {
		t.pools[pool]++
	}
	return nil, nil
}

func (t *Throttle) mayFreeAPlace() bool {
	for _, a := range t.down {
		if a.underWay || a.awaited && (t.active > 0 || time.Since(t.idleSince) < stall) {
			return true
		}
	}
	return false
}

// Absentees returns the guests that have a place, sorted.
func (t *Throttle) Absentees() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.absent()
}

func (t *Throttle) absent() []string {
	var names []string
	for _, a := range t.down {
		names = append(names, a.name)
	}
	slices.Sort(names)
	return names
}

// Allocated frees the item's room in its pools ahead of Release, since
// starting a guest and waiting for it need no store.
func (t *Throttle) Allocated(it *review.Item) {
	t.freeStores(it)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.allocating[it] {
		delete(t.allocating, it)
		for _, pool := range it.Pools {
			t.pools[pool]--
		}
		t.wake()
	}
}

// Release ends an admitted step. Its guest counts as down until Done.
func (t *Throttle) Release(it *review.Item) {
	t.Allocated(it)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active--
	t.idleSince = time.Now()
}

// Done tells whether an item's guest is down now that its change has ended, or was skipped.
func (t *Throttle) Done(it *review.Item, down bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settled[it] = true
	if _, counted := t.down[it]; !counted {
		return
	}
	down = down && !it.Excused
	if down && it.NeedsPlace() {
		t.lost = cmp.Or(t.lost, it)
	}
	t.settle(it, down)
}

// Seen ends the watch over an outsider that was down.
func (t *Throttle) Seen(o *review.Outsider, back bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active--
	t.settle(o, !back)
}

// HasPlace reports whether one more guest may go down now.
func (t *Throttle) HasPlace() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lost == nil && t.reverted == "" && len(t.down) < t.maxDown
}

// settle frees a guest's place, or gives up waiting for it.
func (t *Throttle) settle(key any, down bool) {
	if down {
		t.down[key] = absence{name: t.down[key].name}
	} else {
		delete(t.down, key)
	}
	t.wake()
}

func (t *Throttle) wake() {
	close(t.moved)
	t.moved = make(chan struct{})
}

func skipSummary(it *review.Item) string {
	outage := it.Outage()
	return strings.ToUpper(outage[:1]) + outage[1:] + " skipped"
}

func skipped(it *review.Item, absent []string, from string) error {
	names := strings.Join(absent, ", ")
	f := fault.New(fault.Remote, skipSummary(it),
		"%s did not come back%s, so %s was not taken down.", names, from, it.Name()).
		Then("Bring %s back, then run again. To go on without it, consent with vms_allow=%s:down.", names, absent[0])
	f.VM, f.Address = it.VM, it.Addr.String()
	return f
}
