package pvesim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// When says at which point of a request a Fault strikes.
type When string

// The points.
const (
	Before   When = "before"    // the request has no effect
	After    When = "after"     // it has its whole effect, and only the answer is lost
	InTask   When = "in-task"   // it is accepted, and its task fails with Message
	KillTask When = "kill-task" // its task dies with no clean-up: a create leaves its bare lock for good
)

// Fault makes matching requests fail.
type Fault struct {
	Method string `json:"method"` // "" matches any
	// Path is the end of the request's path or of its route, such as
	// /status/start, /qemu/100/config or /qemu/{vmid}/config. "" matches any.
	Path string `json:"path"`
	VMID int    `json:"vmid"` // 0 matches any

	Skip  int `json:"skip"`  // matching requests to let through first
	Times int `json:"times"` // once unless set; Always for ever

	When    When   `json:"when"`   // Before unless set
	Status  int    `json:"status"` // 500 unless set
	Message string `json:"message"`
	Drop    bool   `json:"drop"` // end the connection instead of answering
}

// Always is the Times of a fault that lasts until ClearFaults.
const Always = -1

// Inject adds a fault. Of those that match a request, the earliest strikes.
func (s *Server) Inject(f Fault) {
	defer s.edit()()
	f.Times = cmp.Or(f.Times, 1)
	f.When = cmp.Or(f.When, Before)
	if !slices.Contains([]When{Before, After, InTask, KillTask}, f.When) {
		panic(misuse(fmt.Sprintf("when: %q is no point of a request. Use before, after, in-task or kill-task", f.When)))
	}
	f.Status = cmp.Or(f.Status, http.StatusInternalServerError)
	f.Message = cmp.Or(f.Message, "simulated fault")
	s.faults = append(s.faults, &f)
}

// Faults returns those not used up, so that a test can tell that its fault struck.
func (s *Server) Faults() []Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	faults := []Fault{}
	for _, f := range s.faults {
		faults = append(faults, *f)
	}
	return faults
}

// ClearFaults removes every fault.
func (s *Server) ClearFaults() {
	defer s.edit()()
	s.faults = nil
}

func (s *Server) takeFault(r Request) *Fault {
	for i, f := range s.faults {
		if !f.matches(r) {
			continue
		}
		if f.Skip > 0 {
			f.Skip--
			continue
		}
		if f.Times > 0 {
			f.Times--
		}
		if f.Times == 0 {
			s.faults = slices.Delete(s.faults, i, i+1)
		}
		return f
	}
	return nil
}

func (f *Fault) matches(r Request) bool {
	return (f.Method == "" || f.Method == r.Method) && (f.VMID == 0 || f.VMID == r.VMID) &&
		(strings.HasSuffix(r.Path, f.Path) || strings.HasSuffix(r.Route, f.Path))
}

func (f *Fault) err() error {
	if f.Drop {
		return errDropped
	}
	return &refusal{status: f.Status, reason: f.Message}
}

func (c *call) faultAt(when When) bool { return c.fault != nil && c.fault.When == when }
