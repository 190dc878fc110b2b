package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Store is a storage that every node has.
type Store struct {
	Name     string
	Type     string   // such as dir, nfs, zfspool, lvmthin or rbd
	Content  []string // such as images, rootdir, iso or vztmpl
	Shared   bool     // one for the cluster, rather than one on each node
	Capacity int64    // in bytes; 0 never fills
	Offline  bool
}

// Volume is a disk, an ISO or a template.
type Volume struct {
	ID      string `json:"volid"`
	Store   string `json:"store"`
	Node    string `json:"node,omitempty"` // "" on a shared store
	VMID    int    `json:"vmid,omitempty"` // the owner
	Content string `json:"content"`
	Format  string `json:"format"`
	Size    int64  `json:"size"`
	// Data stands for what the disk holds. A new volume gets a new number; a
	// move, a migration or a resize keeps it.
	Data int `json:"data"`
}

// AddStore adds a store, or replaces its settings and keeps its volumes.
func (s *Server) AddStore(store Store) {
	defer s.edit()()
	s.stores[store.Name] = &store
}

// AddFile uploads an ISO or a template, such as local:iso/debian.iso, to the given nodes or to all.
func (s *Server) AddFile(id string, nodes ...string) {
	defer s.edit()()
	name, path, _ := strings.Cut(id, ":")
	content, _, _ := strings.Cut(path, "/")
	if len(nodes) == 0 {
		nodes = s.options.Nodes
	}
	for _, node := range nodes {
		store, err := s.store(name, "")
		must(err)
		if s.volume(node, id) == nil {
			s.volumes[0] = append(s.volumes[0], &Volume{
				ID: id, Store: name, Node: store.home(node), Content: content, Format: content, Size: 1 << 30,
			})
		}
	}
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

func (st *Store) home(node string) string {
	if st.Shared {
		return ""
	}
	return node
}

func (st *Store) holdsFiles() bool { return st.Type == "dir" || st.Type == "nfs" }

func (v *Volume) isOn(node string) bool { return v.Node == "" || v.Node == node }

var ownerPattern = regexp.MustCompile(`[:/](?:vm|base|subvol)-(\d+)-[^/]*$`)

func ownerOf(id string) int {
	if m := ownerPattern.FindStringSubmatch(id); m != nil {
		return number(m[1])
	}
	return 0
}

func (s *Server) volume(node, id string) *Volume {
	for _, v := range s.volumes[ownerOf(id)] {
		if v.ID == id && v.isOn(node) {
			return v
		}
	}
	return nil
}

// store returns a store that is online and, if content is given, set up for it.
func (s *Server) store(name, content string) (*Store, error) {
	switch store := s.stores[name]; {
	case store == nil:
		return nil, fmt.Errorf("storage '%s' does not exist", name)
	case store.Offline:
		return nil, fmt.Errorf("storage '%s' is not online", name)
	case content != "" && !slices.Contains(store.Content, content):
		return nil, fmt.Errorf("storage '%s' does not support content-type '%s'", name, content)
	default:
		return store, nil
	}
}

func (s *Server) used(store *Store, node string) (total int64) {
	for _, volumes := range s.volumes {
		for _, v := range volumes {
			if v.Store == store.Name && v.isOn(node) {
				total += v.Size
			}
		}
	}
	return total
}

func (s *Server) checkSpace(store *Store, node string, size int64) error {
	if store.Capacity > 0 && s.used(store, node)+size > store.Capacity {
		return fmt.Errorf("cannot create a volume on '%s': out of space", store.Name)
	}
	return nil
}

// holdStore takes the store's lock for as long as an allocation lasts.
func (s *Server) holdStore(store *Store, node string) error {
	timeout := fmt.Sprintf("can't lock file '/var/lock/pve-manager/pve-storage-%s' - got timeout", store.Name)
	if store.Shared {
		timeout = fmt.Sprintf("cfs-lock 'storage-%s' error: got lock request timeout", store.Name)
	}
	return s.withLock("store "+store.Name+" "+store.home(node), timeout, func() error {
		s.pause(s.options.AllocTime)
		return nil
	})
}

// addVolume names a volume for its owner, with the lowest free index unless it is a cloud-init drive.
func (s *Server) addVolume(g *Guest, store *Store, v Volume, isCloudInit bool) *Volume {
	v.Store, v.Node, v.VMID = store.Name, store.home(g.Node), g.VMID
	prefix, suffix := "vm", ""
	if g.Type == Container && store.Type == "zfspool" {
		prefix = "subvol"
	}
	if store.holdsFiles() {
		prefix, suffix = fmt.Sprintf("%d/%s", g.VMID, prefix), "."+v.Format
	}
	v.ID = fmt.Sprintf("%s:%s-%d-cloudinit%s", store.Name, prefix, g.VMID, suffix)
	for i := 0; !isCloudInit && (i == 0 || s.volume(g.Node, v.ID) != nil); i++ {
		v.ID = fmt.Sprintf("%s:%s-%d-disk-%d%s", store.Name, prefix, g.VMID, i, suffix)
	}
	s.volumes[g.VMID] = append(s.volumes[g.VMID], &v)
	s.effect(g, "allocate", v.ID)
	return &v
}

func (s *Server) copyVolume(v *Volume, owner *Guest, store *Store) *Volume {
	duplicate := *v
	if !store.holdsFiles() {
		duplicate.Format = "raw"
	}
	return s.addVolume(owner, store, duplicate, drive{file: v.ID}.isCloudInit())
}

func (s *Server) erase(g *Guest, v *Volume) {
	s.volumes[v.VMID] = slices.DeleteFunc(s.volumes[v.VMID], func(other *Volume) bool { return other == v })
	s.effect(g, "erase", v.ID)
}

var storeReaders = []string{"Datastore.Audit", "Datastore.AllocateSpace"}

func (s *Server) describeStore(store *Store, node string) object {
	total, used := cmp.Or(store.Capacity, 1<<50), s.used(store, node)
	return object{
		"storage": store.Name, "type": store.Type,
		"content": strings.Join(store.Content, ","), "shared": bit(store.Shared),
		"enabled": 1, "active": bit(!store.Offline), "total": total, "used": used, "avail": total - used,
	}
}

func (s *Server) listStores(c *call) (any, error) {
	rows := []object{}
	for _, name := range sortedKeys(s.stores) {
		store := s.stores[name]
		content := c.Params["content"]
		if s.holds(c, "/storage/"+name, storeReaders...) && cmp.Or(c.Params["storage"], name) == name &&
			(content == "" || slices.Contains(store.Content, content)) {
			rows = append(rows, s.describeStore(store, c.vars["node"]))
		}
	}
	return rows, nil
}

func (s *Server) readableStore(c *call) (*Store, error) {
	if err := s.need(c, "/storage/"+c.vars["store"], storeReaders...); err != nil {
		return nil, err
	}
	return s.store(c.vars["store"], "")
}

func (s *Server) storeStatus(c *call) (any, error) {
	store, err := s.readableStore(c)
	if err != nil {
		return nil, err
	}
	return s.describeStore(store, c.vars["node"]), nil
}

// listContent silently leaves out the volumes that the caller may not see.
func (s *Server) listContent(c *call) (any, error) {
	store, err := s.readableStore(c)
	if err != nil {
		return nil, err
	}
	rows := []object{}
	for _, owner := range slices.Sorted(maps.Keys(s.volumes)) {
		for _, v := range s.volumes[owner] {
			if v.Store != store.Name || !v.isOn(c.vars["node"]) || cmp.Or(c.VMID, owner) != owner ||
				cmp.Or(c.Params["content"], v.Content) != v.Content || !slices.Contains(store.Content, v.Content) ||
				s.needVolume(c, v.ID) != nil {
				continue
			}
			row := object{"volid": v.ID, "content": v.Content, "format": v.Format, "size": v.Size}
			if owner != 0 {
				row["vmid"] = owner
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (s *Server) readVolume(c *call) (any, error) {
	id := c.vars["volume"]
	if !strings.Contains(id, ":") {
		id = c.vars["store"] + ":" + id
	}
	_, err := s.store(c.vars["store"], "")
	if err := firstError(s.needVolume(c, id), err); err != nil {
		return nil, err
	}
	v := s.volume(c.vars["node"], id)
	if v == nil {
		return nil, fmt.Errorf("volume '%s' does not exist", id)
	}
	return object{
		"path": "/dev/" + strings.Replace(id, ":", "/", 1), "format": v.Format, "size": v.Size, "used": 0,
	}, nil
}
