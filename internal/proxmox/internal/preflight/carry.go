package preflight

import (
	"context"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// awaitsCarry checks that the guest can be given the disks that an earlier replace has taken off its predecessor.
// They are kept whatever this run's vms_keep_disks says.
func (s *subject) awaitsCarry(ctx context.Context) {
	if s.Carry == nil {
		return
	}
	s.Keeps = slices.Clone(s.Carry.Disks)
	all := some(s.keptDrives())
	missing := slices.ContainsFunc(s.Keeps, func(v review.Volume) bool { return s.config.Volume(v.Drive) != v.ID })
	s.Notes = slices.DeleteFunc(s.Notes, func(n review.Note) bool {
		return n.Kind == review.ComesBackBlank && s.keeps(n.Subjects[0])
	})
	switch {
	case s.Action == plan.Delete || s.Rebuild != nil:
		s.cantKeep(all, "the replace that began to carry that over is not finished",
			"First run for it with vms_state=present.")
	case s.before.Exists && s.before.Node != s.Carry.Node: // Our own migration would come too late.
		s.cantKeep(all, "it has left node "+s.Carry.Node+", where its replace was begun",
			"Migrate it back there in Proxmox, and run again.")
	case s.after.Node != s.Carry.Node:
		s.cantKeep(all, "that waits for it on node "+s.Carry.Node, "Give it that node until this is finished.")
	case !s.findCarried(ctx):
	case s.Action == plan.Create:
		for _, v := range s.Keeps {
			s.fitsSuccessor(v)
		}
	case s.Action != plan.Replace && s.Running && missing:
		s.cantKeep(all, "it has been started without that", "Shut it down in Proxmox, and run again.")
	case s.Action != plan.Replace:
		s.erasePlaceholders()
	}
}

// awaited returns the kept volumes that the guest does not have, and that were not on their way to it either.
func (s *subject) awaited() []review.Volume {
	return slices.DeleteFunc(slices.Clone(s.Carry.Disks), func(v review.Volume) bool {
		return v.Drive == s.Carry.Moving || s.config.Volume(v.Drive) == v.ID
	})
}

// findCarried reports whether the holder has each kept volume that the guest lacks. A volume's
// name proves nothing, since Proxmox gives it to a disk of the next VM that has that VMID.
func (s *subject) findCarried(ctx context.Context) bool {
	for _, v := range s.awaited() {
		holder := api.Ref{Node: s.Carry.Node, VMID: guest.Owner(v.ID)}
		config, err := s.server.Config(ctx, holder)
		if !api.IsMissing(err) && !s.answered("the kept disks", err) {
			continue
		}
		marked := s.Carry.Mark != "" && strings.Contains(config.Get("description"), s.Carry.Mark)
		if !marked || config.Volume(v.Drive) != v.ID {
			s.refuse(fault.New(fault.Guard, "Kept disk is not where it was left",
				"An earlier replace of %s left its %s as %s, with VMID %d on %s. It is no longer there.",
				s.name(), v.Drive, v.ID, holder.VMID, holder.Node).
				Then("If it was moved, move it back in Proxmox. To go on without it, run with vms_state=forgotten "+
					"and vms_allow=%s:forget, and then adopt the guest if it exists.", s.Handle()))
			return false
		}
	}
	return true
}

// erasePlaceholders lists the disks that the create of an earlier run has put in the places of the kept ones.
// Any other guest keeps such a disk as an unused one.
func (s *subject) erasePlaceholders() {
	if s.Carry.Successor == "" || !strings.EqualFold(s.Carry.Successor, s.config.Part("smbios1", "uuid")) {
		return
	}
	awaited := s.awaited()
	for _, v := range volumesIn(s.config) {
		inPlace := slices.ContainsFunc(awaited, func(kept review.Volume) bool { return kept.Drive == v.key })
		noted := slices.Contains(s.Carry.Placeholders, v.id) && (v.isUnused() || v.key == s.Carry.Moving)
		if s.config.HasDisk(v.key) && (inPlace || noted) {
			s.Erases = append(s.Erases, review.Volume{ID: v.id, Drive: v.key, Size: v.size})
		}
	}
}
