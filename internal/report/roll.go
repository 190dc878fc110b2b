package report

import (
	"cmp"
	"fmt"
)

// Roll says how far a run got with the guests that it was to restart, replace or rebuild.
type Roll struct {
	Done      []string `json:"done"`      // they have their change, and are back
	Failed    []string `json:"failed"`    // their change failed, or they are not back, also from an earlier run
	Untouched []string `json:"untouched"` // they were not taken down
}

// Sentence tells of a roll of several guests that did not get to its end. It is "" for any other.
func (r *Roll) Sentence() string {
	if r == nil || len(r.Failed)+len(r.Untouched) == 0 || len(r.Done)+len(r.Failed)+len(r.Untouched) == 1 {
		return ""
	}
	list := func(names []string) string { return cmp.Or(listNames(names, mostNames), "none") }
	return fmt.Sprintf("The roll stopped. Done: %s. Failed: %s. Not touched: %s.",
		list(r.Done), list(r.Failed), list(r.Untouched))
}
