package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// smallVolume is the size of a cloud-init drive, an EFI disk or a TPM's state.
const smallVolume = 4 << 20

func (g *Guest) diskContent() string {
	if g.Type == Container {
		return "rootdir"
	}
	return "images"
}

// provide turns a drive as it was sent into the line that is stored: it makes
// the volume or finds it, and takes the size from the store. c is nil for a
// change made by hand, which takes no time.
func (s *Server) provide(c *call, g *Guest, key string, d drive) (string, error) {
	if d.file == "none" || d.file == "cdrom" || strings.HasPrefix(d.file, "/") {
		return d.String(), nil
	}
	size, isNew := d.newSize()
	if d.file == d.store()+":cloudinit" || family(key) == "efidisk" || family(key) == "tpmstate" {
		size = smallVolume
		isNew = isNew || d.file == d.store()+":cloudinit"
	}
	v := s.volume(g.Node, d.file)
	if isNew {
		var err error
		if v, err = s.allocate(c, g, d, size); err != nil {
			return "", err
		}
		delete(d.properties, "format")
		delete(d.properties, "import-from")
	} else if _, err := s.store(d.store(), ""); err != nil {
		return "", err
	} else if v == nil {
		return "", fmt.Errorf("volume '%s' does not exist", d.file)
	}
	d.file, d.properties["size"] = v.ID, formatSize(v.Size)
	if d.isCloudInit() {
		d.properties["media"] = "cdrom"
		delete(d.properties, "size")
	}
	return d.String(), nil
}

func (s *Server) allocate(c *call, g *Guest, d drive, size int64) (*Volume, error) {
	store, err := s.store(d.store(), g.diskContent())
	if err != nil {
		return nil, err
	}
	v := Volume{Content: g.diskContent(), Format: cmp.Or(d.properties["format"], "raw"), Size: size, Data: s.next()}
	if v.Format != "raw" && !store.holdsFiles() {
		return nil, fmt.Errorf("unsupported format '%s'", v.Format)
	}
	if from := d.properties["import-from"]; from != "" {
		source := s.volume(g.Node, from)
		if source == nil {
			return nil, fmt.Errorf("volume '%s' does not exist", from)
		}
		v.Size = source.Size
	}
	if c != nil {
		if err := s.holdStore(store, g.Node); err != nil {
			return nil, err
		}
	}
	if err := s.checkSpace(store, g.Node, v.Size); err != nil {
		return nil, err
	}
	return s.addVolume(g, store, v, d.isCloudInit()), nil
}

// release deals with the volume of a drive that has left the configuration. One
// that the guest owns is kept as unusedN, unless forced or a cloud-init drive.
func (s *Server) release(g *Guest, value string, force bool) {
	d := parseDrive(value)
	v := s.volume(g.Node, d.file)
	switch {
	case v == nil || v.VMID != g.VMID || g.refersTo(d.file):
	case force || d.isCloudInit():
		s.erase(g, v)
	default:
		index := 0
		for g.Config["unused"+strconv.Itoa(index)] != "" {
			index++
		}
		g.Config["unused"+strconv.Itoa(index)] = d.file
		s.effect(g, "detach", d.file)
	}
}

// volumeIDs returns what the guest's drives name: attached, unused or pending.
func (g *Guest) volumeIDs() (ids []string) {
	for _, options := range []map[string]string{g.Config, g.Pending} {
		for _, key := range sortedKeys(options) {
			if isDrive(key) || isUnused(key) {
				ids = append(ids, parseDrive(options[key]).file)
			}
		}
	}
	return ids
}

func (g *Guest) refersTo(id string) bool {
	for _, other := range g.volumeIDs() {
		if other == id {
			return true
		}
	}
	return false
}

// claim clears the unusedN of a volume that is attached again.
func (g *Guest) claim(id string) {
	for key, value := range g.Config {
		if isUnused(key) && value == id {
			delete(g.Config, key)
		}
	}
}

// attachedDisk returns a drive that is in force and is no CD.
func (s *Server) attachedDisk(g *Guest, key, verb string) (drive, *Volume, error) {
	if err := g.checkLock(); err != nil {
		return drive{}, nil, err
	}
	if !isDrive(key) || g.Config[key] == "" {
		return drive{}, nil, fmt.Errorf("disk '%s' does not exist", key)
	}
	d := parseDrive(g.Config[key])
	if d.isCD() {
		return d, nil, fmt.Errorf("you can't %s a cdrom", verb)
	}
	v := s.volume(g.Node, d.file)
	if v == nil {
		return d, nil, fmt.Errorf("volume '%s' does not exist", d.file)
	}
	return d, v, nil
}

// resize accepts nearly any request: its faults come in the task.
func (s *Server) resize(c *call, g *Guest) (any, error) {
	text, relative := strings.CutPrefix(c.Params["size"], "+")
	size, ok := parseSize(text)
	if !ok {
		return nil, badParam("size", "value does not match the regex pattern")
	}
	key := c.Params["disk"]
	return s.spawn(c, job{kind: "resize", guest: g, do: func() error {
		d, v, err := s.attachedDisk(g, key, "resize")
		if err != nil {
			return err
		}
		if relative {
			size += v.Size
		}
		if size < v.Size {
			return errors.New("shrinking disks is not supported")
		}
		err = firstError(
			s.need(c, "/storage/"+v.Store, "Datastore.AllocateSpace"),
			s.checkSpace(s.stores[v.Store], g.Node, size-v.Size),
		)
		if err != nil || size == v.Size {
			return err
		}
		v.Size, d.properties["size"] = size, formatSize(size)
		g.Config[key] = d.String()
		s.effect(g, "resize", key)
		return nil
	}})
}

func (s *Server) moveDisk(c *call, g *Guest) (any, error) {
	key, target := c.Params["disk"], c.Params["storage"]
	if err := s.need(c, "/storage/"+target, "Datastore.AllocateSpace"); err != nil {
		return nil, err
	}
	d, v, err := s.attachedDisk(g, key, "move")
	if err != nil {
		return nil, err
	}
	if v.Store == target && cmp.Or(c.Params["format"], v.Format) == v.Format {
		return nil, errors.New("you can't move to the same storage with same format")
	}
	store, err := s.store(target, "images")
	if err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "qmmove", guest: g, do: func() error {
		if err := firstError(s.holdStore(store, g.Node), s.checkSpace(store, g.Node, v.Size)); err != nil {
			return err
		}
		d.file = s.copyVolume(v, g, store).ID
		delete(d.properties, "format")
		g.Config[key] = d.String()
		s.effect(g, "move", key)
		s.release(g, v.ID, isTrue(c.Params["delete"]))
		return nil
	}})
}
