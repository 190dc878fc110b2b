package preflight

import (
	"context"
	"net/http"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

// attachedVolumes looks for each volume that the configuration names, and that the guest is to be given as it is.
func (s *subject) attachedVolumes(ctx context.Context) {
	for _, d := range s.configured.Disks {
		v := parseVolume(d.Interface, d.Store+":"+d.Volume)
		if d.Store == "" || v.owner() == 0 || s.config.Get(v.key) != "" || s.Finishes != 0 {
			continue
		}
		if s.losesGuest(v.owner()) {
			s.refuse(fault.New(fault.Guard, "Volume would be erased",
				"%s is to have %s at %s, but the plan destroys VMID %d, and that volume with it.",
				s.name(), v.id, v.key, v.owner()).
				Then("Keep that guest, or reassign the disk to another in Proxmox first."))
		} else if !s.awaits(guestSupply(v.owner())) {
			s.findVolume(ctx, v)
		}
	}
}

// findVolume asks for the volume itself. A store's list files one whose owner is gone under either content.
func (s *subject) findVolume(ctx context.Context, v volume) {
	if _, usable := s.findStore(ctx, s.after.Node, v.store, s.diskContent()); !usable {
		return
	}
	_, err := s.server.DiskSize(ctx, s.after.Node, v.store, v.id)
	if api.Code(err) != http.StatusInternalServerError {
		s.answered("the volume "+v.id, err)
		return
	}
	s.refuse(fault.New(fault.Guard, "Volume is missing", "%s is to have %s at %s, but node %s can't find it: %w.",
		s.name(), v.id, v.key, s.after.Node, err).Then("Correct the volume's name, or drop it to get a new disk."))
}

// losesGuest reports whether the plan may destroy a guest before this one is made from it.
// A guest that another change makes anew under its VMID is not lost.
func (s *subject) losesGuest(vmid int) bool {
	if s.Destroys() && vmid == s.before.VMID {
		return !s.CreateFirst
	}
	return s.server.destroyed[vmid] && !s.awaits(guestSupply(vmid))
}
