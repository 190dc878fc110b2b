package run

import (
	"context"
	"slices"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// Here the supervisor decides which guests are waited for, and when. The waits themselves are the arrivals'.

func isGuest(it *review.Item) bool { return it.Deposed == "" && proxmox.IsAnyGuest(it.Addr.Resource) }

// restarts reports whether an item brings back a guest that this run, or an earlier one, took down.
func restarts(it *review.Item) bool {
	return it.Restart == review.Now || it.Down || it.ReplacesRunning()
}

// starts reports whether an item's guest, if it runs afterwards, has been started by this run.
func starts(it *review.Item) bool {
	makes := it.Action == plan.Create || it.Action == plan.Replace
	return makes || restarts(it) || it.Action == plan.Update && !it.Running
}

// expectArrivals puts the guests that are about to start on record, so that a run that dies leaves their wait to
// the next. One that has not answered since an earlier run restarted it keeps its place among those that are down.
// The consent NAME:down ends a guest's record, and so does its run with no vms_ready.
func (s *supervisor) expectArrivals(ctx context.Context) {
	a := s.arrivals
	var probes sync.WaitGroup
	for _, it := range s.review.Items {
		if !isGuest(it) {
			continue
		}
		if len(a.checks) == 0 && !isUnread(it) || s.goal.Consent.ExcusesDown(it.Addr, it.VM) {
			a.awaited.giveUp(it.Addr)
		}
		if len(a.checks) == 0 {
			continue
		}
		if a.awaited.restartedEarlier(it.Addr) && s.holdsUpOthers(it) {
			probes.Go(func() {
				if !a.answersNow(ctx, it) {
					s.throttle.Absent(it)
				}
			})
		}
		if last := it.Restart == review.AfterUnlock; last || starts(it) {
			a.awaited.add(it.Addr, a.checks.String(), last)
		}
	}
	for _, it := range s.unreadyOutsiders() {
		probes.Go(func() {
			if !s.outsiderAnswers(ctx, it) {
				s.throttle.Absent(it)
				s.throttle.Done(it, true)
			}
		})
	}
	probes.Wait()
	s.saveAwaited(ctx)
}

// expectReplacement has the new guest of a replace that begins now count as down in any later run, until it answers.
func (s *supervisor) expectReplacement(ctx context.Context, it *review.Item) {
	if a := s.arrivals; len(a.checks) > 0 && isGuest(it) && isReplacement(it) {
		a.awaited.addReplaced(it.Addr, a.checks.String())
		s.saveAwaited(ctx)
	}
}

// isUnread reports whether the plan only moves an item's guest, and has not read it.
func isUnread(it *review.Item) bool { return it.Action == plan.Keep && it.Before.IsNull() }

// unreadyOutsiders returns an item for each guest outside the plan that has not answered since its restart, if a
// restart of this run has to mind it.
func (s *supervisor) unreadyOutsiders() (items []*review.Item) {
	a := s.arrivals
	if len(a.awaited.earlier) == 0 {
		return nil
	}
	for _, o := range s.ledger.State().Objects() {
		one, found := a.awaited.earlier[o.Addr.String()]
		planned := func(it *review.Item) bool { return it.Addr.String() == o.Addr.String() }
		if !found || o.Deposed != "" || slices.ContainsFunc(s.review.Items, planned) {
			continue
		}
		it := &review.Item{Change: &plan.Change{Addr: o.Addr, Provider: o.Provider}, VM: s.goal.Targets.VM(o.Addr)}
		it.Guest = true
		counted := func(other *review.Outsider) bool { return other.Down && other.Addr.String() == o.Addr.String() }
		switch {
		case s.goal.Consent.ExcusesDown(it.Addr, it.VM):
			a.awaited.giveUp(it.Addr)
		case !one.Restarted, slices.ContainsFunc(s.review.Outsiders, counted):
		case s.holdsUpOthers(it):
			items = append(items, it)
		}
	}
	return items
}

// outsiderAnswers asks such a guest once. One that was to answer other checks than this run's can't be seen back.
func (s *supervisor) outsiderAnswers(ctx context.Context, it *review.Item) bool {
	a := s.arrivals
	checks := a.awaited.earlier[it.Addr.String()].Checks
	if checks == a.checks.String() {
		return a.answersNow(ctx, it)
	}
	s.log.Warn(fault.New(fault.State, "VM is not back",
		"%s has not been seen to answer %s since an earlier run took it down, and this run has another vms_ready. "+
			"So it counts against vms_max_down.", it.Name(), checks).
		Then("Run for %s first, or go on without it: vms_allow=%[1]s:down.", it.Handle()))
	return false
}

// holdsUpOthers reports whether a restart is still to begin that has to mind the item's guest.
func (s *supervisor) holdsUpOthers(it *review.Item) bool {
	if s.goal.Consent.ExcusesDown(it.Addr, it.VM) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	toCome := func(other *review.Item) bool { return other != it && other.NeedsPlace() && !s.admitted[other] }
	return slices.ContainsFunc(s.review.Items, toCome) ||
		slices.ContainsFunc(s.review.Outsiders, func(o *review.Outsider) bool { return o.GoesLast })
}

// staysAway has a restarted guest keep its place until it answers, and reports whether it did not.
// That wait is under the lock, so it is made only if another restart depends on it. failure is the change's.
func (s *supervisor) staysAway(ctx context.Context, it *review.Item, failure error) bool {
	a := s.arrivals
	if len(a.checks) == 0 || !isGuest(it) || it.Restart == review.AfterUnlock || a.isOver(it.Addr) {
		return false
	}
	earlier := a.awaited.restartedEarlier(it.Addr)
	if !earlier && (!restarts(it) || failure != nil) {
		return false
	}
	a.awaited.add(it.Addr, a.checks.String(), true)
	if !s.holdsUpOthers(it) {
		return false
	}
	s.saveAwaited(ctx)
	return s.throttle.Hold(it, func() bool {
		if failure != nil {
			return a.answersNow(ctx, it)
		}
		return a.await(ctx, it, func() {})
	})
}

// beginWaits ends the record of the guests that were not started after all. If the run goes on, it then saves the
// state and has all others waited for at once. It returns when no wait needs the lock any more.
func (s *supervisor) beginWaits(ctx context.Context, goesOn bool) {
	a := s.arrivals
	var due []*review.Item
	for _, it := range s.review.Items {
		if !isGuest(it) || a.isOver(it.Addr) {
			continue
		}
		o, earlier := s.outcomes[it], a.awaited.wasEarlier(it.Addr)
		switch {
		case o.status == report.Skipped && !earlier, s.isUnreplaced(it) && !earlier:
			a.awaited.remove(it.Addr)
		case o.status == "" || o.err != nil || it.Restart == review.AfterUnlock || isUnread(it):
		case starts(it) || earlier:
			due = append(due, it)
		}
	}
	if goesOn && ctx.Err() == nil && len(due) > 0 {
		s.saveAwaited(ctx) // with the identities of the new guests
		a.awaitAll(ctx, due)
	}
	s.saveAwaited(ctx)
}

// isUnreplaced reports whether a replace has failed, and left its old guest running.
func (s *supervisor) isUnreplaced(it *review.Item) bool {
	return it.ReplacesRunning() && s.outcomes[it].err != nil && !s.proxmox.Away(it)
}

// saveAwaited only warns of a failure, which costs no more than a wait.
func (s *supervisor) saveAwaited(ctx context.Context) {
	if err := s.arrivals.awaited.save(ctx, s.ledger); err != nil {
		s.log.Warn(fault.New(fault.State, "The guests to wait for are not on record", "%w", err).
			Then("No work is lost, but the next run does not wait again for a guest that is not ready."))
	}
}

// abandonWaits ends the waits of a run that has failed as a whole.
func (s *supervisor) abandonWaits() {
	if s != nil {
		s.arrivals.abandon()
	}
}

// unready returns the fault of each guest that did not come up.
func (s *supervisor) unready() fault.List {
	if s == nil {
		return nil
	}
	return s.arrivals.faults.Sorted()
}
