// Package live holds the guards that need Proxmox, or knowledge of its
// resources. It only ever reads, and a plan with nothing to do makes no request.
package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/api"
	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/proxmox/impact"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const (
	atOnce    = 16
	heartbeat = 10 * time.Second
)

// Options is what Check needs besides the plan.
type Options struct {
	Settings func(addr.ProviderConfig) cty.Value // a provider block's value
	Progress func(string)                        // may be nil
	Clients  *api.Pool                           // may be nil
}

// Check judges p, whose changes have their VM and Effect filled in, and returns
// all that it finds. It adds to their Notes, and to their Effect where Proxmox
// shows more than the plan does, so the guards that read an Effect come after
// it. A change whose server or node does not answer is no reason to refuse the
// others: it moves to p.Failures, with whatever needs it.
func Check(ctx context.Context, p *plan.Plan, o Options) (refusals, warnings fault.List) {
	var all, asking []*subject
	for _, c := range p.Changes {
		if !guest.Is(c.Addr.Resource) || c.Action == plan.Forget || c.OtherServer {
			continue
		}
		s := newSubject(c)
		all = append(all, s)
		if s.stranger() {
			continue // all else that the plan says of it is about the wrong guest
		}
		for _, f := range impact.Obstacles(c, s.name()) {
			s.refuse(f)
		}
		if waits(c) {
			c.Notes = append(c.Notes, "Proxmox is asked about it only during the apply, once its provider's settings are known")
		} else if s.unwantedMove(p); s.failure == nil && (c.Action != plan.Keep || c.Owed && c.Running) {
			asking = append(asking, s)
		}
	}
	servers := connect(asking, o)
	ask(ctx, p, asking, o.Progress)
	sharedIDs(asking)
	for _, s := range all {
		refusals = append(refusals, s.refusals...)
	}
	setAside(p, all)
	return refusals.Sorted(), doubts(servers)
}

// subject is one guest's change, and what was found of it. One goroutine has it at a time.
type subject struct {
	*plan.Change
	before, after guest.Guest
	verdict       impact.Verdict // of an update
	server        *server

	refusals fault.List
	failure  error
}

func newSubject(c *plan.Change) *subject {
	typ := c.Addr.Resource.Type
	s := &subject{Change: c, before: guest.Read(typ, c.Before), after: guest.Read(typ, c.After)}
	if c.Action == plan.Update {
		s.verdict = impact.Judge(typ, c.Before, c.After)
	}
	return s
}

func (s *subject) creates() bool { return s.Action == plan.Create || s.Action == plan.Replace }

// handle is how vms_allow names the guest.
func (s *subject) handle() string {
	if s.VM != "" {
		return s.VM
	}
	return s.Addr.String()
}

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
		s.fail(fault.New(fault.Remote, "Proxmox could not be asked", "Checking %s for %s failed: %w.", check, s.name(), err).
			Then("Nothing was done to it. Run again when its server and node answer; `fleet-vms doctor` tests the server and the token."))
	}
	return false
}

func connect(subjects []*subject, o Options) []*server {
	if o.Clients == nil {
		o.Clients = &api.Pool{}
	}
	var servers []*server
	for _, s := range subjects {
		i := slices.IndexFunc(servers, func(v *server) bool { return v.provider == s.Provider })
		if i < 0 {
			i, servers = len(servers), append(servers, &server{provider: s.Provider, leaving: map[int]bool{}})
			servers[i].Client, servers[i].unusable = o.Clients.Client(s.Provider, o.Settings(s.Provider))
		}
		s.server = servers[i]
		s.server.changes++
		if s.Destroys() || s.verdict.Touches("name") {
			s.server.leaving[s.before.VMID] = true
		}
	}
	return servers
}

func ask(ctx context.Context, p *plan.Plan, subjects []*subject, progress func(string)) {
	uploads := uploadsTo(p)
	done := make(chan struct{})
	go func() {
		defer close(done)
		var group errgroup.Group
		group.SetLimit(atOnce)
		for _, s := range subjects {
			group.Go(func() error { s.ask(ctx, uploads); return nil })
		}
		_ = group.Wait() // each subject keeps its own faults
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(heartbeat):
			if progress != nil {
				progress("Still waiting for Proxmox to answer the checks of the plan")
			}
		}
	}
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
	if iso := s.after.ISO; iso != "" && (s.creates() || iso != s.before.ISO || s.Restarts || s.Owed && s.Running) {
		s.findISO(ctx, iso, uploads, "Upload it to that store, or name an ISO that is there.")
	}
	if s.failure == nil {
		s.privileges(ctx)
	}
}

// setAside moves the changes that failed, and those that need them, to the plan's failures.
func setAside(p *plan.Plan, subjects []*subject) {
	failed := map[*plan.Change]error{}
	for _, s := range subjects {
		if s.failure != nil {
			failed[s.Change] = s.failure
		}
	}
	for spreading := len(failed) > 0; spreading; {
		spreading = false
		for _, c := range p.Changes {
			for _, need := range c.Needs {
				if failed[c] == nil && failed[need] != nil {
					failed[c], spreading = failed[need], true
				}
			}
		}
	}
	p.Changes = slices.DeleteFunc(p.Changes, func(c *plan.Change) bool {
		if failed[c] != nil {
			p.Failures = append(p.Failures, plan.Failure{Addr: addr.Target(c.Addr), Err: failed[c]})
		}
		return failed[c] != nil
	})
}
