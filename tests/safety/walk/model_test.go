package walk_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"fleet.vms/internal/pvesim"
)

type actor int

const (
	hand actor = iota // also whoever acts between two turns
	product
	tofu
)

// turn is who is calling the API, and what they were allowed.
type turn struct {
	actor   actor
	step    step
	maxDown int
	doomed  []string // the guests that it may destroy, by UUID
	pinned  []string // the hosts whose entry names a node

	erasable []int // the volumes that it may erase
}

// guest is what the model remembers of one guest, from its creation on.
type guest struct {
	pvesim.Guest        // as last seen
	id           string // its SMBIOS UUID: VMIDs and names are used again
	host         string
	maker        actor
	gone         bool
	up           bool // it runs and its agent answers

	wasUp     bool // when its shutdown was asked for
	takenDown bool // the product took it down for a restart, and it is neither back nor given up
	restarted bool // the product shut it down for a restart in the latest turn
	reported  bool // the product has told the operator its VMID, while no state held it

	disks      map[string]int // the volume at each drive
	data       int            // the data disk that it last ran with
	rebuilding map[string]int // the disks that its open rebuild is to erase; nil if it has none
}

func (g guest) String() string { return fmt.Sprintf("%s (%d)", g.Name(), g.VMID) }

// stale reports whether the guest runs with other settings than those written for it.
func (g guest) stale() bool {
	return g.Running && (len(g.Pending) > 0 || g.Booted("nameserver") != g.Config["nameserver"])
}

// model follows the guests through the simulator's hooks, and keeps the promises that were seen broken.
// It is safe for concurrent use.
type model struct {
	sim      *pvesim.Server
	inFlight atomic.Int32

	mu     sync.Mutex
	turn   turn
	guests []*guest // oldest first
	broken []string

	replacing map[string]*guest // by host: the guest that this turn took down, while no successor is up

	written map[int]string // the volumes that hold data, each with what to call it
	carried map[string]int // by host: the data disk that an open replace is to keep
}

func newModel(sim *pvesim.Server) *model {
	return &model{sim: sim, written: map[int]string{}, carried: map[string]int{}, replacing: map[string]*guest{}}
}

// begin starts a turn. Runs side by side share one, in which all is allowed that any of them was.
func (m *model) begin(t turn, beside ...turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t.erasable = m.erasable(t)
	for _, other := range beside {
		t.step = t.step.with(other.step)
		t.maxDown = max(t.maxDown, other.maxDown)
		t.doomed = append(t.doomed, other.doomed...)
		t.erasable = append(t.erasable, m.erasable(other)...)
	}
	m.turn = t
	clear(m.replacing)
	for _, g := range m.guests {
		g.restarted = false
		g.takenDown = g.takenDown && !t.step.allows(g.host, "down")
	}
}

func (m *model) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	m.turn = turn{}
}

func (m *model) hooks() pvesim.Hooks {
	return pvesim.Hooks{Before: m.onRequest, After: m.onAnswer, Power: m.onPower}
}

func (m *model) onRequest(r pvesim.Request) {
	m.inFlight.Add(1)
	if !r.IsWrite() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	if g := m.at(r.VMID); g != nil {
		g.wasUp = g.up
		m.checkWrite(r, g)
		if r.Route == calls["start"] && g.Config["memory"] == fmt.Sprint(tooMuchMemory) {
			m.sim.Inject(pvesim.Fault{
				Method: r.Method, Path: r.Path, When: pvesim.InTask, Message: "kvm: cannot allocate memory",
			})
		}
	}
}

func (m *model) onAnswer(r pvesim.Request) {
	defer m.inFlight.Add(-1)
	if r.IsWrite() {
		m.look()
	}
}

func (m *model) onPower(e pvesim.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	g := m.at(e.VMID)
	switch {
	case g == nil || e.Action == "start" || m.turn.actor != product:
	case slices.Contains(m.turn.doomed, g.id):
		g.takenDown = false
		if g.wasUp && m.turn.step.allows(g.host, "replace") {
			m.replacing[g.host] = g
			m.checkDownLimit(g)
		}
	default:
		g.restarted = true
		if g.wasUp && !m.turn.step.allows(g.host, "down") {
			g.takenDown = true
			m.checkDownLimit(g)
		}
	}
}

// awaitQuiet returns once the requests that a dead run had sent have had their effect.
func (m *model) awaitQuiet() {
	for quiet := 0; quiet < 5; quiet++ {
		time.Sleep(10 * time.Millisecond)
		if m.inFlight.Load() > 0 {
			quiet = 0
		}
	}
	m.sim.WaitIdle()
}

func (m *model) look() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
}

// refresh reads the guests, and plays their part: one with too little memory has no agent that answers.
func (m *model) refresh() {
	now := slices.DeleteFunc(m.sim.Guests(), func(g pvesim.Guest) bool {
		return g.Config["lock"] == "create" || isHelper(g)
	})
	silent := map[string]bool{} // by name, as the simulator takes it
	for _, seen := range now {
		hangs := seen.Running && seen.Config["memory"] == fmt.Sprint(tooLittleMemory)
		silent[seen.Name()] = silent[seen.Name()] || hangs
	}
	for _, g := range m.guests {
		g.gone = true
	}
	for _, seen := range now {
		m.sim.SetAgent(seen.Name(), pvesim.Agent{Silent: silent[seen.Name()]})
		g := m.recognize(seen)
		g.Guest, g.gone, g.up = seen, false, seen.Running && !silent[seen.Name()]
		g.takenDown = g.takenDown && !g.up
		if g.up && g.maker != hand {
			delete(m.replacing, g.host)
		}
	}
	m.followData()
}

func (m *model) recognize(seen pvesim.Guest) *guest {
	_, id, _ := strings.Cut(seen.Config["smbios1"], "uuid=")
	id, _, _ = strings.Cut(id, ",")
	for _, g := range m.guests {
		if g.id == id && g.VMID == seen.VMID {
			return g
		}
	}
	g := &guest{id: id, host: hostOf(seen.Name()), maker: m.turn.actor}
	m.guests = append(m.guests, g)
	return g
}

func (m *model) at(vmid int) *guest {
	for _, g := range m.guests {
		if !g.gone && g.VMID == vmid {
			return g
		}
	}
	return nil
}

// present returns copies of the guests that Proxmox has.
func (m *model) present() []guest {
	m.mu.Lock()
	defer m.mu.Unlock()
	var guests []guest
	for _, g := range m.guests {
		if !g.gone {
			guests = append(guests, *g)
		}
	}
	return guests
}

func (m *model) lastGone(host string) (guest, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range slices.Backward(m.guests) {
		if g.gone && g.host == host {
			return *g, true
		}
	}
	return guest{}, false
}

func (m *model) isForeign(vmid int) bool {
	return slices.ContainsFunc(m.present(), func(g guest) bool { return g.VMID == vmid && g.maker == hand })
}

func (m *model) markReported(vmid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.at(vmid).reported = true
}
