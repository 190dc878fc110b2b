package preflight

import (
	"context"
	"path"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// fileUse is what a guest needs a file for.
type fileUse struct{ summary, check, purpose, next string }

const putItThere = "Upload it to that store, or name one that is there."

var (
	plannedISO = fileUse{"ISO is missing", "the ISO", "to start", putItThere}
	otherISO   = fileUse{"ISO is missing", "the ISO", "to start", "Upload it to that store, or eject it in Proxmox."}
	image      = fileUse{"Image is missing", "the image", "to be made", putItThere}
	snippet    = fileUse{"Snippet is missing", "the snippet", "to start", putItThere}
)

// snippets gives the attribute of each part of a VM's cicustom option.
var snippets = [][2]string{
	{"meta", "meta_data_file_id"}, {"network", "network_data_file_id"},
	{"user", "user_data_file_id"}, {"vendor", "vendor_data_file_id"},
}

// files looks for the files that the guest is made from, and those without which Proxmox does not start it.
func (s *subject) files(ctx context.Context) {
	s.images(ctx)
	if iso := s.after.ISO; s.creates() || iso != s.before.ISO {
		s.refuse(s.missing(ctx, iso, plannedISO))
	} else if s.needsToStart() {
		s.blockStart(s.missing(ctx, iso, plannedISO))
	}
	report := s.blockStart
	switch {
	case s.needsToStart():
	case s.migrates(): // it arrives, and fails only at its next start
		report = s.warn
	default:
		return
	}
	managed := []string{s.before.Value.Get("cdrom", "interface").Text(), s.after.Value.Get("cdrom", "interface").Text()}
	for _, v := range volumesIn(s.config) {
		if v.cd && v.kind() == "iso" && !slices.Contains(managed, v.key) {
			report(s.missing(ctx, v.id, otherISO))
		}
	}
	for _, pair := range snippets {
		id := s.config.Part("cicustom", pair[0])
		if s.sets("initialization") {
			id = s.after.Value.Get("initialization", pair[1]).Text()
		}
		report(s.missing(ctx, id, snippet))
	}
	report(s.missing(ctx, s.after.Value.Get("hook_script_file_id").Text(), snippet))
}

func (s *subject) images(ctx context.Context) {
	if s.creates() && !s.clones() {
		template := s.after.Value.Get("operating_system", "template_file_id")
		s.refuse(s.missing(ctx, template.Text(), image))
		// The provider finds that out only after it has destroyed the old one.
		if s.after.Container && template.Text() == "" && !template.Unknown() {
			s.refuse(fault.New(fault.Guard, "Container has no template",
				"%s would be made anew, and its block names nothing to make it from, as after an import.", s.name()).
				Then("To keep one that exists, make the change in Proxmox and then in its block. " +
					"To get a blank one, set its template_file_id."))
		}
	}
	for _, d := range s.after.Value.Get("disk").List() {
		// The provider fills only a disk that it adds.
		if iface := d.Get("interface").Text(); s.config.Get(iface) == "" && !s.after.Container {
			s.refuse(s.missing(ctx, d.Get("file_id").Text(), image))
			s.refuse(s.missing(ctx, d.Get("import_from").Text(), image))
			s.fitsImage(ctx, d)
		}
	}
}

// fitsImage refuses a disk that is smaller than its image. The provider would make the VM, and then fail to shrink it.
func (s *subject) fitsImage(ctx context.Context, disk guest.Value) {
	file := parseVolume("", disk.Get("import_from").Text())
	size := int64(disk.Get("size").Int()) * gibibyte
	if file.kind() != "import" || size == 0 || inArchive(file) || s.awaits(fileSupply(file)) {
		return
	}
	// The store's list gives the size of the file, which for qcow2 is far below that of the disk in it.
	// With no answer, missing has told of the cause.
	inImage, _ := once(s.server, "size "+s.after.Node+" "+file.id, func() (int64, error) {
		return s.server.DiskSize(ctx, s.after.Node, file.store, file.id)
	})
	if inImage > size {
		s.refuse(s.tooSmall(disk.Get("interface").Text(), size, file.id, inImage))
	}
}

// inArchive reports whether a file lies within another, as in local:import/app.ova/disk1.vmdk.
func inArchive(file volume) bool {
	return file.kind() == "import" && strings.Contains(file.name, ".ova/")
}

func (s *subject) tooSmall(iface string, size int64, origin string, originSize int64) *fault.Fault {
	needed := (originSize + gibibyte - 1) / gibibyte
	return fault.New(fault.Guard, "Disk would be shrunk",
		"Proxmox can't shrink a disk, and %s of %s is to have %dG, while %s has %dG.",
		iface, s.name(), size/gibibyte, origin, needed).
		Then("Set its size to %d or more.", needed)
}

// missing returns a fault if the guest's node is known to lack a file, and else nil.
func (s *subject) missing(ctx context.Context, id string, use fileUse) *fault.Fault {
	file, node := parseVolume("", id), s.after.Node
	if inArchive(file) {
		return s.missing(ctx, path.Dir(id), use)
	}
	if s.failure != nil || file.kind() == "" || s.awaits(fileSupply(file)) {
		return nil
	}
	listed, err := s.server.content(ctx, node, file.store, file.kind())
	switch {
	case api.IsDenied(err) || api.IsUnreachable(err):
		s.answered(use.check, err)
		return nil
	case slices.ContainsFunc(listed, func(v api.Volume) bool { return v.ID == id }):
		return nil
	case file.kind() == "snippets" && s.server.standsForAny(ctx, node):
		return nil
	case err != nil:
		return fault.New(fault.Guard, use.summary, "%s needs %s, but node %s can't list that store: %w.",
			s.name(), id, node, err).
			Then("Make the store available there, or name a file in another.")
	// Whoever may list a store sees its ISOs and images, but not its snippets.
	case file.kind() == "snippets" && !s.maySee(ctx, use.check+" "+id, "/storage/"+file.store, "Datastore.Allocate"):
		return nil
	}
	var names []string
	for _, v := range listed {
		names = append(names, v.ID)
	}
	return fault.New(fault.Guard, use.summary, "%s needs %s %s, and node %s does not have it.%s",
		s.name(), id, use.purpose, node, fault.Hint(id, names)).Then("%s", use.next)
}
