//nolint:staticcheck // the refusals are Proxmox's words, capitals and all
package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Reassign gives a drive to another VM on the same node, as `qm disk move --target-vmid` does, but
// past any lock or snapshot, and also while the VMs run. The volume gets a new name and keeps its Data.
func (s *Server) Reassign(vmid int, key string, toVMID int, toKey string) {
	s.behindTheBack(vmid, func(from *Guest) {
		to := s.mustGuest(toVMID)
		if s.volume(from.Node, from.Volume(key)) == nil || to.Config[toKey] != "" || from.Node != to.Node {
			panic(misuse(fmt.Sprintf("cannot give %s of %d to %s of %d", key, vmid, toKey, toVMID)))
		}
		line, err := s.giveAway(from, key, to, toKey)
		must(err)
		to.Config[toKey] = line
	})
}

func (s *Server) reassign(c *call, from *Guest) (any, error) {
	toID, key := number(c.Params["target-vmid"]), c.Params["disk"]
	toKey := cmp.Or(c.Params["target-disk"], key)
	if err := s.need(c, guestPath(toID), "VM.Config.Disk"); err != nil {
		return nil, err
	}
	if toID == from.VMID {
		return nil, badParam("target-vmid", "must be different than source VMID to reassign disk")
	}
	check := func() error {
		if err := s.checkPair(c, from, toID); err != nil {
			return err
		}
		return s.checkReassign(from, key, s.guests[toID], toKey)
	}
	if err := firstError(check(), s.needSpace(c, parseDrive(from.Config[key]).store())); err != nil {
		return nil, err
	}
	to := s.guests[toID]
	id := fmt.Sprintf("%d-%s>%d-%s", from.VMID, key, toID, toKey)
	return s.spawn(c, job{kind: "qmmove", id: id, guest: from, do: func() error {
		return s.withGuestLock(to, func() error {
			if err := check(); err != nil {
				return err
			}
			return s.handOver(c, from, key, to, toKey)
		})
	}})
}

// checkPair checks the two VMs. Their protection does not count.
func (s *Server) checkPair(c *call, from *Guest, toID int) error {
	source, to := s.guests[from.VMID], s.guests[toID]
	switch {
	case source == nil:
		return fmt.Errorf("could not find VM %d", from.VMID)
	case to == nil:
		return fmt.Errorf("could not find target VM %d", toID)
	case source.Node != to.Node:
		return fmt.Errorf("Both VMs need to be on the same node (%s != %s)", source.Node, to.Node)
	}
	switch err := firstError(s.checkPresent(from), from.checkLock()); {
	case err != nil:
		return err
	case to.Type != VM:
		return noConfig(VM, to.Node, toID)
	case to.checkLock() != nil:
		return to.checkLock()
	case from.isTemplate() || to.isTemplate():
		return errors.New("Can't move disks from or to template VMs")
	case from.isStale(c.Params["digest"]):
		return fmt.Errorf("VM %d: %w", from.VMID, errModified)
	case to.isStale(c.Params["target-digest"]):
		return fmt.Errorf("VM %d: %w", toID, errModified)
	}
	return nil
}

func (s *Server) checkReassign(from *Guest, key string, to *Guest, toKey string) error {
	switch d := parseDrive(from.Config[key]); {
	case from.Config[key] == "":
		return fmt.Errorf("Disk '%s' for VM '%d' does not exist", key, from.VMID)
	case to.Config[toKey] != "":
		return fmt.Errorf("Target disk key '%s' is already in use for VM '%d'", toKey, to.VMID)
	case d.holdsMedium():
		return errors.New("CD drive contents can't be moved to another VM")
	case !isVolumeID(d.file):
		return fmt.Errorf("Volume '%s' not managed by PVE", d.file)
	case from.usesElsewhere(key, d.file):
		return errors.New("Can't move disk used by a snapshot to another VM")
	case !s.can(canRename, d.file, ""):
		return errors.New("Storage does not support moving of this disk to another VM")
	case from.Running && !isUnused(key):
		return errors.New("Cannot move disk to another VM while the source VM is running - detach first")
	case !isUnused(toKey) && driveSchemas[family(toKey)].check(toKey, from.Config[key]) != nil:
		return errors.New("failed to parse source disk for target disk format - format error")
	}
	return nil
}

// handOver writes the source before the target, so a fault in between leaves a volume that no guest names.
func (s *Server) handOver(c *call, from *Guest, key string, to *Guest, toKey string) error {
	line, err := s.giveAway(from, key, to, toKey)
	if err != nil {
		return err
	}
	s.effect(from, "reassign", key)
	if isUnused(toKey) {
		to.Config[toKey] = line
		return nil
	}
	onTarget := *c
	onTarget.VMID = to.VMID
	return s.write(&onTarget, to, update{values: map[string]string{toKey: line}})
}

// giveAway renames the volume for its new owner and takes it from the old one. It returns the line for toKey.
func (s *Server) giveAway(from *Guest, key string, to *Guest, toKey string) (string, error) {
	d := parseDrive(from.Config[key])
	v, err := s.activate(from.Node, d.file)
	if err != nil {
		return "", err
	}
	old, _ := s.parseVolume(v.ID) // activate has parsed it
	name := s.nameVolume(old.store, to.Node, to.VMID, old.format, "")
	name.base = old.base
	s.renameVolume(v, name)
	delete(from.Config, key)
	if order := bootOrder(from.Config); slices.Contains(order, key) {
		from.Config["boot"] = printBoot(slices.DeleteFunc(order, func(device string) bool { return device == key }))
	}
	if isUnused(toKey) {
		return v.ID, nil
	}
	d.file = v.ID
	return d.String(), nil
}
