// Package preflight finds what Proxmox would refuse, or fail at halfway, before anything is written.
// It only ever reads, and a plan with nothing to do makes no request.
package preflight

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const atOnce = 16

// Servers gives the client of a provider instance.
type Servers interface {
	Client(context.Context, addr.ProviderConfig) (*api.Client, error)
}

// Check completes a review that is being made. It adds its refusals and warnings, and corrects
// each item where Proxmox shows more than the plan does. An item whose server or node does not
// answer is no reason to refuse the others: it moves to the failures, with whatever needs it.
func Check(ctx context.Context, r *review.Review, clients Servers) {
	var all, asking []*subject
	for _, it := range r.Items {
		// With the wrong server or the wrong guest, all else that the plan says is noise.
		if !it.Supported || it.Action == plan.Forget || it.Server == review.OtherServer {
			continue
		}
		s := newSubject(it)
		all = append(all, s)
		if s.isOtherGuest() {
			continue
		}
		for _, f := range impact.Obstacles(it.Change, s.name()) {
			s.refuse(f)
		}
		if waits(it.Change) {
			it.Notes = append(it.Notes, review.Note{Kind: review.CheckedLate})
			continue
		}
		s.unwantedMove(r)
		if s.failure == nil && (it.Action != plan.Keep || it.Owed && it.Running) {
			asking = append(asking, s)
		}
	}
	servers := connect(ctx, asking, clients)
	ask(ctx, r, asking)
	sharedIDs(asking)
	var refusals fault.List
	for _, s := range all {
		refusals = append(refusals, s.refusals...)
	}
	setAside(r, all)
	r.Refusals = append(r.Refusals, refusals.Sorted()...)
	r.Warnings = append(r.Warnings, serverWarnings(servers)...)
}

// subject is one guest's change, and what was found of it. One goroutine has it at a time.
type subject struct {
	*review.Item
	before, after guest.Guest
	verdict       impact.Verdict // of an update
	server        *server

	refusals fault.List
	failure  error
}

func newSubject(it *review.Item) *subject {
	typ := it.Addr.Resource.Type
	s := &subject{Item: it, before: guest.Read(typ, it.Before), after: guest.Read(typ, it.After)}
	if it.Action == plan.Update {
		s.verdict = impact.Judge(typ, it.Before, it.After)
	}
	return s
}

func (s *subject) creates() bool { return s.Action == plan.Create || s.Action == plan.Replace }

func (s *subject) name() string {
	if s.VM != "" {
		return fmt.Sprintf("VM %q", s.VM)
	}
	return s.Key()
}

func (s *subject) about(f *fault.Fault) *fault.Fault {
	f.VM, f.Address = s.VM, s.Addr.String()
	if s.VM == "" {
		f.Place = s.Place
	}
	return f
}

func (s *subject) refuse(f *fault.Fault) { s.refusals = append(s.refusals, s.about(f)) }

// fail gives up on this guest alone, for a reason that is no fault of the plan.
func (s *subject) fail(f *fault.Fault) {
	if s.failure == nil {
		s.failure = s.about(f)
	}
}

// answered reports whether a check got its answer. One that the token may not
// make goes into the warning; any other error fails the guest.
func (s *subject) answered(check string, err error) bool {
	switch {
	case err == nil:
		return true
	case api.IsDenied(err):
		s.server.skipped(check, err)
	default:
		s.fail(fault.New(fault.Remote, "Proxmox could not be asked",
			"Checking %s for %s failed: %w.", check, s.name(), err).
			Then("Nothing was done to it. Run again when its server and node answer; `fleet-vms doctor` tests the " +
				"server and the token."))
	}
	return false
}

func connect(ctx context.Context, subjects []*subject, clients Servers) []*server {
	var servers []*server
	for _, s := range subjects {
		i := slices.IndexFunc(servers, func(v *server) bool { return v.provider == s.Provider })
		if i < 0 {
			i = len(servers)
			servers = append(servers, &server{provider: s.Provider, leaving: map[int]bool{}})
			servers[i].Client, servers[i].unusable = clients.Client(ctx, s.Provider)
		}
		s.server = servers[i]
		s.server.changes++
		if s.Destroys() || s.verdict.Touches("name") {
			s.server.leaving[s.before.VMID] = true
		}
	}
	return servers
}

func ask(ctx context.Context, r *review.Review, subjects []*subject) {
	uploads := uploadsTo(r)
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, s := range subjects {
		group.Go(func() error {
			s.ask(ctx, uploads)
			return nil
		})
	}
	_ = group.Wait() // each subject keeps its own faults
}

func (s *subject) ask(ctx context.Context, uploads map[string]bool) {
	if err := s.server.unusable; err != nil {
		for _, f := range fault.All(err) {
			copied := *f
			s.refuse(&copied)
		}
		return
	}
	if !s.nodesAreUp(ctx) {
		return
	}
	if s.before.Exists {
		s.existing(ctx, uploads)
	}
	if s.creates() {
		s.freeID(ctx)
		s.freeName(ctx)
	}
	// Proxmox does not start a VM whose ISO is gone, so a restart would leave it down.
	if iso := s.after.ISO; iso != "" && (s.creates() || iso != s.before.ISO || s.Restarts() || s.Owed && s.Running) {
		s.findISO(ctx, iso, uploads, "Upload it to that store, or name an ISO that is there.")
	}
	if s.failure == nil {
		s.privileges(ctx)
	}
}

// setAside moves the changes that failed, and those that need them, to the review's failures.
func setAside(r *review.Review, subjects []*subject) {
	failed := map[*plan.Change]error{}
	for _, s := range subjects {
		if s.failure != nil {
			failed[s.Change] = s.failure
		}
	}
	for spreading := len(failed) > 0; spreading; {
		spreading = false
		for _, it := range r.Items {
			for _, need := range it.Needs {
				if failed[it.Change] == nil && failed[need] != nil {
					failed[it.Change] = failed[need]
					spreading = true
				}
			}
		}
	}
	r.Items = slices.DeleteFunc(r.Items, func(it *review.Item) bool {
		err := failed[it.Change]
		if err != nil {
			r.Failures = append(r.Failures, plan.Failure{Addr: addr.Target(it.Addr), Err: err})
		}
		return err != nil
	})
}
