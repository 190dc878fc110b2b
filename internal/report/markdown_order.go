package report

import (
	"cmp"
	"slices"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// Which changes a comment puts first, and keeps longest.

// namedChange is a change with what a comment calls it.
type namedChange struct {
	Change
	name string
}

// worstImpacts is the order of a comment. A new guest harms none that exists, so it comes after a restart.
var worstImpacts = []review.Impact{
	review.ImpactDestroy, review.ImpactReplace, review.ImpactRebuild, review.ImpactDetach, review.ImpactStop,
	review.ImpactUnknown, review.ImpactRestart,
	review.ImpactCreate, review.ImpactMigrate, review.ImpactStart, review.ImpactLive, review.ImpactNone,
}

func worstFirst(changes []Change) []namedChange {
	named := make([]namedChange, len(changes))
	for i, name := range rowNames(changes) {
		named[i] = namedChange{changes[i], name}
	}
	rank := func(c namedChange) int {
		if c.harmful() {
			return slices.Index(worstImpacts, c.Impact)
		}
		return len(worstImpacts) + slices.Index(worstImpacts, c.Impact)
	}
	slices.SortStableFunc(named, func(a, b namedChange) int { return cmp.Compare(rank(a), rank(b)) })
	return named
}

func isHarmful(impact review.Impact) bool {
	return slices.Index(worstImpacts, impact) < slices.Index(worstImpacts, review.ImpactCreate)
}

// harmful reports whether a change may cost data or uptime, runs a command, lets go of an object or stands in for one.
func (c Change) harmful() bool {
	return isHarmful(c.Impact) || c.Action == string(plan.Forget) || slices.ContainsFunc(c.Details, func(d Detail) bool {
		return isHarmful(d.Impact) || c.Action == string(plan.Create) && d.Source == review.Drift
	})
}
