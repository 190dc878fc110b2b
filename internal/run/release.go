package run

import (
	"context"
	"maps"
	"slices"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// Here the supervisor gives back what other runs may be waiting for, as soon as its own has no more need of it.

// reserve keeps other runs from something, such as a VMID, until the change with this key has ended.
func (s *supervisor) reserve(ctx context.Context, key, name string) (bool, error) {
	free, err := s.ledger.Reserve(ctx, name)
	if free == nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved[key] = append(s.reserved[key], free)
	return true, nil
}

// giveBack is called when an item's change has ended.
func (s *supervisor) giveBack(it *review.Item, err error) {
	if !s.ledger.Sharing() {
		return
	}
	s.mu.Lock()
	reserved := s.reserved[it.Key()]
	delete(s.reserved, it.Key())
	delete(s.unfinished, it)
	var rest []*review.Item
	if it.Changes() || it.Down {
		rest = slices.Collect(maps.Keys(s.unfinished))
	}
	s.mu.Unlock()
	for _, free := range reserved {
		free()
	}
	if len(rest) == 0 { // The claim ends with the run.
		return
	}
	if err == nil && isSupplyOf(it, rest) {
		s.ledger.Narrow(func(c claim.Claim) claim.Claim { return c.OnlyUsing(it.Addr.String()) })
	}
	// With vms_ready, a guest has its place until it has answered.
	needsPlace := func(other *review.Item) bool { return other.NeedsPlace() || other.Down }
	if needsPlace(it) && !slices.ContainsFunc(rest, needsPlace) && len(s.arrivals.checks) == 0 &&
		len(s.throttle.Absentees()) == 0 && s.ledger.Granted().Last == "" {
		s.ledger.Narrow(func(c claim.Claim) claim.Claim {
			c.Places = 0
			return c
		})
	}
}

// isSupplyOf reports whether an item is finished with, and a guest among the rest needs it, as it would an image.
func isSupplyOf(it *review.Item, rest []*review.Item) bool {
	if it.Guest || it.Aside || it.Action == plan.Read {
		return false
	}
	needs := func(other *review.Item) bool { return other.Guest && slices.Contains(other.Needs, it.Change) }
	isTwin := func(other *review.Item) bool { return other.Addr.Equal(it.Addr) }
	return slices.ContainsFunc(rest, needs) && !slices.ContainsFunc(rest, isTwin)
}

func unfinishedOf(r *review.Review) map[*review.Item]bool {
	all := map[*review.Item]bool{}
	for _, it := range r.Items {
		if it.Changes() || it.Down {
			all[it] = true
		}
	}
	return all
}
