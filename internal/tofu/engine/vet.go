package engine

import (
	"context"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plan"
)

// Unvettable returns the replaces that can't wait for all that they need, since some of that waits for their destroy.
// With Vet taken off these, the directives can be ordered.
func (w *Work) Unvettable(directives []Directive) (changes []*plan.Change) {
	directives = slices.Clone(directives)
	for slices.ContainsFunc(directives, func(d Directive) bool { return d.Vet }) {
		_, cycle := w.order(directives, false)
		at := slices.IndexFunc(cycle, func(op *operation) bool { return op.vets })
		if at < 0 {
			break
		}
		c := cycle[at].item.Change
		directives[slices.IndexFunc(directives, func(d Directive) bool { return d.Change == c })].Vet = false
		changes = append(changes, c)
	}
	return changes
}

// holdDependents keeps what is replaced along with an object, such as a VM's firewall rules, until that one's vet.
func holdDependents(changes []*changeOperations, r *roll) {
	for _, h := range changes {
		if h.item.Action != plan.Replace || h.item.CreateFirst || h.vet != nil {
			continue
		}
		for _, other := range r.uses(h) {
			if other.vet != nil && !r.isOthersWhole(h, other) {
				h.destroy.follow(other.vet)
				h.held = true
			}
		}
	}
}

// needsBlockOf reports whether the item's own arguments refer to the block of another.
func (it *item) needsBlockOf(other *item) bool {
	return slices.ContainsFunc(it.Needs, func(c *plan.Change) bool { return c.Addr.Block() == other.Addr.Block() })
}

// vet has the adapter check the create of a replace, with the values that it will have.
func (a *applier) vet(ctx context.Context, it *item) error {
	if err := a.attachLate(ctx, it); err != nil {
		return err
	}
	if err := a.openAhead(it, it.scope); err != nil {
		return err
	}
	create := Step{Change: it.Change, Prior: it.null(), Planned: it.planned, Config: it.Config}
	if it.stale() {
		if _, err := a.replan(ctx, it, &create); err != nil {
			return err
		}
	}
	return it.adapter.Vet(ctx, a.remote(it), create)
}

// leftWithout returns a fault that names the dependents which were destroyed for a destroy that did not happen, or nil.
func leftWithout(destroy *operation) error {
	var gone []string
	for _, earlier := range destroy.after {
		if !earlier.destroys {
			continue
		}
		<-earlier.done
		if earlier.err == nil {
			gone = append(gone, earlier.item.Key())
		}
	}
	if len(gone) == 0 {
		return nil
	}
	slices.Sort(gone)
	return destroy.item.origin().place(fault.New(fault.Remote, "What depended on it is gone",
		"It was not replaced, but these were destroyed before that was known: %s.",
		strings.Join(slices.Compact(gone), ", ")).
		Then("Mend the fault, or undo the edit. The next run then makes anew what the configuration has."))
}
