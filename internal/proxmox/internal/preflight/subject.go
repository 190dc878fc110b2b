package preflight

import (
	"fmt"
	"net/http"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// subject is one guest's change, and what was found of it. One goroutine has it at a time.
type subject struct {
	*review.Item
	before, after guest.Guest
	configured    guest.Guest
	verdict       impact.Verdict // of an update
	server        *server
	provided      map[supplyKind][]supply
	idle          bool // it is checked as if it were to be started, whatever the plan does
	late          bool // it is checked alone, during the apply

	node   api.Node   // the one that it is to be on; with no numbers if those are not known
	config api.Config // the options that it keeps unless the plan sets them: its own, or those of its clone's source

	suppliers  []*plan.Change // the changes that make what it needs by name
	companions []*review.Item // the planned objects that Proxmox keeps with it
	footing    []supply       // what the guest that it destroys rests on

	refusals fault.List
	warnings fault.List
	failure  error
}

func newSubject(it *review.Item) *subject {
	typ := it.Addr.Resource.Type
	s := &subject{Item: it, before: guest.Read(typ, it.Before), after: guest.Read(typ, it.After)}
	s.configured = guest.Read(typ, it.Config)
	if it.Action == plan.Update {
		s.verdict = impact.Judge(typ, it.Before, it.After)
	}
	return s
}

// hasWork reports whether anything is to be done to the guest.
func (s *subject) hasWork() bool { return s.Action != plan.Keep || s.Owed || s.SwapsDisks() }

func (s *subject) creates() bool { return s.Action == plan.Create || s.Action == plan.Replace }

// sets reports whether the change writes an attribute or a block. A clone keeps what its configuration leaves out.
func (s *subject) sets(name string) bool {
	if s.clones() {
		v := s.configured.Value.Get(name)
		return v.Unknown() || v.Text() != "" || len(v.List()) > 0
	}
	return s.creates() || s.verdict.Touches(name)
}

// runs reports whether the guest is to run afterwards.
func (s *subject) runs() bool {
	return s.after.Started || s.Owed
}

// needsToStart reports whether Proxmox will have to start the guest, in this run or for a restart that stays owed.
func (s *subject) needsToStart() bool {
	return s.idle || s.runs() && (s.creates() || !s.before.Started || s.Restarts() || s.Owed)
}

func (s *subject) migrates() bool {
	return s.verdict.Touches("node_name") && s.after.Node != "" && !s.isKeyed()
}

// migratesLive reports whether the guest runs while it moves. To take devices off, the provider stops it first.
func (s *subject) migratesLive() bool { return s.migrates() && s.Running && !s.verdict.LeavesDevices }

func (s *subject) name() string {
	if s.VM != "" {
		return fmt.Sprintf("VM %q", s.VM)
	}
	return s.Key()
}

func (s *subject) about(f *fault.Fault) *fault.Fault {
	f.VM, f.Address = s.VM, s.Addr.String()
	if s.VM == "" || s.isKeyed() {
		f.Place = s.Place
	}
	return f
}

// refuse takes a reason to refuse the run, or nil for none.
func (s *subject) refuse(f *fault.Fault) {
	if f != nil {
		s.refusals = append(s.refusals, s.about(f))
	}
}

func (s *subject) warn(f *fault.Fault) {
	if f != nil {
		s.warnings = append(s.warnings, s.about(f))
	}
}

// blockStart takes a reason why the guest can't run, or nil. Proxmox lets a stopped guest be like that.
func (s *subject) blockStart(f *fault.Fault) {
	if s.runs() {
		s.refuse(f)
	} else {
		s.warn(f)
	}
}

// fail gives up on this guest alone, for a reason that is no fault of the plan.
func (s *subject) fail(f *fault.Fault) {
	if s.failure == nil {
		s.failure = s.about(f)
	}
}

// answered reports whether a check got its answer. One that the token may not make, or that the server
// has no route for, goes into the warning; any other error fails the guest.
func (s *subject) answered(check string, err error) bool {
	switch {
	case err == nil:
		return true
	case api.IsDenied(err) || api.Code(err) == http.StatusNotImplemented:
		s.server.skipped(check, err)
	default:
		s.fail(fault.New(fault.Remote, "Proxmox could not be asked",
			"Checking %s for %s failed: %w.", check, s.name(), err).
			Then("Nothing was done to it. Run again when its server and node answer; `fleet-vms doctor` tests the " +
				"server and the token."))
	}
	return false
}
