// Package throttle decides when a change may start: how many guests are down at
// once, how many creates share a store, and which guests go last because the
// run itself lives on them. It reads plan.Effect and knows no hypervisor.
package throttle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plan"
)

// CreatesPerPool bounds the creates that allocate from one store at once.
// Proxmox locks a store for each volume and gives up after waiting 10 s, so
// this many are safe while one volume takes up to 2 s.
const CreatesPerPool = 5

const headStart = 5 * time.Second

// Gate admits changes. It is safe for concurrent use.
type Gate struct {
	maxDown int
	held    func(*plan.Change) bool
	lines   sync.Map // by what a change needs: a channel with room for the first in line

	mu         sync.Mutex
	moved      chan struct{} // closed and made anew whenever room may have come free
	down       int
	lost       string // the first guest that did not come back
	pools      map[string]int
	allocating map[*plan.Change]bool
	expected   map[*plan.Change]bool // guests that are down already, and have yet to enter
}

// NewGate returns a gate that lets maxDown running guests be down at once.
// held reports whether a change's restart is held back, so that its guest stays up.
func NewGate(maxDown int, held func(*plan.Change) bool) *Gate {
	return &Gate{
		maxDown: max(maxDown, 1), held: held,
		moved: make(chan struct{}), pools: map[string]int{}, allocating: map[*plan.Change]bool{},
	}
}

// Expect makes restarts wait for the guests that an earlier run left down in
// theirs, which would otherwise race them to the gate. Call it just before the apply.
func (g *Gate) Expect(p *plan.Plan) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expected = map[*plan.Change]bool{}
	for _, c := range p.Changes {
		if isLeftDown(c) {
			g.expected[c] = true
		}
	}
	// One that does not come at once is skipped, or follows a change that may be waiting here.
	time.AfterFunc(headStart, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		clear(g.expected)
		g.wake()
	})
}

func isLeftDown(c *plan.Change) bool { return c.Owed && !c.Running }

// Enter waits until c may start. The caller then applies c and calls leave,
// once, with the outcome. After an error c must be skipped.
//
// A restart that fails counts as a guest that did not come back, unless its
// error has a method StillUp that says otherwise.
func (g *Gate) Enter(ctx context.Context, c *plan.Change) (leave func(err error), err error) {
	takesDown := c.Restarts && !g.held(c)
	leftDown := isLeftDown(c) // nothing is gained by making it wait, but it is down all the same
	// Changes with the same needs stand in line, so that freed room wakes one of them and not thousands.
	stored, _ := g.lines.LoadOrStore(fmt.Sprint(takesDown, leftDown, c.Pools), make(chan struct{}, 1))
	line := stored.(chan struct{})
	select {
	case line <- struct{}{}:
		defer func() { <-line }()
	case <-ctx.Done():
	}
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		wait, err := g.admit(c, takesDown, leftDown)
		if err != nil {
			return nil, err
		}
		if wait == nil {
			return func(err error) { g.leave(c, takesDown || leftDown, err) }, nil
		}
		select {
		case <-wait:
		case <-ctx.Done():
		}
	}
}

// Allocated frees c's place in its pools ahead of leave, since starting a
// guest and waiting for it need no store.
func (g *Gate) Allocated(c *plan.Change) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.allocating[c] {
		delete(g.allocating, c)
		for _, pool := range c.Pools {
			g.pools[pool]--
		}
		g.wake()
	}
}

// admit takes all that c needs or nothing, so that two changes never hold
// half of what the other waits for. It returns what to wait on, or nil.
func (g *Gate) admit(c *plan.Change, takesDown, leftDown bool) (<-chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if takesDown && g.lost != "" {
		return nil, about(c, fault.New(fault.Remote, "Restart skipped",
			"%s did not come back from its restart, so %s was not taken down.", g.lost, nameOf(c)).
			Then("Bring %s back, then run again.", g.lost))
	}
	full := func(pool string) bool { return g.pools[pool] >= CreatesPerPool }
	if takesDown && g.down+len(g.expected) >= g.maxDown || slices.ContainsFunc(c.Pools, full) {
		return g.moved, nil
	}
	if takesDown || leftDown {
		g.down++
	}
	delete(g.expected, c)
	g.allocating[c] = true
	for _, pool := range c.Pools {
		g.pools[pool]++
	}
	return nil, nil
}

func (g *Gate) leave(c *plan.Change, wasDown bool, err error) {
	g.Allocated(c)
	if !wasDown {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.down--
	if err != nil && !stillUp(err) {
		g.lost = cmp.Or(g.lost, nameOf(c))
	}
	g.wake()
}

func (g *Gate) wake() {
	close(g.moved)
	g.moved = make(chan struct{})
}

func stillUp(err error) bool {
	var witness interface{ StillUp() bool }
	return errors.As(err, &witness) && witness.StillUp()
}

func nameOf(c *plan.Change) string { return cmp.Or(c.VM, c.Addr.String()) }

func about(c *plan.Change, f *fault.Fault) *fault.Fault {
	f.VM, f.Address = c.VM, c.Addr.String()
	return f
}
