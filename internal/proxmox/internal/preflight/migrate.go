package preflight

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

const separateRuns = "Make that change in a run of its own first."

var deviceKey = regexp.MustCompile(`^(hostpci|usb)\d+$`)

// migration refuses a move to another node that Proxmox would abort. The provider
// migrates before it writes anything else, so it is the VM as it is now that counts.
func (s *subject) migration(ctx context.Context, snaps snapshots) {
	all := volumesIn(s.config)
	for _, snap := range snaps {
		for _, v := range snap.volumes {
			if !slices.ContainsFunc(all, func(have volume) bool { return have.id == v.id }) {
				all = append(all, v)
			}
		}
	}
	var blocking []string
	for _, v := range all {
		attached := s.config.Volume(v.key) == v.id
		if v.store == "" {
			s.hostDrive(v)
			continue
		}
		from, seen := s.listedStore(ctx, s.before.Node, v.store)
		local := seen && from.Shared == 0
		holders := snaps.holding(v.id)
		switch {
		case local && v.kind() == "iso" && attached:
			s.refuse(fault.New(fault.Guard, "VM can't migrate with a local ISO",
				"%s would move from node %s to %s, but Proxmox refuses that while %s is in its drive.",
				s.name(), s.before.Node, s.after.Node, v.id).
				Then("In a run of its own, give it an ISO on a shared store. Or eject the ISO in Proxmox, " +
					"and run again."))
			continue
		case local && v.kind() == "iso":
			blocking = append(blocking, holders...)
			continue
		case local && v.base() != "":
			s.stays(v.id+" is a linked clone on a store that is not shared",
				"Move that disk to another store first, which makes it a copy of its own.")
		case local && v.owner() != 0 && v.owner() != s.before.VMID:
			s.stays(fmt.Sprintf("%s belongs to VM %d, on a store that is not shared", v.id, v.owner()),
				"Reassign or detach that disk in Proxmox.")
		case local && len(holders) > 0 && !v.cd && v.key != "vmstate" && !s.takesSnapshotsAlong(ctx, v, from):
			blocking = append(blocking, holders...)
		}
		s.arrives(ctx, v, local)
	}
	if len(blocking) > 0 {
		otherWay := ""
		if s.migratesLive() {
			otherWay = ". Snapshots on ZFS or in qcow2 also go along if the VM is stopped, and they hold no local ISO"
		}
		s.refuseForSnapshots("move to node "+s.after.Node+" with local volumes", blocking, otherWay)
	}
	s.hostDevices()
}

// arrives checks that the guest's node to be has the store of a volume that comes from another node.
func (s *subject) arrives(ctx context.Context, v volume, copied bool) {
	content := s.diskContent()
	if v.kind() == "iso" {
		content = "iso"
	}
	if store, ok := s.findStore(ctx, s.after.Node, v.store, content); ok && copied {
		s.space(store, v.bytes())
	}
}

// takesSnapshotsAlong reports whether Proxmox can migrate a local volume that has snapshots.
func (s *subject) takesSnapshotsAlong(ctx context.Context, v volume, store api.Store) bool {
	if !s.migratesLive() {
		return store.Type == "zfspool" || store.Type == "btrfs" || strings.HasSuffix(v.name, ".qcow2")
	}
	if store.Type != "zfspool" || s.config.Part(v.key, "replicate") == "0" {
		return false
	}
	// With no answer it counts as not replicated, as nearly all VMs are.
	jobs, _ := once(s.server, "replication", func() ([]api.Replication, error) { return s.server.Replications(ctx) })
	return slices.Contains(jobs, api.Replication{Guest: api.Int(s.before.VMID), Target: s.after.Node})
}

func (s *subject) hostDrive(v volume) {
	if v.id == "cdrom" || strings.HasPrefix(v.id, "/") && s.config.Part(v.key, "shared") != "1" {
		s.stays(fmt.Sprintf("%s is a drive of its node", v.key), "Remove that drive in a run of its own first.")
	}
}

// hostDevices finds devices that only its node has. If the plan changes any, the provider takes those off first.
func (s *subject) hostDevices() {
	for _, key := range slices.Sorted(maps.Keys(s.config)) {
		portable := s.config.Part(key, "mapping") != "" || strings.Contains(s.config.Get(key), "spice")
		if deviceKey.MatchString(key) && !portable && !s.verdict.LeavesDevices {
			s.stays(key+" is a device of its node", "Remove the device first, or give it by a resource mapping.")
		}
	}
}

func (s *subject) stays(why, next string) {
	s.refuse(fault.New(fault.Guard, "VM can't migrate",
		"%s would move from node %s to %s, but Proxmox refuses that: %s.", s.name(), s.before.Node, s.after.Node, why).
		Then("%s", next))
}
