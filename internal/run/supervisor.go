package run

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// supervisor carries out a review that has passed the guards. It alone admits
// a step, tells of it in the log, and closes its record. It is an engine.Supervisor.
type supervisor struct {
	goal     fleet.Goal
	review   *review.Review
	work     *engine.Work
	ledger   *ledger.Ledger
	proxmox  *proxmox.Session
	throttle *throttle.Throttle
	log      *report.Log
	items    map[*plan.Change]*review.Item

	mu       sync.Mutex
	outcomes map[*review.Item]outcome
}

// outcome is how a change ended.
type outcome struct {
	status report.Status
	err    error
}

func newSupervisor(r *run) *supervisor {
	return &supervisor{
		goal: r.goal, review: r.review, work: r.work, ledger: r.ledger, proxmox: r.proxmox, log: r.Log,
		throttle: throttle.New(r.Request.MaxDown, r.review),
		items:    map[*plan.Change]*review.Item{}, outcomes: map[*review.Item]outcome{},
	}
}

func (s *supervisor) apply(ctx context.Context) error {
	s.log.Doing("applying")
	defer s.log.Doing("saving the state")
	if digest := s.goal.Approval.Digest(); digest != "" {
		if err := s.ledger.Journal().Spend(ctx, digest); err != nil {
			return err
		}
	}
	var directives []engine.Directive
	for _, it := range s.review.Items {
		s.items[it.Change] = it
		directives = append(directives, engine.Directive{Change: it.Change, Resume: it.Owed || it.Down, Last: it.GoesLast()})
	}
	s.proxmox.Prepare(s.review, s.throttle)
	if err := s.work.Apply(ctx, directives, s.ledger, s); err != nil || s.goal.State != "forgotten" {
		return err
	}
	return s.forgetIntents(ctx)
}

func (s *supervisor) Admit(ctx context.Context, c *plan.Change) error {
	return s.throttle.Admit(ctx, s.items[c])
}

func (s *supervisor) Release(c *plan.Change) { s.throttle.Release(s.items[c]) }

func (s *supervisor) Warn(f *fault.Fault) { s.log.Warn(f) }

// Begin records the intent of a change. A guest's needs more than the plan knows, so its adapter records that.
func (s *supervisor) Begin(ctx context.Context, c *plan.Change) error {
	it := s.items[c]
	staysOwed := it.Action == plan.Keep && it.Restarts() && it.KeepUp
	if !staysOwed && s.log.Begin(it.Name()) {
		s.log.Say(fmt.Sprintf("%s: %s begun", it.Name(), report.ChangeOf(it, report.Planned).Action))
	}
	if it.Supported || it.Action == plan.Read || it.Action == plan.Forget {
		return nil
	}
	return s.ledger.Journal().Begin(ctx, journal.Intent{Address: c.Key(), Action: string(c.Action), Provider: c.Provider.String()})
}

func (s *supervisor) Done(ctx context.Context, c *plan.Change, err error) {
	it := s.items[c]
	skipped := errors.As(err, &engine.Skipped{})
	down := err != nil && (it.Down || !skipped && !proxmox.StillUp(err))
	// Another resource's provider has given its verdict; a guest's is not trusted to know.
	answered := !it.Supported && ctx.Err() == nil && !skipped && !errors.Is(err, provider.ErrCrashed)
	if err == nil || answered {
		err = errors.Join(err, s.ledger.Journal().Settle(ctx, c.Key()))
	}
	if err == nil && (c.Action == plan.Delete || c.Action == plan.Forget) {
		err = s.ledger.Journal().Pay(ctx, c.Key())
	}
	status := s.record(it, err, s.proxmox.Deferred(it))
	if took := s.log.End(it.Name()); took > 0 {
		s.log.Say(fmt.Sprintf("%s: %s after %s", it.Name(), status, took.Round(time.Second/10)))
	} else if err != nil {
		s.log.Say(fmt.Sprintf("%s: %s", it.Name(), status))
	}
	// Only now may the next guest go down, or the log would seem to show two down at once.
	s.throttle.Done(it, down)
}

func (s *supervisor) record(it *review.Item, err error, deferred bool) report.Status {
	status := report.Applied
	switch {
	case errors.As(err, &engine.Skipped{}):
		status = report.Skipped
	case err != nil:
		status = report.Failed
	case deferred:
		status = report.Deferred
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[it] = outcome{status, err}
	return status
}

// forgetIntents gives up on the targets' unfinished creates, of which the state has nothing.
func (s *supervisor) forgetIntents(ctx context.Context) error {
	var faults fault.List
	for _, intent := range s.ledger.Journal().Unsettled() {
		if aimsAt(s.goal, intent.Address) {
			s.log.Say(fmt.Sprintf("The unsettled %s of %s is forgotten. What it made stays as it is.", intent.Action, intent.Address))
			faults.Add(s.ledger.Journal().Settle(ctx, intent.Address))
		}
	}
	return faults.Err()
}

func aimsAt(g fleet.Goal, address string) bool {
	i, err := addr.ParseInstance(address)
	return err == nil && g.AimsAt(i)
}

// rebootLast restarts the VMs that the run itself lives on. By now all is saved and unlocked.
func (s *supervisor) rebootLast(ctx context.Context) {
	for _, it := range s.review.Items {
		if it.Restart != review.AfterUnlock || s.outcomes[it].status != report.Deferred || ctx.Err() != nil {
			continue
		}
		s.log.Say(it.Name() + ": all is saved and unlocked. Rebooting it now: " +
			"the run may end here, and Proxmox finishes the reboot by itself.")
		s.record(it, s.proxmox.Reboot(ctx, it), false)
	}
}
