package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

func (s *subject) clones() bool { return s.creates() && len(s.after.Value.Get("clone").List()) > 0 }

// clone checks the guest that a create copies, and keeps its options: the new guest inherits them.
func (s *subject) clone(ctx context.Context, nodes []api.Node) {
	block := s.after.Value.Get("clone")
	from := api.Ref{
		Node: cmp.Or(block.Get("node_name").Text(), s.after.Node), VMID: block.Get("vm_id").Int(),
		Container: s.after.Container,
	}
	target := block.Get("datastore_id").Text()
	linked := !block.Get("full").BoolOr(true)
	if linked && target != "" {
		s.cantClone("a linked clone stays in its template's store",
			"Drop the clone's datastore_id, or set full = true.")
		return
	}
	s.findStore(ctx, s.after.Node, target, s.diskContent())
	if from.VMID == 0 || s.Finishes != 0 {
		return
	}
	if s.losesGuest(from.VMID) {
		s.cantClone("the plan destroys that guest",
			"Make the copy as a guest of its own first, and destroy its source in a later run.")
		return
	}
	unknown := block.Get("node_name").Unknown() || block.Get("datastore_id").Unknown()
	if unknown || s.awaits(guestSupply(from.VMID)) || !s.readSource(ctx, from, nodes) {
		return
	}
	if lock := s.config.Get("lock"); lock != "" {
		s.cantClone(fmt.Sprintf("that has the lock %q", lock), "Wait for its task to end.")
	}
	if name := block.Get("snapshot_name").Text(); name != "" && !s.cloneSnapshot(ctx, from, name) {
		return
	}
	volumes := slices.DeleteFunc(volumesIn(s.config), volume.isUnused)
	hasDisk := slices.ContainsFunc(volumes, func(v volume) bool { return !v.cd })
	if linked && hasDisk && s.config.Get("template") != "1" {
		s.cantClone("that is no template, which a linked clone needs", "Set full = true, or make it a template.")
	}
	for _, v := range volumes {
		if !v.cd {
			s.cloneDisk(ctx, from, v, target, linked)
		}
	}
	if from.Node != s.after.Node {
		s.cloneAcrossNodes(ctx, from, volumes, target, linked)
	}
}

// cloneDisk checks that one of the source's disks can be read, and counts the room that its copy takes.
func (s *subject) cloneDisk(ctx context.Context, from api.Ref, v volume, target string, linked bool) {
	if store, seen := s.listedStore(ctx, from.Node, v.store); seen {
		s.refuse(s.unusable(store, from.Node, s.diskContent()))
	}
	planned, configured := s.after.Disk(v.key)
	size := int64(planned.SizeGB) * gibibyte
	if !from.Container && size != 0 && size < v.bytes() {
		s.refuse(s.tooSmall(v.key, size, fmt.Sprintf("that of VM %d", from.VMID), v.bytes()))
	}
	if store, seen := s.listedStore(ctx, s.after.Node, cmp.Or(target, v.store)); seen && !linked && !configured {
		s.space(store, v.bytes())
	}
}

// readSource reads the options of the guest to clone into s.config, and reports whether it could.
func (s *subject) readSource(ctx context.Context, from api.Ref, nodes []api.Node) bool {
	if !s.nodeIsThere(nodes, from.Node, "is to be cloned from") {
		return false
	}
	config, err := once(s.server, "source "+from.Path(), func() (api.Config, error) {
		return s.server.Config(ctx, from)
	})
	if err == nil {
		s.config = config
		return true
	}
	// A refusal for want of VM.Audit does not say whether the guest exists, but its VMID's being free does.
	free, _ := once(s.server, "free "+from.Path(), func() (bool, error) { return s.server.Free(ctx, from.VMID) })
	if !free && !api.IsMissing(err) {
		s.answered("the template", err)
		return false
	}
	missing := fault.New(fault.Guard, "Template is missing",
		"%s is to be cloned from VMID %d, and %s has no such guest.", s.name(), from.VMID, s.server.name()).
		Then("Correct the vm_id in its clone block, or make that template.")
	if !free {
		missing = fault.New(fault.Guard, "Template is missing",
			"%s is to be cloned from VMID %d on node %s, but that is %s.", s.name(), from.VMID, from.Node,
			s.server.holder(ctx, from.VMID)).Then("Correct the node_name or the vm_id in its clone block.")
	}
	s.refuse(missing)
	return false
}

// cloneAcrossNodes follows the provider. If all of the source's stores are shared, it clones straight
// to the guest's node. Otherwise it clones beside the source, and migrates the copy.
func (s *subject) cloneAcrossNodes(ctx context.Context, from api.Ref, volumes []volume, target string, linked bool) {
	var local []volume
	for _, v := range volumes {
		store, seen := s.listedStore(ctx, from.Node, v.store)
		if v.store != "" && !seen {
			return
		}
		if seen && store.Shared == 0 {
			local = append(local, v)
		}
		if seen && (target == "" || v.kind() == "iso") {
			s.arrives(ctx, v, false)
		}
	}
	const ownNode = "Or clone from a template on the VM's own node."
	if store, ok := s.findStore(ctx, from.Node, target, s.diskContent()); ok && len(local) == 0 && store.Shared == 0 {
		s.cantClone(fmt.Sprintf("that is on node %s, from where only a shared store can be reached, and %q is none",
			from.Node, target), "Drop the clone's datastore_id, and set that of each disk instead. "+ownNode)
	}
	for _, v := range local {
		if s.isKeyed() { // it is always cloned straight to its node
			s.cantClone(fmt.Sprintf("%s is in a store that only node %s has", v.id, from.Node),
				"Move the template to a shared store. "+ownNode)
		} else if v.kind() == "iso" {
			s.cantClone(fmt.Sprintf("the copy could not leave node %s with %s in its drive", from.Node, v.id),
				"Eject that ISO from the template. "+ownNode)
		} else if linked && !v.cd {
			s.cantClone(fmt.Sprintf("a linked clone can't leave the store %q of node %s", v.store, from.Node),
				"Set full = true. "+ownNode)
		}
	}
}

func (s *subject) cantClone(why, next string) {
	s.refuse(fault.New(fault.Guard, "Clone can't be made", "%s is to be cloned from VMID %d, but %s.",
		s.name(), s.after.Value.Get("clone", "vm_id").Int(), why).Then("%s", next))
}

// linkedClones refuses to destroy a template on which other guests rest, unless the plan destroys those too.
func (s *subject) linkedClones(ctx context.Context) {
	var clones []string
	for _, own := range volumesIn(s.config) {
		if own.owner() != s.before.VMID || own.cd {
			continue
		}
		content := "images"
		if s.before.Container {
			content = "rootdir"
		}
		listed, err := s.server.content(ctx, s.before.Node, own.store, content)
		if err != nil {
			s.server.skipped("the linked clones", err)
		}
		for _, other := range listed {
			if v := parseVolume("", other.ID); v.base() == own.name && !s.server.destroyed[v.owner()] {
				clones = append(clones, strconv.Itoa(v.owner()))
			}
		}
	}
	if len(clones) > 0 {
		s.refuse(fault.New(fault.Guard, "Template has linked clones",
			"%s (VMID %d) would be destroyed, which Proxmox refuses while these VMIDs rest on its disks: %s.",
			s.name(), s.before.VMID, some(clones)).
			Then("Destroy those guests first, or move their disks to another store, which makes them copies."))
	}
}
