package pvesim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// cargo is a local volume that a migration has to take along.
type cargo struct {
	volume     *Volume
	key        string // its drive, if it is attached now
	isCD       bool
	isMemory   bool
	inSnapshot bool
	replicated bool // the target has a copy under the same name
	mirrored   bool // QEMU copies it while the guest runs, into a new volume
}

// sections returns each set of options that can name a volume, those in force first.
func (g *Guest) sections() []map[string]string {
	sections := []map[string]string{g.Config, g.Pending}
	for _, snapshot := range g.Snapshots {
		sections = append(sections, snapshot.Config)
	}
	return sections
}

func namesVolume(key string) bool { return isDrive(key) || isUnused(key) || key == "vmstate" }

// references returns how the guest uses each thing that it names. A volume that it does not name stays behind.
func (g *Guest) references() map[string]*cargo {
	found := map[string]*cargo{}
	for i, options := range g.sections() {
		for key, value := range options {
			d := parseDrive(value)
			if !namesVolume(key) || d.file == "none" || isTrue(d.properties["shared"]) && !isVolumeID(d.file) {
				continue
			}
			if found[d.file] == nil {
				found[d.file] = &cargo{isCD: d.isCD(), isMemory: key == "vmstate"}
			}
			item := found[d.file]
			item.inSnapshot = item.inSnapshot || i > 1
			if i == 0 && isDrive(key) {
				item.key, item.mirrored = key, g.Running && !d.isCD() && key != "tpmstate0"
			}
		}
	}
	return found
}

// scanVolumes returns the guest's local volumes, or why one of them cannot go.
func (s *Server) scanVolumes(g *Guest, m migration) ([]*cargo, error) {
	var local []*cargo
	references := g.references()
	for _, id := range sortedKeys(references) {
		if id == "cdrom" {
			return nil, errors.New("can't migrate local cdrom drive")
		}
		if err := s.checkArrival(g, m, id); err != nil {
			return nil, err
		}
		if store := s.stores[drive{file: id}.store()]; store != nil && store.Shared {
			continue
		}
		item := references[id]
		if err := s.checkCargo(g, m, id, item); err != nil {
			return nil, fmt.Errorf("can't migrate local disk '%s': %w", id, err)
		}
		local = append(local, item)
	}
	return local, nil
}

func (s *Server) checkCargo(g *Guest, m migration, id string, item *cargo) error {
	if !isVolumeID(id) {
		return errors.New("local file/device")
	}
	if item.isCD && !cloudInitPattern.MatchString(id) {
		return errors.New("local cdrom image")
	}
	var err error
	if item.volume, err = s.activate(g.Node, id); err != nil {
		return err
	}
	name, _ := s.parseVolume(id) // activate has parsed it
	target, err := s.activeStore(m.storeFor(name.store), m.target)
	hasSnapshots := item.inSnapshot && !item.isCD && !item.isMemory
	item.replicated = slices.Contains(g.ReplicatedTo, m.target) && name.store.isZFS() &&
		parseDrive(g.Config[item.key]).isReplicated()
	switch {
	case err != nil:
		return err
	case name.owner != g.VMID:
		return fmt.Errorf("owned by other VM (owner = VM %d)", name.owner)
	case hasSnapshots && g.Running && !item.replicated:
		return errors.New("online storage migration not possible if non-replicated snapshot exists")
	case hasSnapshots && !name.store.isZFS() && name.format != "qcow2":
		return errors.New("non-migratable snapshot exists")
	case s.hasLinkedClones(item.volume):
		return errors.New("referenced by linked clone(s)")
	case item.mirrored && !m.withLocalDisks:
		return errors.New("can't live migrate attached local disks without with-local-disks option")
	case !name.store.behaviour().migratable:
		return fmt.Errorf("storage type '%s' not supported", name.store.Type)
	case name.base != "":
		return fmt.Errorf("it's a clone of '%s'", name.base)
	case item.mirrored:
		return nil
	case !slices.Contains(target.formats(), name.format):
		return fmt.Errorf("unsupported format '%s' for storage type %s", name.format, target.Type)
	case name.store.isZFS() != target.isZFS(): // ZFS sends and takes only its own streams
		return fmt.Errorf("cannot migrate from storage type '%s' to '%s'", name.store.Type, target.Type)
	}
	return nil
}

// ship moves the volumes. Those that are copied as files go first, and keep their names if they can.
// The mirrored ones are then numbered afresh, in the order of their drives.
func (s *Server) ship(g *Guest, m migration, items []*cargo) {
	slices.SortStableFunc(items, func(a, b *cargo) int {
		if a.mirrored && b.mirrored {
			return strings.Compare(a.key, b.key)
		}
		return bit(a.mirrored) - bit(b.mirrored)
	})
	renamed := map[string]string{}
	for _, item := range items {
		v := item.volume
		old := v.ID
		name := s.nameOnTarget(m, item)
		s.renameVolume(v, name)
		v.Node, v.Format = name.store.home(m.target), name.format
		renamed[old] = v.ID
		if item.key != "" {
			d := parseDrive(g.Config[item.key])
			d.properties["size"] = formatSize(v.Size)
			if item.mirrored {
				d.properties["format"] = v.Format
			}
			g.Config[item.key] = d.String()
		}
	}
	for _, options := range g.sections() {
		for key, value := range options {
			if d := parseDrive(value); namesVolume(key) && renamed[d.file] != "" {
				d.file = renamed[d.file]
				options[key] = d.String()
			}
		}
	}
}

func (s *Server) nameOnTarget(m migration, item *cargo) volumeName {
	name, _ := s.parseVolume(item.volume.ID) // the scan has parsed it
	if item.replicated {
		return name
	}
	target := s.stores[m.storeFor(name.store)]
	name.leaf = strings.TrimSuffix(name.leaf, "."+name.format)
	name.store, name.format = target, target.nearestFormat("", name.format)
	if target.holdsFiles() {
		name.leaf += "." + name.format
	}
	if item.mirrored || s.volume(m.target, name.String()) != nil {
		return s.nameVolume(target, m.target, name.owner, name.format, "")
	}
	return name
}
