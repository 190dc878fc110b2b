package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// supervisor carries out a review that has passed the guards. It alone admits
// a step, tells of it in the log, and writes to the journal. It is both an engine.Supervisor and a proxmox.Supervisor.
type supervisor struct {
	goal     fleet.Goal
	review   *review.Review
	work     *engine.Work
	ledger   *ledger.Ledger
	proxmox  *proxmox.Session
	throttle *throttle.Throttle
	arrivals *arrivals
	fired    *fired
	log      *report.Log
	items    map[*plan.Change]*review.Item
	// leftBehind has the addresses whose deposed guests are to be destroyed.
	leftBehind map[string]bool

	mu       sync.Mutex
	outcomes map[*review.Item]outcome
	opened   map[*review.Item]journal.Operation // of the changes that no adapter records
	admitted map[*review.Item]bool
	back     map[*review.Item]bool // of each new guest whose old one waited for it: whether it came back

	unfinished map[*review.Item]bool // the changes that have not ended; guarded by mu
	reserved   map[string][]func()   // likewise, by a change's key: each frees something for other runs

	play      string             // the play that this run is a batch of
	takenOver []*review.Outsider // whose reboots earlier batches of the play left to this one
	rebooted  bool               // the last of the reboots has been sent

	rebootedOutsiders []*review.Outsider // those of takenOver whose reboots were sent
}

// outcome is how a change ended.
type outcome struct {
	status report.Status
	err    error
}

