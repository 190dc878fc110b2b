package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/tofu/plan"
)

// These checks are for proxmox_cloned_vm and proxmox_vm alone. The others serve them too.

func (s *subject) isKeyed() bool { return guest.IsKeyed(s.Addr.Resource.Type) }

// readPower finds out whether a VM runs whose type does not keep that in the state.
func (s *subject) readPower(ctx context.Context) {
	if !s.isKeyed() || guest.IsCloned(s.Addr.Resource.Type) {
		return
	}
	status, err := s.server.Status(ctx, s.before.Ref())
	if !s.answered("whether it runs", err) || !status.Running() {
		return
	}
	s.Running, s.before.Started = true, true
	s.after.Started = !s.Destroys()
	s.Stops, s.NeedsOff = s.Destroys(), s.Destroys()
}

// keyedDrives holds a VM's entries against the drives that it has or inherits, which are in s.config.
// It leaves there only those that the VM keeps.
func (s *subject) keyedDrives(ctx context.Context) {
	after := guest.Of(s.After)
	filled := drives(s.config)
	if s.config == nil { // its source is yet to be made, and may have any of these
		for _, slot := range after.Get("delete", "disk").Texts() {
			filled = append(filled, impact.Drive{Interface: slot})
		}
	}
	impact.ReviseKeyed(s.Item, filled)
	kept := maps.Clone(s.config)
	for _, slot := range slices.Concat(s.Detaches, after.Get("delete").Get("disk").Texts(),
		after.Get("delete").Get("network").Texts()) {
		delete(kept, slot)
	}
	cds := after.Get("cdrom").Slots()
	for _, slot := range slices.Sorted(maps.Keys(cds)) {
		if iso := cds[slot].Get("file_id").Text(); iso != s.config.Volume(slot) {
			s.refuse(s.missing(ctx, iso, plannedISO))
			delete(kept, slot)
		}
	}
	s.config = kept
	for _, v := range volumesIn(kept) {
		if entry, named := s.after.Disk(v.key); named && !v.cd {
			s.keptDisk(entry, v)
		}
	}
}

// keptDisk refuses an entry that its volume can't be brought to. A clone's size has been held against its source's.
func (s *subject) keptDisk(entry guest.Disk, v volume) {
	store := v.store
	if target := s.after.Value.Get("clone", "datastore_id").Text(); s.creates() && target != "" {
		store = target
	}
	if entry.Store != "" && entry.Store != store {
		s.refuse(fault.New(fault.Guard, "Change would never converge",
			"%s is to have %s in the store %q, but it is in %q, and the provider moves no disk of a %s.",
			s.name(), v.key, entry.Store, store, s.Addr.Resource.Type).
			Then("Set its datastore_id to %q, or move the disk in Proxmox first.", store))
	}
	if has := v.bytes() / gibibyte; !s.creates() && entry.SizeGB != 0 && int64(entry.SizeGB) < has {
		s.refuse(s.tooSmall(v.key, int64(entry.SizeGB)*gibibyte, "its volume", has*gibibyte))
	}
}

// leftItsNode refuses a VM that only seems to be gone: the provider looks for it on its recorded node alone.
// A create would make its twin, and a destroy would leave it running with no record.
func (s *subject) leftItsNode(ctx context.Context) bool {
	stored := guest.Read(s.Addr.Resource.Type, s.Stored)
	if !s.isKeyed() || !stored.Exists || s.before.Exists {
		return false
	}
	index, err := s.server.guestIndex(ctx)
	found, listed := index.byID[stored.VMID]
	named := stored.Name == "" || strings.EqualFold(stored.Name, string(found.Name))
	if !s.answered("the names", err) || !listed || !named || found.Ref().Container {
		return false
	}
	if s.Cause == plan.Vanished {
		s.Cause = ""
	}
	s.refuse(fault.New(fault.Guard, "VM is on another node",
		"The provider takes %s for deleted, since it is no longer on node %s. But Proxmox has %s.",
		s.name(), stored.Node, describe(found)).
		Then("Migrate it back. Or forget it with vms_state=forgotten and vms_allow=%s:forget, "+
			"and import it on its new node.", s.Handle()))
	return true
}

// cloneSnapshot puts the options of the snapshot to clone in the place of the source's, and reports whether it could.
func (s *subject) cloneSnapshot(ctx context.Context, from api.Ref, name string) bool {
	s.config = nil
	names, err := s.server.Snapshots(ctx, from)
	if !s.answered("the snapshots", err) {
		return false
	}
	if !slices.Contains(names, name) {
		s.cantClone(fmt.Sprintf("that has no snapshot %q", name), "Correct the snapshot_name in its clone.")
		return false
	}
	s.config, err = s.server.SnapshotConfig(ctx, from, name)
	return s.answered("the snapshots", err)
}
