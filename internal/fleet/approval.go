package fleet

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// clockSkew is how far the clock of the node that planned may be ahead of ours.
const clockSkew = 5 * time.Minute

var digestPattern = regexp.MustCompile(`^([1-9a-z][0-9a-z]{0,7})-([0-9a-z]{15})-[0-9a-z]{26}$`)

const planAgain = "Nothing was applied. Plan again, read that plan, and approve its digest."

// Approval lets a plan through only if it is the one that somebody read.
type Approval struct {
	Approve string // the digest that was approved; "" for none
	Require bool   // a change needs one
	MaxAge  time.Duration
	Check   bool // check mode, which is how a digest is had, so Require does not apply
	// Play is set if the run is one batch of a play, whose whole plan has passed. The batch must be a part of that.
	Play *PlayPlan
}

// Digest returns the approved digest in the one spelling under which it is
// recorded as spent, or "" if there is none.
func (a Approval) Digest() string { return strings.ToLower(strings.TrimSpace(a.Approve)) }

// Validate refuses what can be told without a plan, so that a run can fail early.
func (a Approval) Validate() error {
	if a.Digest() != "" && !digestPattern.MatchString(a.Digest()) {
		return fault.New(fault.Request, "Invalid vms_approve", "%.80q is not a digest.", a.Approve).
			Then("Copy the whole digest that the plan printed: three groups with dashes between.")
	}
	return nil
}

// Pass returns nil if the plan in parts may go ahead, and otherwise says all
// that stands in its way. spent says whether the digest was used before; the
// caller records Digest as spent before its first write.
func (a Approval) Pass(parts Parts, now time.Time, spent bool) error {
	if err := a.Validate(); err != nil {
		return err
	}
	if a.Digest() == "" {
		if a.Require && !a.Check && slices.ContainsFunc(parts.Review.Items, needsApproval) {
			return fault.New(fault.Guard, "The plan needs approval",
				"It has changes, vms_require_approval is set, and vms_approve is not.").
				Then("Nothing was applied. Run with --check, read the plan, and pass its digest as vms_approve.")
		}
		return nil
	}
	groups := digestPattern.FindStringSubmatch(a.Digest())
	seconds, _ := strconv.ParseInt(groups[1], 36, 64) // the pattern admits only what fits
	made := time.Unix(seconds, 0)

	var faults fault.List
	refuse := func(summary, format string, args ...any) {
		faults.Add(fault.New(fault.Guard, summary, format, args...).Then(planAgain))
	}
	if spent {
		refuse("The digest was used before", "A digest approves one run, whether or not that run succeeded.")
	}
	if age := now.Sub(made); age > a.MaxAge {
		refuse("The approved plan is too old",
			"It was made %s ago, and vms_plan_max_age is %s.", age.Round(time.Second), a.MaxAge)
	} else if age < -clockSkew {
		refuse("The approved plan is from the future",
			"It is dated %s. The digest is mistyped, or a clock is wrong.", made.UTC().Format(time.RFC3339))
	}
	if hashes := parts.hashes(); hashes.digest(made) != a.Digest() {
		refuse("This is not the approved plan", "%s", hashes.difference(groups[2]))
	}
	return faults.Err()
}

func needsApproval(it *review.Item) bool { return it.Changes() && it.Action != plan.Read }

// difference says which parts do not match a digest's hints.
func (h partHashes) difference(hints string) string {
	var names []string
	for part, name := range partNames {
		if h.hint(part) != hints[part*hintLength:][:hintLength] {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "The digest's check does not match, so it was most likely mistyped or altered."
	}
	return "What differs: " + strings.Join(names, "; ") + "."
}
