package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Volume is a disk, an ISO or a template.
type Volume struct {
	ID      string `json:"volid"`
	Store   string `json:"store"`
	Node    string `json:"node,omitempty"` // "" on a shared store
	VMID    int    `json:"vmid,omitempty"` // the owner
	Content string `json:"content"`
	Format  string `json:"format"`
	Size    int64  `json:"size"`
	// Data stands for what the disk holds. A new volume, a clone or an import gets a new
	// number. A move, a reassign, a migration, a resize or becoming a template's keeps it.
	Data   int    `json:"data"`
	SHA256 string `json:"sha256,omitempty"` // of a file that was uploaded through the API
	// Checksum is ALGORITHM:HEX, as a file's download has vouched for it.
	Checksum string `json:"checksum,omitempty"`
}

// RemoveVolume deletes a file or a disk from every node, whatever refers to it.
func (s *Server) RemoveVolume(id string) {
	defer s.edit()()
	owner := ownerOf(id)
	s.volumes[owner] = slices.DeleteFunc(s.volumes[owner], func(v *Volume) bool { return v.ID == id })
}

// Volumes returns the disks of all guests, present or gone, by owner and age.
func (s *Server) Volumes() []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	volumes := []Volume{}
	for _, owner := range slices.Sorted(maps.Keys(s.volumes)) {
		for _, v := range s.volumes[owner] {
			if owner != 0 {
				volumes = append(volumes, *v)
			}
		}
	}
	return volumes
}

// Disk returns the volume at a guest's drive, such as scsi2 or unused0.
func (s *Server) Disk(vmid int, key string) (Volume, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.mustGuest(vmid)
	if v := s.volume(g.Node, g.Volume(key)); v != nil {
		return *v, true
	}
	return Volume{}, false
}

func (v *Volume) isOn(node string) bool { return v.Node == "" || v.Node == node }

func (s *Server) volume(node, id string) *Volume {
	for _, v := range s.volumes[ownerOf(id)] {
		if v.ID == id && v.isOn(node) {
			return v
		}
	}
	return nil
}

// activate returns a volume that is about to be used.
func (s *Server) activate(node, id string) (*Volume, error) {
	name, err := s.parseVolume(id)
	if err != nil {
		return nil, err
	}
	if _, err := s.activeStore(name.store.Name, node); err != nil {
		return nil, err
	}
	switch v := s.volume(node, id); {
	case v != nil:
		return v, nil
	case name.store.isZFS() && name.format == "raw":
		//nolint:staticcheck // Proxmox's words
		return nil, fmt.Errorf("timeout: no zvol device link for '%s' found after 10 sec.", name.leaf)
	}
	return nil, fmt.Errorf("volume '%s' does not exist", id)
}

// allocation asks for a volume.
type allocation struct {
	store   string
	format  string
	purpose string // as for nameVolume
	base    string // as in volumeName
	leaf    string // the name, if the caller has chosen it
	size    int64
	data    int // a new number unless set
}

// allocate makes a volume for a guest, on its node. c is nil for one made by hand, which takes no time.
func (s *Server) allocate(c *call, g *Guest, a allocation) (*Volume, error) {
	store, err := s.activeStore(a.store, g.Node)
	if err != nil {
		return nil, err
	}
	if c != nil {
		if err := s.holdStore(store, g.Node); err != nil {
			return nil, err
		}
	}
	name := s.nameVolume(store, g.Node, g.VMID, a.format, a.purpose)
	name.base, name.leaf = a.base, cmp.Or(a.leaf, name.leaf)
	if err := firstError(s.checkNewName(name, g.Node), s.checkSpace(store, g.Node, a.size)); err != nil {
		return nil, err
	}
	v := &Volume{
		ID: name.String(), Store: store.Name, Node: store.home(g.Node), VMID: g.VMID,
		Content: g.diskContent(), Format: a.format, Size: store.roundUp(a.size), Data: a.data,
	}
	if v.Data == 0 {
		v.Data = s.next()
	}
	s.volumes[g.VMID] = append(s.volumes[g.VMID], v)
	s.effect(g, "allocate", v.ID)
	return v, nil
}

func (s *Server) checkNewName(name volumeName, node string) error {
	supported := slices.Contains(name.store.formats(), name.format)
	switch {
	case !supported && name.store.holdsFiles():
		return fmt.Errorf("unable to parse volume filename '%s'", name.leaf)
	case !supported:
		return fmt.Errorf("unsupported format '%s'", name.format)
	case s.volume(node, name.String()) == nil:
		return nil
	case name.store.isZFS():
		return fmt.Errorf("zfs error: cannot create 'rpool/data/%s': dataset already exists", name.leaf)
	}
	return fmt.Errorf("disk image '%s' already exists", name.hostPath())
}

// copyVolume makes a full copy for a guest, in the format asked for if the store has it, and else in the source's.
func (s *Server) copyVolume(c *call, g *Guest, source *Volume, a allocation) (*Volume, error) {
	store, err := s.findStore(a.store)
	if err != nil {
		return nil, err
	}
	a.format, a.size = store.nearestFormat(a.format, source.Format), source.Size
	if cloudInitPattern.MatchString(source.ID) {
		a.purpose = "cloudinit"
	}
	return s.allocate(c, g, a)
}

// renameVolume changes a volume's name, and so perhaps its owner or its store, and nothing that it holds.
func (s *Server) renameVolume(v *Volume, name volumeName) {
	if name.owner != v.VMID {
		s.forget(v)
		s.volumes[name.owner] = append(s.volumes[name.owner], v)
	}
	v.ID, v.VMID, v.Store = name.String(), name.owner, name.store.Name
}

func (s *Server) forget(v *Volume) {
	s.volumes[v.VMID] = slices.DeleteFunc(s.volumes[v.VMID], func(other *Volume) bool { return other == v })
}

func (s *Server) checkErasable(node, id string) error {
	if _, err := s.activeStore(drive{file: id}.store(), node); err != nil {
		return err
	}
	if v := s.volume(node, id); v != nil && s.hasLinkedClones(v) {
		return fmt.Errorf("base volume '%s' is still in use by linked clones", strings.TrimPrefix(id, v.Store+":"))
	}
	return nil
}

// erase does nothing if the volume is gone already.
func (s *Server) erase(g *Guest, id string) error {
	if err := s.checkErasable(g.Node, id); err != nil {
		return err
	}
	if v := s.volume(g.Node, id); v != nil {
		s.forget(v)
		s.effect(g, "erase", id)
	}
	return nil
}

// eraseOrLeave is for a cleanup, in which Proxmox only warns of a volume that it cannot erase.
func (s *Server) eraseOrLeave(g *Guest, id string) { _ = s.erase(g, id) }

// hasLinkedClones goes by names, so it is never true on thin LVM, whose clones do not need their base.
func (s *Server) hasLinkedClones(v *Volume) bool {
	name, err := s.parseVolume(v.ID)
	if err != nil || !name.isBase {
		return false
	}
	name.base = ""
	for _, volumes := range s.volumes {
		for _, other := range volumes {
			if other.Node == v.Node && strings.HasPrefix(other.ID, name.String()+"/") {
				return true
			}
		}
	}
	return false
}
