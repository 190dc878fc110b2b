package walk_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// writeTime holds back the answer to each write, or else the runs would seldom be changing things at the same time.
const writeTime = 60 * time.Millisecond

// crowd is the runs of one step, as in "together apply a + rebuild b allow=b:rebuild after=9 + plan".
// A run with after=N starts at the crowd's Nth request, or when those before it have ended.
// Proxmox can't tell whose a request is. So a mishap's "at" counts the calls for its run's hosts or, if it is
// a number, all requests since that run began: it may then be anywhere in its own work.
type crowd struct {
	walk     *walk
	members  []*member
	requests atomic.Int32

	mu sync.Mutex
}

// member is one run of a crowd.
type member struct {
	finishedRun
	who      string
	accident *accident
	struck   bool
	setbacks []string // what was in its way just after a mishap; guarded by the crowd's mu
}

func (m *member) isPlan() bool { return m.step.verb() == "plan" }

// together makes several runs side by side, and checks what came of each and of all.
func (w *walk) together(s step) {
	c := &crowd{walk: w}
	pinned := w.pinNodes()
	guestsBefore := w.model.present()
	var turns []turn
	for _, one := range s.runs() {
		m := c.join(one)
		if !m.isPlan() {
			turns = append(turns, w.turnOf(one, pinned))
		}
	}
	if len(turns) == 0 {
		w.t.Fatalf("%q has only plans", s)
	}
	w.model.begin(turns[0], turns[1:]...)
	all := &finishedRun{step: w.model.turn.step, before: w.state}
	c.play()
	w.model.end()

	w.state = w.readState()
	c.excuse()
	for _, m := range c.members {
		w.logRun(&m.finishedRun)
		c.checkMember(m)
	}
	c.checkNoTwins(guestsBefore)
	c.checkOutputs(all.before)
	c.checkHistory()
	c.checkLog()
	w.checkStateLeft(all)
	w.checkRecords()
	for _, m := range c.members {
		if m.step.verb() == "rebuild" {
			w.noteRebuild(&m.finishedRun)
		}
	}
	var outcomes []*testkit.Outcome
	for _, m := range c.members {
		outcomes = append(outcomes, m.Outcome)
	}
	w.stopIfBroken(outcomes...)
}

func (c *crowd) join(s step) *member {
	w := c.walk
	if commands[s.verb()] == nil {
		w.t.Fatalf("%q is no run", s)
	}
	m := &member{
		finishedRun: finishedRun{step: s, before: w.state, troubles: w.troubles(s)},
		who:         fmt.Sprintf("run-%d@example.com", w.next()), accident: w.newAccident(s),
	}
	m.accident.concerns = func(r pvesim.Request) bool { return c.concerns(m, r) }
	if strike := m.accident.strike; strike != nil {
		m.accident.strike = func(a *accident, r pvesim.Request) {
			strike(a, r)
			c.noteSetbacks()
		}
	}
	c.members = append(c.members, m)
	return m
}

// concerns reports whether a request counts towards a member's mishap.
func (c *crowd) concerns(m *member, r pvesim.Request) bool {
	if !isClosed(m.accident.started) || isClosed(m.accident.victim.Done()) {
		return false
	}
	if _, err := strconv.Atoi(m.step.option("at")); err == nil {
		return true
	}
	guest, exists := c.walk.fleet.Sim.Guest(r.VMID)
	if !exists {
		guest.Config = r.Params
	}
	if isHelper(guest) {
		return m.step.option("keep") != ""
	}
	return guest.Name() == "" || m.step.targets(hostOf(guest.Name()))
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

// noteSetbacks is for after a mishap: what one run left undone may rightly stop another, even if a third mends it.
func (c *crowd) noteSetbacks() {
	c.walk.model.look()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		m.setbacks = append(m.setbacks, c.walk.troubles(m.step)...)
	}
}

// play starts the members, and returns when all have ended.
func (c *crowd) play() {
	w := c.walk
	hooks := w.model.hooks()
	answer := hooks.After
	hooks.After = func(r pvesim.Request) {
		c.requests.Add(1)
		answer(r)
		if r.IsWrite() {
			time.Sleep(writeTime)
		}
	}
	for _, m := range c.members {
		hooks = m.accident.around(hooks)
	}
	w.fleet.Sim.SetHooks(hooks)
	for i, m := range c.members {
		after, _ := strconv.Atoi(m.step.option("after"))
		goesOn := func(earlier *member) bool { return !isClosed(earlier.accident.victim.Done()) }
		for int(c.requests.Load()) < after && slices.ContainsFunc(c.members[:i], goesOn) {
			time.Sleep(5 * time.Millisecond)
		}
		m.accident.aimAt(w.start(m.step, append(w.commandLine(m.step), "--who="+m.who, "--lock-timeout=3m")))
	}
	for _, m := range c.members {
		m.Outcome = m.accident.victim.Wait()
	}
	for _, m := range c.members {
		m.accident.lift()
		m.struck = m.accident.struck.Load()
	}
}

// excuse notes for each member what the mishaps and failures of the others have put in its way.
func (c *crowd) excuse() {
	for _, other := range c.members {
		if other.struck || other.Code != 0 && len(other.troubles) > 0 {
			c.noteSetbacks()
		}
	}
	for _, m := range c.members {
		m.troubles = append(m.troubles, m.setbacks...)
		m.disturbed = slices.ContainsFunc(c.members, func(other *member) bool {
			// A fault is aimed at a guest, and so hits whichever run has that.
			aimedAtIt := other.accident.early && !m.isPlan() && c.overlap(m, other)
			return other.struck && (other == m || aimedAtIt || other.step.option("mishap") == restartDatabase)
		})
	}
}

func (c *crowd) overlap(a, b *member) bool {
	for host := range c.walk.hosts {
		if a.step.targets(host) && b.step.targets(host) {
			return true
		}
	}
	return false
}

// changers returns the members that may have changed a host.
func (c *crowd) changers(host string) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.isPlan() || !m.step.targets(host) })
}
