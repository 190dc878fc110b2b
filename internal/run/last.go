package run

import (
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
)

// takeOverLast records the reboots that earlier batches of the play left to this, its last one.
// Like any change that goes last, they are not made if something failed, or if there is no room.
func (s *supervisor) takeOverLast(ctx context.Context) error {
	for _, o := range s.review.Outsiders {
		switch {
		case !o.GoesLast:
		case s.failed() || !s.throttle.HasPlace() && !o.Down:
			s.log.Warn(fault.New(fault.Remote, "Restart skipped",
				"%s goes last, and a change before it failed or left a VM down. Its restart stays owed.", o.Name()).
				Then("Mend that, and run again."))
		default:
			if err := s.proxmox.TakeOver(ctx, o); err != nil {
				return err
			}
			s.takenOver = append(s.takenOver, o)
		}
	}
	if s.failed() { // nor may a later batch make them
		return s.proxmox.Release(ctx, s.play)
	}
	return nil
}

func (s *supervisor) failed() bool {
	return len(s.review.Failures) > 0 ||
		slices.ContainsFunc(s.review.Items, func(it *review.Item) bool { return s.outcomes[it].err != nil })
}

// rebootLast restarts the VMs that the run itself lives on. By now all is saved and unlocked.
// The error is of those outside the plan, which have no host to fail.
func (s *supervisor) rebootLast(ctx context.Context) error {
	const rebooting = ": all is saved and unlocked. Rebooting it now: " +
		"the run may end here, and Proxmox finishes the reboot by itself."
	for _, it := range s.review.Items {
		if it.Restart == review.AfterUnlock && s.outcomes[it].status == report.Deferred && ctx.Err() == nil {
			s.log.Say(it.Name() + rebooting)
			s.record(it, s.proxmox.Reboot(ctx, it.Addr), false)
		}
	}
	var faults fault.List
	for _, o := range s.takenOver {
		if ctx.Err() == nil {
			s.log.Say(o.Name() + rebooting)
			faults.Add(s.proxmox.Reboot(ctx, o.Addr))
		}
	}
	return faults.Err()
}
