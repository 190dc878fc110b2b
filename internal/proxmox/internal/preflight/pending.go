package preflight

import (
	"context"
	"fmt"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
)

// pendingRemoval deals with a new drive where the VM still has one whose removal is pending, and reports whether
// it has. A read shows that place as free, so the provider would put a blank volume there.
func (s *subject) pendingRemoval(ctx context.Context, d newDrive) bool {
	waiting, err := s.server.pending(ctx, s.before.Ref())
	if !s.answered("what is pending", err) {
		return false
	}
	i := slices.IndexFunc(waiting, func(w api.Waiting) bool { return w.Key == d.key && w.Delete != 0 })
	if i < 0 {
		return false
	}
	inForce := api.Config{d.key: waiting[i].Value}
	if !inForce.HasDisk(d.key) {
		return false
	}
	v := volumesIn(inForce)[0]
	old := newSpare(v, v.bytes())
	old.shape.kind = guest.MadeAs(d.key, inForce)
	way := fmt.Sprintf("configure it as it is (%s), and change it in a later run", old.describe())
	switch {
	case s.isKeyed():
		way = fmt.Sprintf("run `qm set %d --revert %s` on node %s, and reboot the VM if the guest no longer sees it",
			s.before.VMID, d.key, s.before.Node)
	case d.volume == v.id || d.volume == "" && old.fits(d):
		s.reattach(d, old)
		impact.TakeRemovalBack(s.Item, d.key)
		return true
	}
	s.refuse(fault.New(fault.Guard, "Disk's removal is pending",
		"%s still has %s at %s, which Proxmox is to detach at its next start. "+
			"The plan would put another disk in its place.", s.name(), v.id, d.key).
		Then("To keep the disk, %s. For another disk, reboot the VM in Proxmox first.", way))
	return true
}

// addedDrives lists the options of the disks that a VM is to have, and that its configuration lacks.
// A proxmox_cloned_vm has all of its disks written in any update.
func (s *subject) addedDrives() []string {
	var keys []string
	if s.verdict.Touches("disk") || guest.IsCloned(s.Addr.Resource.Type) && s.Impact != review.ImpactNone {
		for _, d := range s.after.Disks {
			keys = append(keys, d.Interface)
		}
	}
	for _, d := range systemDrives {
		if d.key != "" && s.verdict.Touches(d.block) && len(s.after.Value.Get(d.block).List()) > 0 {
			keys = append(keys, d.key)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return s.config.Get(key) != "" })
}

func (v *server) pending(ctx context.Context, ref api.Ref) ([]api.Waiting, error) {
	return once(v, "pending "+ref.Path(), func() ([]api.Waiting, error) { return v.Pending(ctx, ref) })
}
