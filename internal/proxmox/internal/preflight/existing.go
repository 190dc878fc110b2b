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
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

var volumeKey = regexp.MustCompile(`^((ide|sata|scsi|virtio|unused|efidisk|tpmstate|mp)\d+|rootfs|vmstate)$`)

// existing checks a guest that the plan changes, destroys or restarts.
func (s *subject) existing(ctx context.Context, uploads map[string]bool) {
	config, err := s.server.Config(ctx, s.before.Ref())
	if !s.answered("the lock", err) {
		return
	}
	if lock := config.Get("lock"); lock != "" {
		s.refuse(fault.New(fault.Guard, "VM is locked",
			"%s (VMID %d) has the lock %q, under which Proxmox refuses any change.", s.name(), s.before.VMID, lock).
			Then("Wait for that task to end. If none runs, root can lift the lock on node %s with `%s unlock %d`.",
				s.before.Node, s.tool(), s.before.VMID))
	}
	if s.Action == plan.Update && !s.before.Container {
		impact.Revise(s.Item, s.verdict, drives(config))
		s.unplannedDrives(config)
	}
	if config.Get("protection") == "1" {
		s.protected()
	}
	s.managedByHA(ctx)
	s.findStores(ctx)
	if s.Restarts() {
		for _, iso := range s.otherISOs(config) {
			s.findISO(ctx, iso, uploads, "Upload it to that store, or eject it in Proxmox.")
		}
	}
	if s.verdict.Touches("node_name") {
		s.localISO(ctx, config)
	}
	if s.Destroys() {
		s.listErased(ctx, config)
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

// managedByHA refuses the two things that fail for a guest under HA.
func (s *subject) managedByHA(ctx context.Context) {
	var what, next string
	switch {
	case s.Destroys() && !s.before.Value.Get("purge_on_destroy").BoolOr(true):
		what, next = "be destroyed with purge_on_destroy = false", "Take it out of HA first."
	case s.Running && s.verdict.LeavesDevices:
		what, next = "change its hostpci, usb or numa devices and its node at once",
			"Make the two changes in separate runs."
	default:
		return
	}
	if status, err := s.server.Status(ctx, s.before.Ref()); s.answered("HA", err) && status.HA.Managed != 0 {
		s.refuse(fault.New(fault.Guard, "VM is managed by HA", "%s is under HA, so it can't %s.", s.name(), what).
			Then("%s", next))
	}
}

func (s *subject) notePending(ctx context.Context) {
	waiting, err := s.server.Pending(ctx, s.before.Ref())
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
	owned := regexp.MustCompile(fmt.Sprintf(`[:/](vm|base|subvol|basevol)-%d-[^/]*$`, s.before.VMID))
	var listed, stores []string
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if volume := volumeAt(config, key); volumeKey.MatchString(key) && owned.MatchString(volume) {
			store, _, _ := strings.Cut(volume, ":")
			listed = append(listed, volume)
			stores = append(stores, store)
			s.Erases = append(s.Erases, review.Volume{ID: volume, Drive: key, Size: config.Part(key, "size")})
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
		if store.Active != 0 && strings.Contains(store.Content, "images") {
			stores = append(stores, store.Name)
		}
	}
	for _, store := range slices.Compact(slices.Sorted(slices.Values(stores))) {
		volumes, err := s.server.Volumes(ctx, node, store, s.before.VMID)
		if err != nil {
			s.server.skipped(check, err)
		}
		for _, v := range volumes {
			if owned.MatchString(v.ID) && !slices.Contains(listed, v.ID) {
				s.Erases = append(s.Erases, review.Volume{ID: v.ID, Size: fmt.Sprintf("%dG", v.Size>>30)})
			}
		}
	}
}
