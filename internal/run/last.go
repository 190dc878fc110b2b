package run

import (
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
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
	away := "" // the guest that did not answer after its reboot
	reboot := func(name string, at addr.Instance) error {
		s.log.Say(name + rebooting)
		err := s.proxmox.Reboot(ctx, at)
		s.rebooted = err == nil
		if err == nil && !s.arrivals.awaitRebooted(ctx, name, at) {
			away = name
		}
		reverted, err := s.revertRebooted(ctx, at, err)
		if reverted {
			away, s.rebooted = name, false
		}
		return err
	}
	goesOn := func(name string) bool {
		s.rebooted = false
		if away != "" {
			s.log.Warn(fault.New(fault.Remote, "Restart skipped",
				"%s is not ready after its restart, so %s was not taken down. Its restart stays owed.", away, name).
				Then("Mend that, and run again."))
		}
		return ctx.Err() == nil && away == ""
	}
	for _, it := range s.review.Items {
		if it.Restart == review.AfterUnlock && s.outcomes[it].status == report.Deferred && goesOn(it.Name()) {
			s.record(it, reboot(it.Name(), it.Addr), false)
		}
	}
	var faults fault.List
	for _, o := range s.takenOver {
		if goesOn(o.Name()) {
			err := reboot(o.Name(), o.Addr)
			if err == nil {
				s.rebootedOutsiders = append(s.rebootedOutsiders, o)
			}
			faults.Add(err)
		}
	}
	return faults.Err()
}

// endedByReboot reports whether the run had done all of its work, so that a signal is only its own VM going down.
func (s *supervisor) endedByReboot() bool { return s != nil && s.rebooted }
