package pvesim

import (
	"cmp"
	"errors"
	"fmt"
)

// smallVolume is the size of a cloud-init drive or a TPM's state.
const smallVolume = 4 << 20

func (g *Guest) diskContent() string {
	if g.Type == Container {
		return "rootdir"
	}
	return "images"
}

func (d drive) asksForCloudInit() bool { return d.file == d.store()+":cloudinit" }

// provide turns a drive as it was sent into the line that is stored: it makes the volume or
// finds it. c is nil for a change made by hand, which takes no time.
func (s *Server) provide(c *call, g *Guest, key string, d drive) (string, error) {
	var err error
	switch _, isNew := d.newSize(); {
	case d.file == "none" || d.file == "cdrom":
		d.properties["media"] = cmp.Or(d.properties["media"], "cdrom")
		delete(d.properties, "size")
	case !isVolumeID(d.file): // a path on the host
	case d.asksForCloudInit():
		err = s.makeCloudInit(c, g, &d)
	case isNew && d.properties["import-from"] != "":
		err = s.importDisk(c, g, &d)
	case isNew:
		err = s.makeDisk(c, g, key, &d)
	default:
		err = s.measureDisk(g, key, &d)
	}
	return d.String(), err
}

// point makes the drive name a new volume, whose ID tells its format.
func (d *drive) point(v *Volume) {
	d.file, d.properties["size"] = v.ID, formatSize(v.Size)
	delete(d.properties, "format")
}

func (s *Server) makeCloudInit(c *call, g *Guest, d *drive) error {
	store, err := s.findStore(d.store())
	if err != nil {
		return err
	}
	format := cmp.Or(d.take("format"), store.nearestFormat("qcow2", ""))
	v, err := s.allocate(c, g, allocation{store: store.Name, format: format, purpose: "cloudinit", size: smallVolume})
	if err != nil {
		return err
	}
	d.file, d.properties["media"] = v.ID, "cdrom"
	return nil
}

func (s *Server) makeDisk(c *call, g *Guest, key string, d *drive) error {
	store, err := s.findStore(d.store())
	if err != nil {
		return err
	}
	if !store.takes(g.diskContent()) {
		return fmt.Errorf("storage '%s' does not support content-type '%s'", store.Name, g.diskContent())
	}
	a := allocation{store: store.Name, format: cmp.Or(d.properties["format"], "raw")}
	if g.Type == Container && store.isZFS() {
		a.format = "subvol"
	}
	a.size, _ = d.newSize()
	switch {
	case key == "tpmstate0":
		a.size = smallVolume
	case key == "efidisk0" && d.properties["efitype"] == "4m":
		a.size = store.roundUp(528 << 10)
	case key == "efidisk0":
		a.size = store.roundUp(128 << 10)
	}
	a.size = (a.size + 1023) &^ 1023 // Proxmox allocates in KiB
	v, err := s.allocate(c, g, a)
	if err != nil {
		return err
	}
	if g.isTemplate() && (g.Type == VM || c == nil) { // see makeContainerTemplate
		s.makeBase(v)
	}
	d.point(v)
	d.properties["size"] = formatSize(a.size) // as asked for, though the store may have rounded it up
	return nil
}

func (s *Server) importDisk(c *call, g *Guest, d *drive) error {
	from := d.take("import-from")
	name, err := s.parseVolume(from)
	if err != nil {
		return err
	}
	if name.content == "import" && s.volume(g.Node, from) == nil {
		return fmt.Errorf("failed to stat '%s'", name.hostPath())
	}
	v, err := s.importSource(g, from, name)
	if err == nil {
		v, err = s.copyVolume(c, g, v, allocation{store: d.store(), format: d.properties["format"]})
	}
	if err != nil {
		return fmt.Errorf("cannot import from '%s' - %w", from, err)
	}
	d.point(v)
	return nil
}

func (s *Server) importSource(g *Guest, id string, name volumeName) (*Volume, error) {
	v, owner := s.volume(g.Node, id), s.guests[name.owner]
	switch {
	case v == nil && name.store.isZFS():
		return nil, name.noDataset()
	case v == nil:
		return nil, fmt.Errorf("could not get size of %s", id)
	case cloudInitPattern.MatchString(id):
		return nil, errors.New("cannot import from cloudinit disk")
	case owner != nil && owner.Node != g.Node:
		return nil, fmt.Errorf("owner VM %d not on local node", name.owner)
	}
	return s.activate(g.Node, id)
}

// measureDisk takes the size of a volume that exists from its store, whatever size was sent.
func (s *Server) measureDisk(g *Guest, key string, d *drive) error {
	name, err := s.parseVolume(d.file)
	if err != nil {
		return err
	}
	if format := d.properties["format"]; format != "" && format != name.format {
		return fmt.Errorf("drive '%s' - volume '%s' - 'format=%s' option different from storage format '%s'",
			key, d.file, format, name.format)
	}
	v, err := s.activate(g.Node, d.file)
	if err != nil {
		return err
	}
	d.properties["size"] = formatSize(v.Size)
	return nil
}

// prepareDrives is what a start asks of the stores.
func (s *Server) prepareDrives(g *Guest) error {
	for _, key := range driveKeys(g.Config) {
		d := parseDrive(g.Config[key])
		if !isVolumeID(d.file) {
			continue
		}
		if err := s.restoreCloudInit(g, d); err != nil {
			return err
		}
		v, err := s.activate(g.Node, d.file)
		if err != nil {
			return err
		}
		if !s.stores[v.Store].takes(v.Content) {
			return fmt.Errorf("storage '%s' does not support content-type '%s'", v.Store, v.Content)
		}
	}
	return nil
}

// restoreCloudInit makes a cloud-init drive's volume again if it is gone, as it can be after a rollback.
func (s *Server) restoreCloudInit(g *Guest, d drive) error {
	if !d.isCloudInit() || s.volume(g.Node, d.file) != nil {
		return nil
	}
	name, err := s.parseVolume(d.file)
	if err != nil {
		return err
	}
	_, err = s.allocate(nil, g, allocation{store: d.store(), format: name.format, purpose: "cloudinit", size: smallVolume})
	return err
}
