package preflight

import (
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

// pendingRemovals refuses a new drive where the VM still has one whose removal is pending. A read shows that place
// as free, so the provider would put a blank volume there. We do not take the removal back ourselves: the guest
// may have let the disk go since it was asked to, and a revert plugs nothing.
func (s *subject) pendingRemovals(ctx context.Context) {
	added := s.addedDrives()
	if len(added) == 0 {
		return
	}
	waiting, err := s.server.pending(ctx, s.before.Ref())
	if !s.answered("what is pending", err) {
		return
	}
	for _, w := range waiting {
		old := volumesIn(api.Config{w.Key: w.Value})
		if w.Delete == 0 || w.Value == "" || !slices.Contains(added, w.Key) || len(old) == 0 || old[0].cd {
			continue
		}
		s.refuse(fault.New(fault.Guard, "Disk's removal is pending",
			"%s still has %s at %s, which Proxmox is to detach at its next start. "+
				"The plan would put a new disk in its place.", s.name(), old[0].id, w.Key).
			Then("To keep the disk, run `qm set %d --revert %s` on node %s, or press Revert under the VM's Hardware. "+
				"Then run again, and reboot the VM in Proxmox if the guest no longer sees the disk. "+
				"For a blank disk, reboot the VM in Proxmox first.", s.before.VMID, w.Key, s.before.Node))
	}
}

// addedDrives lists the options of the disks that a VM is to have, and that its configuration lacks.
func (s *subject) addedDrives() []string {
	var keys []string
	if s.verdict.Touches("disk") {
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
