package preflight

import (
	"cmp"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

// The journal tells what an earlier run set out to do. What it did is read off the guest, which someone may
// have changed since: a volume is only ever erased if the plan has named it.

// openRebuild returns the record of an earlier rebuild, unless another guest has taken its guest's place.
func (s *subject) openRebuild() *review.OpenRebuild {
	open, uuid := s.OpenRebuild, s.config.Part("smbios1", "uuid")
	if open == nil || open.UUID != "" && uuid != "" && !strings.EqualFold(open.UUID, uuid) {
		return nil
	}
	return open
}

// wasSwapped reports whether a drive has the new volume that an earlier run gave it.
func (s *subject) wasSwapped(d review.NewDisk) bool {
	now := s.config.Volume(d.Drive)
	if d.Made != "" {
		return now == d.Made
	}
	// That run died before it could note the name. Proxmox keeps a volume that another displaces as an unused one.
	return now != "" && now != d.Replaces && (d.Replaces == "" || guest.UnusedKey(s.config, d.Replaces) != "")
}

// swappedEarlier returns the record of a drive that has its new volume already.
func (s *subject) swappedEarlier(drive string) (review.NewDisk, bool) {
	if open := s.openRebuild(); open != nil {
		for _, d := range open.Disks {
			if d.Drive == drive && s.wasSwapped(d) {
				return d, true
			}
		}
	}
	return review.NewDisk{}, false
}

// eraseLeftOver adds the old volumes that an earlier run has displaced, and not erased.
func (s *subject) eraseLeftOver() {
	open := s.openRebuild()
	if open == nil {
		return
	}
	for _, volume := range open.Erases {
		if key := guest.UnusedKey(s.config, volume); key != "" {
			s.Erases = append(s.Erases, review.Volume{ID: volume, Drive: key})
		}
	}
}

// keepsAsBegun refuses a rerun that keeps other disks than the run that it finishes. One
// that forgets vms_keep_disks would erase the data, and one that adds a disk may come too late.
func (s *subject) keepsAsBegun() bool {
	open := s.openRebuild()
	if open == nil {
		return true
	}
	var dropped, late []string
	for _, drive := range open.Keep {
		if s.config.HasDisk(drive) && !s.keeps(drive) {
			dropped = append(dropped, drive)
		}
	}
	for _, d := range open.Disks {
		if s.keeps(d.Drive) && s.wasSwapped(d) {
			late = append(late, d.Drive)
		}
	}
	switch {
	case len(dropped) > 0:
		s.refuse(fault.New(fault.Guard, "Rerun would erase a kept disk",
			"%s began to rebuild %s and to keep %s, which this run would erase.", open.Who, s.name(), some(dropped)).
			Then("Finish that rebuild with vms_keep_disks=%s.", strings.Join(open.Keep, ",")))
	case len(late) > 0:
		s.refuse(fault.New(fault.Guard, "Disk to keep is new already",
			"%s began to rebuild %s, which has a new %s by now.", open.Who, s.name(), some(late)).
			Then("If the old volume is still among its unused disks, attach it there in Proxmox, and run again."))
	}
	return len(dropped)+len(late) == 0
}

// halfRebuilt fails a guest that a run with no rebuild would start on some old disks and some new ones.
// One that has only its old disks, still or again, counts as not begun, so that the run gives its rebuild up.
func (s *subject) halfRebuilt() {
	open := s.openRebuild()
	if open == nil || open.Stage == review.Finished || s.Rebuild != nil || s.Destroys() {
		return
	}
	// A run that asked for another source has recorded new disks as old ones, so a displaced volume counts too.
	displaced := func(volume string) bool { return guest.UnusedKey(s.config, volume) != "" }
	if !slices.ContainsFunc(open.Disks, s.wasSwapped) && !slices.ContainsFunc(open.Erases, displaced) {
		open.Stage = review.Due
	}
	if open.Stage != review.Swapping {
		return
	}
	keep := ""
	if len(open.Keep) > 0 {
		keep = " and vms_keep_disks=" + strings.Join(open.Keep, ",")
	}
	s.fail(fault.New(fault.State, "VM is half rebuilt",
		"%s began to rebuild %s, and did not finish. This run leaves it alone.", open.Who, s.name()).
		Then("Finish that with vms_state=rebuilt, vms_allow=%s:rebuild%s. "+
			"Or give it up: attach %s again in Proxmox, and repeat this run.", s.Handle(), keep, s.oldPlaces(open)))
}

// oldPlaces tells where the volumes were that a rebuild has displaced.
func (s *subject) oldPlaces(open *review.OpenRebuild) string {
	var places []string
	for _, volume := range open.Erases {
		if guest.UnusedKey(s.config, volume) == "" {
			continue
		}
		if i := slices.IndexFunc(open.Disks, func(d review.NewDisk) bool { return d.Replaces == volume }); i >= 0 {
			volume += " at " + open.Disks[i].Drive
		}
		places = append(places, volume)
	}
	return cmp.Or(strings.Join(places, " and "), "its old disks alone")
}
