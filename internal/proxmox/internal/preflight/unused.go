package preflight

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
)

// A drive that is added may be one that was detached, and the provider would give it a blank volume. So each is held
// against the VM's unused volumes:
//
//  1. One that is known to have been there, and that is what the entry asks for, is attached again.
//  2. One that was there but differs from the entry, or that fits it but whose origin is not known, is a doubt.
//  3. Any other is another disk, and the plan says that it stays unused.

// shape is what an entry asks of a volume, or what a volume is.
type shape struct {
	store  string
	sizeGB int    // 0 for an EFI disk or a TPM, and -1 if it is not known
	format string // "" if any will do
	kind   string // of an EFI disk or a TPM
}

// newDrive is a drive that an update adds, or makes anew.
type newDrive struct {
	key    string
	volume string // "" unless its entry names one
	shape
}

// spare is a volume that the VM owns and does not use.
type spare struct {
	volume
	shape shape
	from  string // the drive at which it is known to have been, or ""
}

// resembles reports whether nothing speaks against the volume's being the one that a drive's entry describes.
func (v spare) resembles(d newDrive) bool {
	sizeKnown := v.shape.sizeGB >= 0 && d.sizeGB >= 0
	return (d.store == "" || d.store == v.store) && (!sizeKnown || d.sizeGB == v.shape.sizeGB)
}

// fits reports whether the drive would be all that its entry asks for, with this volume.
func (v spare) fits(d newDrive) bool {
	d.format = cmp.Or(d.format, v.shape.format)
	return d.shape == v.shape && d.sizeGB >= 0
}

func (v spare) size() string {
	if v.shape.sizeGB <= 0 {
		return ""
	}
	return fmt.Sprintf("%dG", v.shape.sizeGB)
}

// describe says what an entry must have to fit the volume.
func (v spare) describe() string {
	parts := []string{v.size(), "on " + v.store, v.shape.format, v.shape.kind}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func newSpare(v volume, bytes int64) spare {
	return spare{volume: v, shape: shape{store: v.store, sizeGB: int(bytes / gibibyte), format: v.format()}}
}

func (s *subject) newDrives() (list []newDrive) {
	formats := map[string]string{}
	for _, d := range s.configured.Value.Get("disk").List() {
		formats[d.Get("interface").Text()] = d.Get("file_format").Text()
	}
	added := s.addedDrives()
	for _, d := range s.after.Disks {
		drive := newDrive{key: d.Interface}
		drive.shape = shape{store: d.Store, sizeGB: cmp.Or(d.SizeGB, -1), format: formats[d.Interface]}
		if d.Volume != "" {
			drive.volume = d.ID()
		}
		if d.Interface != "" && slices.Contains(added, d.Interface) {
			list = append(list, drive)
		}
	}
	for _, d := range guest.SystemDrives {
		block := s.after.Value.Get(d.Block)
		if slices.Contains(added, d.Key) || slices.Contains(s.Detaches, d.Key) && len(block.List()) > 0 {
			list = append(list, newDrive{key: d.Key, shape: shape{
				store: block.Get("datastore_id").Text(), kind: d.ToBeMadeAs(block),
				format: s.configured.Value.Get(d.Block, "file_format").Text(),
			}})
		}
	}
	return list
}

// spares lists the VM's unused volumes, the one that was last detached first.
func (s *subject) spares(ctx context.Context) (list []spare) {
	for _, v := range volumesIn(s.config) {
		named := func(d guest.Disk) bool { return d.ID() == v.id }
		if !v.isUnused() || v.store == "" || slices.ContainsFunc(s.after.Disks, named) {
			continue
		}
		bytes, err := s.server.DiskSize(ctx, s.before.Node, v.store, v.id)
		found := newSpare(v, bytes)
		// A volume that is gone, or whose store is off, must not keep the VM from getting another disk.
		if api.Code(err) == http.StatusInternalServerError || !s.answered("the unused disks", err) {
			found.shape.sizeGB = -1
		}
		if i := s.formerIndex(v.id); i >= 0 && s.FormerDisks[i].SizeGB == found.shape.sizeGB {
			found.from, found.shape.kind = s.FormerDisks[i].Drive, s.FormerDisks[i].Kind
		}
		list = append(list, found)
	}
	slices.SortStableFunc(list, func(a, b spare) int { return s.formerIndex(b.id) - s.formerIndex(a.id) })
	return list
}

func (s *subject) formerIndex(id string) int {
	return slices.IndexFunc(s.FormerDisks, func(d review.FormerDisk) bool { return d.ID == id })
}

// undoneDetaches sees to it that no drive which an update adds gets a blank volume in silence.
func (s *subject) undoneDetaches(ctx context.Context) {
	drives := slices.DeleteFunc(s.newDrives(), func(d newDrive) bool {
		return s.Carry != nil && s.keeps(d.key) || s.pendingRemoval(ctx, d) || d.volume != ""
	})
	if len(drives) == 0 {
		return
	}
	spares := s.spares(ctx)
	drives = slices.DeleteFunc(drives, func(d newDrive) bool {
		i := slices.IndexFunc(spares, func(v spare) bool { return v.from == d.key && v.fits(d) })
		if i >= 0 {
			if !s.doubtIfCopied(d, spares[i], spares) && !s.doubtIfBorrowed(ctx, d, spares[i]) {
				s.reattach(d, spares[i])
			}
			spares = slices.Delete(spares, i, i+1)
		}
		return i >= 0
	})
	var blank, unused []string
	for _, d := range drives {
		s.doubt(d, spares)
		blank = append(blank, d.key)
	}
	for _, v := range spares {
		unused = append(unused, v.id)
	}
	if len(blank) > 0 && len(unused) > 0 {
		s.Notes = append(s.Notes, review.Note{Kind: review.StaysUnused, Subjects: blank, Details: unused})
	}
}

func (s *subject) reattach(d newDrive, v spare) {
	if s.migrates() { // The provider migrates first, which may rename the volume.
		s.refuse(fault.New(fault.Guard, "Disk can't come back during a migration",
			"%s is to get %s back at %s, and to move to node %s.", s.name(), v.id, d.key, s.after.Node).
			Then("Apply the disk first, and then change the node."))
	}
	if s.Rebuild != nil {
		s.cantRebuild(fmt.Sprintf("it is also to get %s back at %s", v.id, d.key),
			"First run for it with vms_state=present. The rebuild can then keep that disk, or erase it.")
	}
	impact.Reattach(s.Item, review.Volume{ID: v.id, Drive: d.key, Size: v.size()})
}

// detachedBeforeReplace tells a guest that is replaced for a disk that it lost by hand, as a container is, how to
// get that back instead.
func (s *subject) detachedBeforeReplace() {
	for _, d := range guest.Read(s.Addr.Resource.Type, s.Stored).Disks {
		_, wanted := s.after.Disk(d.Interface)
		isUnused := func(v volume) bool { return v.isUnused() && v.id == d.ID() }
		if wanted && s.config.Get(d.Interface) == "" && slices.ContainsFunc(volumesIn(s.config), isUnused) {
			s.Notes = append(s.Notes, review.Note{
				Kind: review.DetachedByHand, Subjects: []string{d.Interface}, Details: []string{d.ID()},
			})
		}
	}
}

func (s *subject) getsBack(drive string) bool {
	return slices.ContainsFunc(s.Reattaches, func(v review.Volume) bool { return v.Drive == drive })
}
