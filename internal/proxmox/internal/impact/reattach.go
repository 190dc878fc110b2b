package impact

import (
	"slices"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

// Reattach corrects the Effect of a VM's update for a drive that gets its old volume, and not a blank one.
func Reattach(it *review.Item, v review.Volume) {
	it.Reattaches = append(it.Reattaches, v)
	it.Notes = slices.DeleteFunc(it.Notes, func(n review.Note) bool {
		return n.Kind == review.ComesBackBlank && slices.Contains(n.Subjects, v.Drive)
	})
	it.Notes = append(it.Notes, review.Note{
		Kind: review.Reattached, Subjects: []string{v.Drive}, Details: []string{v.ID},
	})
	for i, r := range it.Reasons {
		if r.Kind == review.Displaced && r.Subject == v.Drive {
			it.Reasons[i].After = "its earlier volume"
		}
	}
}

// TakeRemovalBack corrects it for a disk that is put back while its removal is pending. Where Proxmox has tried to
// unplug the disk, the guest may have lost it all the same. Taking the removal back plugs nothing, but a start does.
func TakeRemovalBack(it *review.Item, drive string) {
	before, after := guest.Read(guest.VMType, it.Before), guest.Read(guest.VMType, it.After)
	if !(&update{before: before}).plugs(drive) || it.Stops {
		return
	}
	if !MayRestart(after) {
		it.Notes = append(it.Notes, note(review.RestartLeft, drive))
		return
	}
	reason := review.Reason{Kind: review.HalfUnplugged, Subject: drive}
	if it.Restarts() {
		it.Reasons = append(it.Reasons, reason)
	} else {
		restartFor(it, after, reason)
	}
}

// Replugs reports whether an update's restart is there to plug a disk in again. No provider does that one.
func Replugs(it *review.Item) bool {
	return slices.ContainsFunc(it.Reasons, func(r review.Reason) bool { return r.Kind == review.HalfUnplugged })
}
