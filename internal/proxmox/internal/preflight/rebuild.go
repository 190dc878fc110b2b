package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
)

// rebuild decides which volumes a rebuild erases and which it keeps, and what takes their place.
func (s *subject) rebuild(ctx context.Context, nodes []api.Node) {
	if s.config == nil {
		s.cantRebuild("the token may not read its disks", "Give the token VM.Audit on it.")
		return
	}
	if s.migrates() {
		s.cantRebuild("it would also move to another node", "Move it in one run, and rebuild it in another.")
		return
	}
	if !s.keepNamed() || !s.keepsAsBegun() {
		return
	}
	made, known := s.asCreated(ctx, nodes)
	if !known {
		return
	}
	s.keepForeign(made)
	for _, drive := range slices.Sorted(maps.Keys(made)) {
		if !s.keeps(drive) && !slices.Contains(s.Detaches, drive) {
			s.renew(made[drive])
		}
	}
	s.eraseLeftOver()
	if len(s.Rebuild.Disks) == 0 {
		s.cantRebuild("it has no disk that is not kept", "Take the disks that are to be new out of vms_keep_disks.")
		return
	}
	s.Rebuild.Blank = s.bootsBlank()
	s.protectedFromRebuild()
	s.heldBySnapshots(ctx, s.Erases, "erase")
	s.roomForRebuild(ctx)
	impact.Rebuilt(s.Item)
}

func (s *subject) cantRebuild(why, next string) {
	s.refuse(fault.New(fault.Guard, "VM can't be rebuilt", "%s is to be rebuilt, but %s.", s.name(), why).
		Then("%s", next))
}

// asCreated returns the drives that a create would give the guest now, and whether that can be told.
func (s *subject) asCreated(ctx context.Context, nodes []api.Node) (map[string]review.NewDisk, bool) {
	written := guest.Of(s.Written)
	nameless := func(d guest.Disk) bool { return d.Interface == "" || d.SizeGB == 0 && d.Volume == "" }
	if !written.Get("clone").Cty().IsWhollyKnown() || slices.ContainsFunc(s.after.Disks, nameless) {
		s.cantRebuild("only the apply knows its disks or its template", "First apply what those depend on, by itself.")
		return nil, false
	}
	made := map[string]review.NewDisk{}
	if len(written.Get("clone").List()) > 0 && !s.inherit(ctx, nodes, made) {
		return nil, false
	}
	for _, want := range s.after.Disks {
		block := guest.DiskBlock(s.Written, want.Interface)
		d, inherited := made[want.Interface]
		// With no block, it is in the value only because it was read: it came by hand, or is hidden by ignore_changes.
		if !block.Set() && !inherited || block.Get("path_in_datastore").Text() != "" {
			delete(made, want.Interface)
			continue
		}
		// Under ignore_changes the plan has the old disk's store and size.
		d.Drive, d.Store = want.Interface, cmp.Or(block.Get("datastore_id").Text(), want.Store)
		d.SizeGB = cmp.Or(block.Get("size").Int(), want.SizeGB)
		d.Format = cmp.Or(block.Get("file_format").Text(), d.Format)
		if !inherited && !s.keeps(d.Drive) {
			s.fill(ctx, &d, block)
		}
		made[d.Drive] = d
	}
	for _, system := range guest.SystemDrives {
		d, inherited := made[system.Key]
		block := s.after.Value.Get(system.Block)
		switch {
		case s.config.Get(system.Key) == "": // the update adds it, if it is wanted
			delete(made, system.Key)
		case inherited || len(block.List()) > 0:
			d.Drive, d.Store = system.Key, cmp.Or(block.Get("datastore_id").Text(), d.Store)
			made[d.Drive] = d
		}
	}
	return made, true
}

// fill gives a disk the image that its block names, if any.
func (s *subject) fill(ctx context.Context, d *review.NewDisk, block guest.Value) {
	for attribute, origin := range map[string]review.Origin{"import_from": review.Image, "file_id": review.Donor} {
		if file := block.Get(attribute); file.Unknown() || file.Text() != "" {
			d.Origin, d.From = max(d.Origin, origin), cmp.Or(d.From, file.Text())
			s.refuse(s.missing(ctx, file.Text(), image))
		}
	}
	s.fitsImage(ctx, block)
}

// inherit adds the drives of the guest's template, with the checks of a clone. It reports whether it could read them.
func (s *subject) inherit(ctx context.Context, nodes []api.Node, made map[string]review.NewDisk) bool {
	clone := s.asClone()
	clone.clone(ctx, nodes)
	s.refusals = append(s.refusals, clone.refusals...)
	s.failure = cmp.Or(s.failure, clone.failure)
	block := clone.after.Value.Get("clone")
	if clone.config == nil || clone.AwaitsSupply {
		if len(clone.refusals) == 0 && s.failure == nil {
			s.cantRebuild(fmt.Sprintf("its template, VMID %d, can't be read yet", block.Get("vm_id").Int()),
				"If this plan makes the template, apply that first. Otherwise give the token VM.Audit on it.")
		}
		return false
	}
	// Proxmox copies a volume for another VM only on its owner's node, as it is now, and in full.
	origin := review.Template
	elsewhere := cmp.Or(block.Get("node_name").Text(), s.after.Node) != s.after.Node
	if elsewhere || block.Get("snapshot_name").Text() != "" || !block.Get("full").BoolOr(true) {
		origin = review.Donor
	}
	for _, v := range volumesIn(clone.config) {
		if !v.cd && !v.isUnused() && v.store != "" && v.key != "vmstate" {
			store := cmp.Or(block.Get("datastore_id").Text(), v.store)
			made[v.key] = review.NewDisk{Drive: v.key, Origin: origin, From: v.id, Store: store}
		}
	}
	return true
}

