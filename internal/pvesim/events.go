package pvesim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Kind sorts events.
type Kind string

// The kinds of event, with what Action holds for each.
const (
	// Write is a request for a change, accepted or not. Action is its route.
	Write Kind = "write"
	// Power is start, shutdown, stop, reboot, reset, pause or resume. A shutdown, a stop and
	// a reboot take a guest down; a reboot is followed by a start.
	Power Kind = "power"
	// Effect is create, destroy, migrate, template, cloudinit (the drive was
	// rebuilt), plug or unplug (on a running guest), allocate, erase, detach,
	// resize, move, reassign, snapshot, rollback or delsnapshot. Detail names
	// the device, the volume or the snapshot.
	Effect Kind = "effect"
	// Task is begin or end. Detail is the task's type, such as qmcreate.
	Task Kind = "task"
)

// Event is one thing that was asked of the cluster, or happened in it.
type Event struct {
	Seq    int       `json:"seq"` // from 1, in the order of happening
	Time   time.Time `json:"time"`
	Kind   Kind      `json:"kind"`
	Action string    `json:"action"`
	Detail string    `json:"detail,omitempty"`
	VMID   int       `json:"vmid,omitempty"`
	Name   string    `json:"name,omitempty"`
	Node   string    `json:"node,omitempty"`

	// Only a Write has these.
	Method string            `json:"method,omitempty"`
	Path   string            `json:"path,omitempty"`
	Params map[string]string `json:"params,omitempty"`
	Status int               `json:"status,omitempty"`
}

func (e Event) String() string {
	if e.Kind == Write {
		return fmt.Sprintf("%s %s (%d)", e.Method, e.Path, e.Status)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %d %s %s", e.Action, e.VMID, e.Name, e.Detail))
}

// Hooks are called synchronously: what caused the call waits for it. They may
// block and may call the Server, and several can run at once.
type Hooks struct {
	Before func(Request) // a request has arrived, and has had no effect yet
	After  func(Request) // it has had its effect, and the answer is not yet sent
	Power  func(Event)   // a guest has just gone down or come up
	// Task is called as a task begins, before its effect. While it is set, tasks
	// run after their UPID is sent, so blocking here holds a task open.
	Task func(Event)
}

// SetHooks replaces all hooks.
func (s *Server) SetHooks(hooks Hooks) {
	defer s.edit()()
	s.hooks = hooks
}

// Events returns the log since the last Reset: the given kinds, or all.
func (s *Server) Events(kinds ...Kind) []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := []Event{}
	for _, e := range s.events {
		if len(kinds) == 0 || slices.Contains(kinds, e.Kind) {
			events = append(events, *e)
		}
	}
	return events
}

// Writes returns every request for a change since the last Reset, refused ones too.
func (s *Server) Writes() []Event { return s.Events(Write) }

// PowerActions returns the Power events of the guest with this name, such as shutdown, start.
func (s *Server) PowerActions(name string) []string {
	var actions []string
	for _, e := range s.Events(Power) {
		if e.Name == name {
			actions = append(actions, e.Action)
		}
	}
	return actions
}

// Counts returns the number of requests since the last Reset, by Request.Route.
func (s *Server) Counts() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.counts)
}

// Requests returns the sum of Counts.
func (s *Server) Requests() int {
	total := 0
	for _, n := range s.Counts() {
		total += n
	}
	return total
}

// Reset forgets the events and the counts. Guests, faults and hooks stay.
func (s *Server) Reset() {
	defer s.edit()()
	s.events = nil
	clear(s.counts)
}

func (s *Server) log(e Event, g *Guest) *Event {
	e.Seq, e.Time = len(s.events)+1, time.Now()
	if g != nil {
		e.VMID, e.Name, e.Node = g.VMID, g.Name(), g.Node
	}
	s.events = append(s.events, &e)
	clear(s.listings)
	return &e
}

func (s *Server) effect(g *Guest, action, detail string) {
	s.log(Event{Kind: Effect, Action: action, Detail: detail}, g)
}
