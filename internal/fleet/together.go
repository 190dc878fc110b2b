package fleet

import (
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
)

// checkTogether refuses a plan that has no order in which only maxDown guests are down at once.
func checkTogether(r *review.Review, maxDown int) (v Verdict) {
	for _, it := range r.Items {
		group := it.Together
		if len(group) <= max(maxDown, 1) || group[0] != it || !slices.ContainsFunc(group, (*review.Item).NeedsPlace) {
			continue
		}
		names := make([]string, len(group))
		for i, member := range group {
			names[i] = member.Name()
		}
		v.Refusals.Add(fault.New(fault.Guard, "Too many guests would be down",
			"None of %s can come back until all of them have gone down, and vms_max_down is %d. "+
				"Something that they need can only be changed once they are gone, as the template of linked clones.",
			and(names), maxDown).
			Then("Add the new one beside the old one, move the guests to it, and remove the old one afterwards. "+
				"Or set vms_max_down to %d, which takes them down together.", len(group)))
	}
	return v
}