// asClone returns the subject of a create with the guest's clone block as it is written.
// Its kept disks are left out, since those need not fit the template.
func (s *subject) asClone() *subject {
	change := *s.Change
	attributes := s.After.AsValueMap()
	attributes["clone"] = s.Written.GetAttr("clone")
	clone := &subject{
		Item: &review.Item{Change: &change, VM: s.VM}, server: s.server, provided: s.provided,
		after: guest.Read(guest.VMType, cty.ObjectVal(attributes)),
	}
	clone.after.Disks = slices.DeleteFunc(clone.after.Disks, func(d guest.Disk) bool { return s.keeps(d.Interface) })
	return clone
}

// keepForeign keeps the disks that are another's or the host's, and refuses any other that a create would not give.
func (s *subject) keepForeign(made map[string]review.NewDisk) {
	for _, v := range s.disks() {
		_, renewed := made[v.key]
		named := guest.DiskBlock(s.Written, v.key).Get("path_in_datastore").Text() != ""
		switch {
		case s.keeps(v.key) || slices.Contains(s.Detaches, v.key) || renewed && v.owner() == s.before.VMID:
		case named:
			s.keep(v)
		case renewed:
			s.cantRebuild(fmt.Sprintf("%s at %s is not its own volume", v.id, v.key),
				"Name that disk in vms_keep_disks, or detach it in Proxmox.")
		default:
			s.cantRebuild(fmt.Sprintf("neither its configuration nor a template gives it a new %s", v.key),
				"Name that disk in vms_keep_disks, or detach it in Proxmox.")
		}
	}
}

// renew adds a drive to the rebuild, as far as an earlier run has not seen to it.
func (s *subject) renew(d review.NewDisk) {
	old := parseVolume(d.Drive, s.config.Volume(d.Drive))
	if s.config.Get(d.Drive) != "" && !s.config.HasDisk(d.Drive) {
		s.cantRebuild("a CD or cloud-init drive is at "+d.Drive+", where a disk is to be", "Move that drive.")
		return
	}
	if d.Format == "" && old.store == d.Store {
		d.Format = strings.TrimPrefix(path.Ext(old.name), ".")
	}
	if earlier, swapped := s.swappedEarlier(d.Drive); swapped && !s.OpenRebuild.Outdated {
		d.Replaces, d.Made = earlier.Replaces, old.id
	} else if d.Replaces = old.id; old.id != "" {
		s.Erases = append(s.Erases, review.Volume{ID: old.id, Drive: d.Drive, Size: s.config.Part(d.Drive, "size")})
	}
	s.Rebuild.Disks = append(s.Rebuild.Disks, d)
}

// bootsBlank reports whether the disk that the guest boots from is to be blank.
func (s *subject) bootsBlank() bool {
	order := strings.Split(s.config.Part("boot", "order"), ";")
	for _, v := range s.disks() {
		order = append(order, v.key)
	}
	for _, drive := range order {
		i := slices.IndexFunc(s.Rebuild.Disks, func(d review.NewDisk) bool { return d.Drive == drive })
		if driveKey.MatchString(drive) && s.config.HasDisk(drive) {
			return i >= 0 && s.Rebuild.Disks[i].Origin == review.Blank
		}
	}
	return true
}

// protectedFromRebuild refuses what Proxmox would, but only after it had let the disks be swapped.
func (s *subject) protectedFromRebuild() {
	if s.config.Get("protection") == "1" || s.after.Protected {
		s.refuse(fault.New(fault.Guard, "VM is protected",
			"%s (VMID %d) has protection on, and a rebuild would erase its disks.", s.name(), s.before.VMID).
			Then("If that is what you want, first turn protection off in its configuration."))
	}
}

// roomForRebuild checks the stores. The old volumes go last, so the new ones need room beside them.
func (s *subject) roomForRebuild(ctx context.Context) {
	for _, d := range s.Rebuild.Disks {
		if store, ok := s.findStore(ctx, s.after.Node, d.Store, "images"); ok && d.Made == "" {
			s.space(store, int64(d.SizeGB)*gibibyte)
			s.refuse(s.lacksFormat(store, d.Drive, d.Format))
		}
	}
}

// rebuild adds what a rebuild's own calls take.
func (n *needs) rebuild(s *subject) {
	n.add(vmPath(s.before), "VM.Config.Disk")
	for _, d := range s.Rebuild.Disks {
		n.store(d.Store)
		if template := guest.Owner(d.From); template != 0 {
			n.add(guestPath(template), "VM.Clone")
		}
		if d.Origin == review.Donor {
			n.helper(s)
		}
	}
}

// helper adds what it takes to make a VM that holds volumes for a while.
func (n *needs) helper(s *subject) {
	path := "/vms"
	if pool := s.after.Value.Get("pool_id").Text(); pool != "" {
		path = "/pool/" + pool
	}
	for _, privilege := range []string{"VM.Allocate", "VM.Audit", "VM.Config.Disk", "VM.Config.Options"} {
		n.add(path, privilege)
	}
}