func newSupervisor(r *run) *supervisor {
	maxDown := r.Request.MaxDown
	if r.wish.LeastPlaces > 0 { // Other runs have the rest.
		maxDown = min(maxDown, r.ledger.Granted().Places)
	}
	limits := throttle.New(maxDown, r.review)
	if r.ledger.Sharing() {
		limits.Share(r.ledger.Reserve, r.Say)
	}
	return &supervisor{
		goal: r.goal, review: r.review, work: r.work, ledger: r.ledger, proxmox: r.proxmox, log: r.Log,
		play: r.Request.Play, fired: r.fired,
		throttle: limits, arrivals: newArrivals(r),
		items: map[*plan.Change]*review.Item{}, outcomes: map[*review.Item]outcome{},
		opened: map[*review.Item]journal.Operation{}, admitted: map[*review.Item]bool{},
		back: map[*review.Item]bool{}, leftBehind: leftBehind(r.review),
		reserved: map[string][]func(){}, unfinished: unfinishedOf(r.review),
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
	for _, it := range s.review.Items {
		s.items[it.Change] = it
	}
	s.proxmox.Fence(s.ledger.Holding)
	if err := s.proxmox.Prepare(ctx, s.review, s); err != nil {
		return err
	}
	if err := s.fired.follow(ctx, s.review.Items, s.goal.State == "adopted"); err != nil {
		return err
	}
	s.heedReverts(ctx)
	s.expectArrivals(ctx)
	endWatch := s.watchOutsiders(ctx)
	all := directives(s.review)
	for i, d := range all { // A guest that has a place already must not wait for one that needs it.
		all[i].First = s.throttle.Counts(s.items[d.Change])
	}
	err := s.work.Apply(ctx, all, s.ledger, s)
	if err := errors.Join(err, endWatch()); err != nil {
		return err
	}
	if s.goal.State == "forgotten" {
		return s.forgetWithoutObject(ctx)
	}
	return s.takeOverLast(ctx)
}

func directives(r *review.Review) (all []engine.Directive) {
	oldOnes := leftBehind(r)
	for _, it := range r.Items {
		// A guest that is down may hold up the others, so its repair can't wait for them.
		directive := engine.Directive{Change: it.Change, Last: it.GoesLast() && !it.Down}
		directive.Resume = it.Owed || it.Down || it.SwapsDisks()
		directive.Vet, directive.After = it.Vetted, it.Supplies
		directive.PartOf, directive.RestsOn = it.PartOf, it.RestsOn
		stays := it.Deposed == "" && it.Action != plan.Delete && it.Action != plan.Forget
		directive.Confirm = stays && (isReplacement(it) || oldOnes[it.Addr.String()])
		directive.Paced = stays && rolls(it) || directive.Confirm
		all = append(all, directive)
	}
	return all
}

// watchOutsiders frees the place of each guest outside the plan that comes back while this run goes on.
func (s *supervisor) watchOutsiders(ctx context.Context) (end func() error) {
	ctx, cancel := context.WithCancel(ctx)
	var watchers errgroup.Group
	for _, o := range s.review.Outsiders {
		if o.Down {
			watchers.Go(func() error {
				back, err := s.proxmox.AwaitBack(ctx, o)
				s.throttle.Seen(o, back)
				return err
			})
		}
	}
	return func() error {
		defer cancel()
		// Only a reboot that is still to come has any use for the answer.
		if !slices.ContainsFunc(s.review.Outsiders, func(o *review.Outsider) bool { return o.GoesLast }) {
			cancel()
		}
		return watchers.Wait()
	}
}

func (s *supervisor) Write(ctx context.Context, op journal.Operation) (journal.Operation, error) {
	return s.ledger.Journal().Write(ctx, op)
}

func (s *supervisor) Close(ctx context.Context, operations ...journal.Operation) error {
	return s.ledger.Journal().Close(ctx, operations...)
}

func (s *supervisor) Allocated(it *review.Item) { s.throttle.Allocated(it) }

func (s *supervisor) Admit(ctx context.Context, c *plan.Change) error {
	err := s.throttle.Admit(ctx, s.items[c])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admitted[s.items[c]] = true
	return err
}

func (s *supervisor) Release(c *plan.Change) { s.throttle.Release(s.items[c]) }

func (s *supervisor) Warn(f *fault.Fault) { s.log.Warn(f) }

// Begin opens the operation of a change. A guest's needs more than the plan knows, so its adapter asks for that.
func (s *supervisor) Begin(ctx context.Context, c *plan.Change) error {
	it := s.items[c]
	staysOwed := it.Action == plan.Keep && it.Restarts() && it.KeepUp
	if it.Changes() && !staysOwed && !it.Aside && s.log.Begin(it.Name()) {
		s.log.Say(fmt.Sprintf("%s: %s begun", it.Name(), report.ChangeOf(it, report.Planned).Action))
	}
	if err := s.fired.begin(ctx, c, s.work.Value(c.Addr)); err != nil {
		return err
	}
	s.expectReplacement(ctx, it)
	if it.Supported || it.Action == plan.Read || it.Action == plan.Forget {
		return nil
	}
	// It takes the place of an earlier attempt's, or of its own first half's.
	op := journal.Operation{Address: c.Key()}
	if earlier := s.operationsOf(it); len(earlier) > 0 {
		op = earlier[0]
	}
	op.Kind = journal.Kind(c.Action)
	op.Provider = c.Provider.String()
	op, err := s.Write(ctx, op)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened[it] = op
	return nil
}

// operationsOf returns the operations that end with an item's change, the latest first.
func (s *supervisor) operationsOf(it *review.Item) []journal.Operation {
	s.mu.Lock()
	defer s.mu.Unlock()
	if op, ok := s.opened[it]; ok {
		return append([]journal.Operation{op}, s.proxmox.Finished(it)...)
	}
	return s.proxmox.Finished(it)
}

func (s *supervisor) Done(ctx context.Context, c *plan.Change, err error) {
	it := s.items[c]
	skipped := errors.As(err, &engine.Skipped{})
	deferred := it.Deposed == "" && s.proxmox.Deferred(it.Addr)
	down := it.Down && deferred || s.isLost(it, err, skipped)
	// Another resource's provider has given its verdict; a guest's is not trusted to know.
	answered := !it.Supported && ctx.Err() == nil && !skipped && !errors.Is(err, provider.ErrCrashed)
	if err == nil || answered {
		err = errors.Join(err, s.Close(ctx, s.operationsOf(it)...))
	}
	err = errors.Join(err, s.Close(ctx, s.proxmox.Reverted(it)...))
	err = errors.Join(err, s.fired.end(ctx, c, s.work.Value(c.Addr), err != nil))
	status := s.record(it, err, deferred)
	if took := s.log.End(it.Name()); took > 0 {
		s.log.Say(fmt.Sprintf("%s: %s after %s", it.Name(), status, took.Round(time.Second/10)))
	} else if err != nil && !it.Aside {
		s.log.Say(fmt.Sprintf("%s: %s", it.Name(), status))
	}
	// Only now may the next guest go down, or the log would seem to show two down at once.
	s.throttle.Done(it, down || s.staysAway(ctx, it, err))
	s.giveBack(it, err)
}

func (s *supervisor) record(it *review.Item, err error, deferred bool) report.Status {
	status := report.Applied
	switch {
	case errors.As(err, &engine.Skipped{}) && !s.isHalfReplaced(it):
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

// forgetWithoutObject gives up on the targets' operations whose objects the state lacks.
func (s *supervisor) forgetWithoutObject(ctx context.Context) error {
	for _, u := range s.goal.Forgets(s.review) {
		s.log.Say(fmt.Sprintf("The unsettled %s of %s is forgotten. What it made stays as it is.",
			u.Action, u.Subject()))
		if u.Keeps != "" {
			s.log.Warn(fault.New(fault.State, "A helper VM stays behind",
				"The kept disks of %s were last on record as: %s.", u.Key, u.Keeps).
				Then("Reassign what you need in Proxmox, from the VM whose VMID is in those names. Then remove it."))
		}
	}
	return s.Close(ctx, s.proxmox.WithoutObject(s.goal.AimsAt)...)
}
