package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// existing checks a guest that the plan changes, destroys or restarts.
func (s *subject) existing(ctx context.Context) {
	config, err := s.server.Config(ctx, s.before.Ref())
	if !s.answered("the lock", err) {
		if s.Destroys() && len(s.KeepDisks) > 0 && s.failure == nil {
			s.cantKeep(some(s.KeepDisks), "the token may not read its disks", "Give the token VM.Audit on it.")
		}
		return
	}
	s.config = config
	s.halfRebuilt()
	s.awaitsCarry(ctx)
	if !s.hasWork() {
		return
	}
	if lock := config.Get("lock"); lock != "" {
		s.refuse(fault.New(fault.Guard, "VM is locked",
			"%s (VMID %d) has the lock %q, under which Proxmox refuses any change.", s.name(), s.before.VMID, lock).
			Then("Wait for that task to end. If none runs, root can lift the lock on node %s with `%s unlock %d`.",
				s.before.Node, s.tool(), s.before.VMID))
	}
	classicVM := s.Action == plan.Update && guest.IsVM(s.Addr.Resource)
	if s.Action == plan.Update && s.isKeyed() {
		s.keyedDrives(ctx)
		s.undoneDetaches(ctx)
		if len(s.Detaches) > 0 && s.isOtherGuest() { // only now is it known how much is at stake
			return
		}
	}
	if s.Action == plan.Update && !s.isKeyed() {
		s.filledSlots()
	}
	if classicVM {
		impact.Revise(s.Item, s.verdict, drives(config))
		s.unplannedDrives(config)
		s.undoneDetaches(ctx)
	}
	if s.Action == plan.Replace {
		s.detachedBeforeReplace()
	}
	if config.Get("protection") == "1" {
		s.protected()
	}
	s.managedByHA(ctx)
	s.outlivingCompanions()
	if classicVM {
		snapshots := s.blockedBySnapshots(ctx)
		if s.migrates() {
			s.migration(ctx, snapshots)
		}
	}
	if s.Destroys() && s.before.Template {
		s.linkedClones(ctx)
	}
	if s.Destroys() {
		s.listErased(ctx, config)
		s.keepOverLoss(ctx)
		s.noteFooting(config)
	} else if s.Running && (s.TakesDown() || s.Owed) {
		s.notePending(ctx)
	}
}

func (s *subject) tool() string {
	if s.before.Container {
		return "pct"
	}
	return "qm"
}

// protected refuses what Proxmox would, but only after the provider had shut the guest down.
func (s *subject) protected() {
	removes := func(block string, attributes ...string) bool {
		return len(s.before.Value.Get(block).List()) > 0 && !s.before.Container &&
			slices.ContainsFunc(attributes, func(name string) bool { return s.verdict.Touches(block + "." + name) })
	}
	var loss string
	switch {
	case s.Destroys():
		loss = "destroy it"
	case len(s.Detaches) > 0:
		loss = "detach " + strings.Join(s.Detaches, ", ")
	case removes("initialization", "datastore_id", "interface", "file_format"):
		loss = "remove its cloud-init drive, to make it anew"
	case removes("cdrom", "interface"):
		loss = "remove its CD drive"
	default:
		return
	}
	s.refuse(fault.New(fault.Guard, "VM is protected",
		"%s (VMID %d) has protection on in Proxmox, and the plan would %s.", s.name(), s.before.VMID, loss).
		Then("If that is what you want, first turn protection off, in Proxmox or in a run of its own."))
}

func (s *subject) notePending(ctx context.Context) {
	waiting, err := s.server.pending(ctx, s.before.Ref())
	if !s.answered("what is pending", err) || len(waiting) == 0 {
		return
	}
	var keys []string // without values, which may be secret
	for _, w := range waiting {
		if w.Delete != 0 {
			w.Key += " (removed)"
		}
		keys = append(keys, w.Key)
	}
	slices.Sort(keys)
	s.Notes = append(s.Notes, review.Note{Kind: review.AlreadyPending, Subjects: keys})
}

// listErased lists what a destroy erases: each volume that is named for the VMID.
func (s *subject) listErased(ctx context.Context, config api.Config) {
	var listed, stores []string
	for _, v := range volumesIn(config) {
		if v.owner() == s.before.VMID {
			listed = append(listed, v.id)
			stores = append(stores, v.store)
			s.Erases = append(s.Erases, review.Volume{ID: v.id, Drive: v.key, Size: v.size})
		}
	}
	if s.before.Container || !s.before.Value.Get("delete_unreferenced_disks_on_destroy").BoolOr(true) {
		return
	}
	const check = "the volumes that a destroy erases"
	node := s.before.Node
	others, err := s.server.stores(ctx, node)
	if err != nil {
		s.server.skipped(check, err)
	}
	for _, store := range others {
		if store.Active != 0 && store.Takes("images") {
			stores = append(stores, store.Name)
		}
	}
	for _, store := range slices.Compact(slices.Sorted(slices.Values(stores))) {
		volumes, err := s.server.Volumes(ctx, node, store, s.before.VMID)
		if err != nil {
			s.server.skipped(check, err)
		}
		for _, v := range volumes {
			if parseVolume("", v.ID).owner() == s.before.VMID && !slices.Contains(listed, v.ID) {
				s.Erases = append(s.Erases, review.Volume{ID: v.ID, Size: fmt.Sprintf("%dG", v.Size>>30)})
			}
		}
	}
}
