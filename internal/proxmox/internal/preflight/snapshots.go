package preflight

import (
	"context"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
)

// snapshot is a guest's snapshot, with what it holds on to.
type snapshot struct {
	name    string
	volumes []volume
}

type snapshots []snapshot

// holding returns the names of the snapshots that have a volume.
func (list snapshots) holding(id string) (names []string) {
	for _, snap := range list {
		if slices.ContainsFunc(snap.volumes, func(v volume) bool { return v.id == id }) {
			names = append(names, snap.name)
		}
	}
	return names
}

// readSnapshots asks for the list even if the config names no parent, as it may not after a rollback.
func (s *subject) readSnapshots(ctx context.Context) (list snapshots) {
	names, err := s.server.Snapshots(ctx, s.before.Ref())
	if !s.answered("the snapshots", err) {
		return nil
	}
	for _, name := range names {
		config, err := s.server.SnapshotConfig(ctx, s.before.Ref(), name)
		if !s.answered("the snapshots", err) {
			config = s.config // in doubt it has every disk
		}
		list = append(list, snapshot{name, volumesIn(config)})
	}
	return list
}

// movedVolumes returns the volumes that go to another store. The cloud-init drive does not: it is made anew.
// A store that only the apply knows is left to the late check, as it may turn out to be the same.
func (s *subject) movedVolumes() []volume {
	targets := map[string]string{}
	for _, d := range s.after.Disks {
		if was, had := s.before.Disk(d.Interface); had && d.Store != "" && was.Store != d.Store {
			targets[d.Interface] = d.Store
		}
	}
	for _, d := range systemDrives {
		target := s.after.Value.Get(d.block, "datastore_id").Text()
		if target != "" && s.verdict.Touches(d.block+".datastore_id") {
			targets[d.key] = target
		}
	}
	return slices.DeleteFunc(volumesIn(s.config), func(v volume) bool {
		_, moves := targets[v.key]
		return !moves
	})
}

// blockedBySnapshots refuses what Proxmox does not do to a VM with snapshots, and returns them if it has read them.
func (s *subject) blockedBySnapshots(ctx context.Context) snapshots {
	moved := s.movedVolumes()
	converts := s.after.Template && !s.before.Template
	if len(moved) == 0 && !converts && !s.migrates() {
		return nil
	}
	list := s.readSnapshots(ctx)
	var drives, names []string
	for _, v := range moved {
		if holders := list.holding(v.id); len(holders) > 0 {
			drives = append(drives, v.key)
			names = append(names, holders...)
		}
	}
	if len(drives) > 0 {
		s.refuseForSnapshots("move "+strings.Join(drives, ", ")+" to another store", names, "")
	}
	if converts && len(list) > 0 {
		names = nil
		for _, snap := range list {
			names = append(names, snap.name)
		}
		s.refuseForSnapshots("become a template", names, "")
	}
	return list
}

func (s *subject) refuseForSnapshots(what string, names []string, otherWay string) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	noun := "snapshot"
	if len(names) > 1 {
		noun += "s"
	}
	s.refuse(fault.New(fault.Guard, "Snapshot is in the way",
		"%s would %s, which Proxmox refuses while it has the %s %s.", s.name(), what, noun, strings.Join(names, ", ")).
		Then("Delete the %s in Proxmox first%s.", noun, otherWay))
}
