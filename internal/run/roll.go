package run

import (
	"context"
	"errors"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// A roll is the guests that a run takes away and brings back. Package throttle gives them their places, and the
// engine their order. Here the run tells each of those what it has to know, and says afterwards how far the roll got.

// rolls reports whether an item takes its guest away and brings it back, or brings it back for an earlier run.
func rolls(it *review.Item) bool { return it.NeedsPlace() || it.Down }

// isReplacement reports whether an item brings a new guest in the place of one that ran.
func isReplacement(it *review.Item) bool {
	return it.ReplacesRunning() || it.Down && (it.InReplace || it.Action == plan.Replace)
}

// leftBehind returns the addresses at which create_before_destroy has left an old guest that the plan destroys.
func leftBehind(r *review.Review) map[string]bool {
	addresses := map[string]bool{}
	for _, it := range r.Items {
		if it.Guest && it.Deposed != "" && it.Action == plan.Delete {
			addresses[it.Addr.String()] = true
		}
	}
	return addresses
}

// settleGroups tells each guest with which others it has to be down.
func (r *run) settleGroups() {
	items := map[*plan.Change]*review.Item{}
	for _, it := range r.review.Items {
		items[it.Change] = it
	}
	for _, changes := range r.work.Groups(directives(r.review)) {
		var group []*review.Item
		for _, c := range changes {
			if rolls(items[c]) {
				group = append(group, items[c])
			}
		}
		for _, it := range group {
			it.Together = group
		}
	}
}

// Confirm waits until the new guest of a replace is back. Where the old one is gone, and nothing but the next guest
// depends on the answer, vms_ready is left to Done.
func (s *supervisor) Confirm(ctx context.Context, c *plan.Change) error {
	it, a := s.items[c], s.arrivals
	err := s.proxmox.AwaitReplacement(ctx, it, s.work.Value(it.Addr))
	if !s.oldOneWaits(it) {
		return err
	}
	awaited := isReplacement(it) || a.awaited.wasEarlier(it.Addr)
	if err == nil && awaited && len(a.checks) > 0 && !a.await(ctx, it, func() {}) {
		err = oldOneKept(it)
	} else if err != nil {
		err = errors.Join(err, oldOneKept(it))
	}
	s.mu.Lock()
	s.back[it] = err == nil
	s.mu.Unlock()
	if err == nil { // The old one's destroy may have to wait for the rest of the roll.
		s.throttle.Done(it, false)
	}
	return err
}

// oldOneWaits reports whether the guest that an item's guest replaces is still to be destroyed.
func (s *supervisor) oldOneWaits(it *review.Item) bool {
	return it.Action == plan.Replace && it.CreateFirst || s.leftBehind[it.Addr.String()]
}

func oldOneKept(it *review.Item) error {
	return fault.New(fault.Remote, "Old guest was kept",
		"The new %s is not back, so the old one was not destroyed.", it.Name()).
		Then("Mend the new one and run again, which then destroys the old one.")
}

// isHalfReplaced reports whether this run has destroyed an item's old guest, or has made its new one beside that.
func (s *supervisor) isHalfReplaced(it *review.Item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.back[it] || !it.Down && s.proxmox.Away(it)
}

// isLost reports whether an item whose change ended with err has left its guest down, or has to be taken so.
func (s *supervisor) isLost(it *review.Item, err error, skipped bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	back, known := s.back[it]
	switch {
	case err == nil, back:
		return false
	case it.Down, known:
		return true
	case it.ReplacesRunning(): // Its create may have been skipped after its destroy.
		// Another provider's guest has no record, so any failed step counts.
		return s.proxmox.Away(it) || !isGuest(it) && (!skipped || s.work.Value(it.Addr).IsNull())
	}
	return !skipped && !s.proxmox.StillUp(it)
}

// roll returns how far the roll got, or nil if the run had none.
func (r *run) roll() *report.Roll {
	if r.supervisor == nil || r.goal.Check || !slices.ContainsFunc(r.review.Items, rolls) {
		return nil
	}
	roll := &report.Roll{Done: []string{}, Failed: []string{}, Untouched: []string{}}
	for _, it := range r.review.Items {
		o := r.outcome(it)
		switch {
		case r.supervisor.arrivals.failed(it.Addr) && (rolls(it) || r.awaited.restartedEarlier(it.Addr)):
			roll.Failed = append(roll.Failed, it.Name())
		case !rolls(it):
		case o.status == report.Applied, r.supervisor.back[it]:
			roll.Done = append(roll.Done, it.Name())
		case o.status == report.Failed || it.Down:
			roll.Failed = append(roll.Failed, it.Name())
		default:
			roll.Untouched = append(roll.Untouched, it.Name())
		}
	}
	if len(roll.Untouched) > 0 { // Those that earlier runs left down have a share in that.
		for _, name := range r.supervisor.throttle.Absentees() {
			if !slices.Contains(roll.Failed, name) && !slices.Contains(roll.Untouched, name) {
				roll.Failed = append(roll.Failed, name)
			}
		}
	}
	return roll
}
