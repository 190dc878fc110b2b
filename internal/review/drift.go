package review

import "fleet.vms/internal/tofu/plan"

// Drifted is an object that is not as our last apply left it, or that could not be compared with that.
type Drifted struct {
	*plan.Change
	VM         string
	Deviations []Deviation
	Doubt      DriftDoubt
}

// DriftDoubt says why an object's differences from the state need not be anyone else's doing.
type DriftDoubt int

// The doubts.
const (
	NoDoubt      DriftDoubt = iota
	MidChange               // a run began to change it, and has not stored the outcome
	ServerEdited            // it was looked for on another server than its own
)

// Deviation is one attribute or device that was changed behind our back. Its JSON is stored in a memo.
type Deviation struct {
	Attribute string    `json:"attribute"` // as in a Difference, or Existence
	Was       any       `json:"was"`
	Now       any       `json:"now"`
	Planned   any       `json:"-"` // what an apply would leave there
	Fate      DriftFate `json:"-"`
}

// Existence is the attribute of the deviation of an object that was deleted.
const Existence = "exists"

// DriftFate is what an apply of the configuration would do about a deviation.
type DriftFate string

// The fates. Their names are part of the result.
const (
	Undone      DriftFate = "undone"      // it gets its old value back
	Overwritten DriftFate = "overwritten" // an edit gives it a third value, or destroys its object
	Kept        DriftFate = "kept"        // the configuration agrees with it, or does not say
	Ignored     DriftFate = "ignored"     // the configuration leaves it to others
)

// Contested reports whether the configuration asks for something else than the object has.
func (d Deviation) Contested() bool { return d.Fate == Undone || d.Fate == Overwritten }
