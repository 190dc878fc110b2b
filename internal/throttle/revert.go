package throttle

import (
	"cmp"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
)

// Reverted says that a change has failed on a guest, which goes back to its old settings.
// No other goes down from then on, though that one may soon run again.
func (t *Throttle) Reverted(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reverted = cmp.Or(t.reverted, name)
	t.wake()
}

func afterRevert(it *review.Item, reverted string) error {
	f := fault.New(fault.Remote, skipSummary(it),
		"%s did not come back on its new settings, so %s was not taken down.", reverted, it.Name()).
		Then("Correct the change, and run again. To go on without %s, leave it out of the run.", reverted)
	f.VM, f.Address = it.VM, it.Addr.String()
	return f
}
