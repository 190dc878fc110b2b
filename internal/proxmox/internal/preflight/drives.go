package preflight

import (
	"cmp"
	"context"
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

var (
	driveKey = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)
	// diskOption matches the options of a disk that the provider writes back.
	diskOption = regexp.MustCompile(`^(aio|backup|cache|discard|file|format|iothread|media|queues|replicate|` +
		`serial|size|ssd|volume|(iops|mbps)_(rd|wr)(_max)?)$`)
)

func volumeAt(config api.Config, key string) string {
	return cmp.Or(config.Part(key, ""), config.Part(key, "file"), config.Part(key, "volume"))
}

// drives returns a VM's disks as Proxmox has them, without CDs and the cloud-init drive.
func drives(config api.Config) []impact.Drive {
	var list []impact.Drive
	for _, key := range slices.Sorted(maps.Keys(config)) {
		isDisk := driveKey.MatchString(key) && config.Part(key, "media") != "cdrom"
		if isDisk && !strings.Contains(volumeAt(config, key), "-cloudinit") {
			store, _, _ := strings.Cut(volumeAt(config, key), ":")
			list = append(list, impact.Drive{
				Interface: key, Store: store, Size: config.Part(key, "size"), HasAIO: config.Part(key, "aio") != "",
			})
		}
	}
	return list
}

// unplannedDrives finds what a change of disks does to what was set up by hand, and is in no plan.
func (s *subject) unplannedDrives(config api.Config) {
	if !s.verdict.Touches("disk") {
		return
	}
	for _, d := range s.after.Disks {
		// The provider takes such a drive for the disk, makes no volume, and restarts the VM.
		if config.Part(d.Interface, "media") == "cdrom" {
			s.refuse(fault.New(fault.Guard, "Two drives have one interface",
				"%s would get a disk at %s, where Proxmox has a CD or cloud-init drive.", s.name(), d.Interface).
				Then("Give the disk a free interface, or remove that drive in Proxmox."))
		}
		for option := range strings.SplitSeq(config.Get(d.Interface), ",") {
			if name, _, named := strings.Cut(option, "="); named && !diskOption.MatchString(name) {
				s.Notes = append(s.Notes, review.Note{
					Kind: review.OptionLost, Subjects: []string{d.Interface}, Details: []string{name},
				})
			}
		}
	}
}

// insertedISOs returns the ISOs in a VM's drives, but for those at the given interfaces.
func insertedISOs(config api.Config, except ...string) (isos []string) {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		iso := volumeAt(config, key)
		if driveKey.MatchString(key) && strings.Contains(iso, ":iso/") && !slices.Contains(except, key) {
			isos = append(isos, iso)
		}
	}
	return isos
}

// otherISOs returns the ISOs in the CD drives that the configuration does not manage.
func (s *subject) otherISOs(config api.Config) []string {
	before, after := s.before.Value.Get("cdrom", "interface"), s.after.Value.Get("cdrom", "interface")
	return insertedISOs(config, before.Text(), after.Text())
}

// findStores refuses a store that can't take the guest's new volumes. The provider finds that out
// only after it has shut the guest down, erased its cloud-init drive or, in a replace, destroyed it.
func (s *subject) findStores(ctx context.Context) {
	wanted := s.newStores()
	makesStore := func(c *plan.Change) bool { return c.Changes() && strings.Contains(c.Addr.Resource.Type, "storage") }
	if len(wanted) == 0 || s.after.Node == "" || slices.ContainsFunc(s.Needs, makesStore) {
		return
	}
	stores, err := s.server.stores(ctx, s.after.Node)
	if !s.answered("the stores", err) {
		return
	}
	content := "images"
	if s.after.Container {
		content = "rootdir"
	}
	var usable []string
	for _, store := range stores {
		if store.Active != 0 && strings.Contains(store.Content, content) {
			usable = append(usable, store.Name)
		}
	}
	for _, name := range wanted {
		if !slices.Contains(usable, name) {
			s.refuse(fault.New(fault.Guard, "No such store",
				"%s needs the store %q, but the active stores for disks that the token sees on node %s are: %s.%s",
				s.name(), name, s.after.Node, cmp.Or(some(usable), "none"), fault.Hint(name, usable)).
				Then("Correct its datastore_id, or make that store available to the node and the token."))
		}
	}
}

// newStores returns the stores in which the change makes a volume.
func (s *subject) newStores() []string {
	var stores []string
	for _, d := range s.after.Disks {
		if was, _ := s.before.Disk(d.Interface); s.creates() || was.Store != d.Store {
			stores = append(stores, d.Store)
		}
	}
	for _, block := range []string{"initialization", "efi_disk", "tpm_state"} {
		if s.creates() || s.verdict.Touches(block+".datastore_id") {
			stores = append(stores, s.after.Value.Get(block, "datastore_id").Text())
		}
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(stores)))
	return slices.DeleteFunc(distinct, func(name string) bool { return name == "" })
}

// localISO refuses a migration that Proxmox would abort. The provider migrates
// before it writes anything else, so it is the present ISO that counts.
func (s *subject) localISO(ctx context.Context, config api.Config) {
	for _, iso := range insertedISOs(config) {
		name, _, _ := strings.Cut(iso, ":iso/")
		stores, err := s.server.stores(ctx, s.before.Node)
		isLocal := func(st api.Store) bool { return st.Name == name && st.Shared == 0 }
		if s.answered("the stores", err) && slices.ContainsFunc(stores, isLocal) {
			s.refuse(fault.New(fault.Guard, "VM can't migrate with a local ISO",
				"%s would move from node %s to %s, but Proxmox refuses that while %s is in its drive.",
				s.name(), s.before.Node, s.after.Node, iso).
				Then("In a run of its own, give it an ISO on a shared store. Or eject the ISO in Proxmox, " +
					"and run again."))
		}
	}
}
