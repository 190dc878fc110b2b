package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// listContent silently leaves out the volumes that the caller may not see.
func (s *Server) listContent(c *call) (any, error) {
	if err := s.need(c, "/storage/"+c.vars["store"], storeReaders...); err != nil {
		return nil, err
	}
	store, err := s.activeStore(c.vars["store"], c.vars["node"])
	if err != nil {
		return nil, err
	}
	var found []*Volume
	for _, volumes := range s.volumes {
		for _, v := range volumes {
			there := v.Store == store.Name && v.isOn(c.vars["node"]) && store.takes(v.Content)
			if there && v.isAskedFor(c) && s.needVolume(c, v.ID) == nil {
				found = append(found, v)
			}
		}
	}
	slices.SortFunc(found, func(a, b *Volume) int { return cmp.Compare(strings.ToLower(a.ID), strings.ToLower(b.ID)) })
	rows := []object{}
	for _, v := range found {
		row := object{"volid": v.ID, "content": v.Content, "format": v.Format, "size": v.Size}
		if v.VMID != 0 {
			row["vmid"] = v.VMID
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// isAskedFor applies a listing's filters. The one by VMID lets snippets and files for import through.
func (v *Volume) isAskedFor(c *call) bool {
	ofGuest := cmp.Or(c.VMID, v.VMID) == v.VMID || v.Content == "snippets" || v.Content == "import"
	return ofGuest && cmp.Or(c.Params["content"], v.Content) == v.Content
}

// volumeInPath reads a volume's ID from the path, where the store's name may be left out.
func (s *Server) volumeInPath(c *call) (string, volumeName, error) {
	id, store := c.vars["volume"], c.vars["store"]
	if !strings.Contains(id, ":") {
		id = store + ":" + id
	}
	if named := (drive{file: id}).store(); named != store {
		return "", volumeName{}, badParam("volume", "storage ID mismatch (%s != %s)\n", named, store)
	}
	name, err := s.parseVolume(id)
	return id, name, err
}

func (s *Server) readVolume(c *call) (any, error) {
	id, name, err := s.volumeInPath(c)
	if err != nil {
		return nil, err
	}
	_, err = s.activeStore(name.store.Name, c.vars["node"])
	if err := firstError(s.needVolume(c, id), err); err != nil {
		return nil, err
	}
	switch v := s.volume(c.vars["node"], id); {
	case v != nil:
		return object{"path": name.hostPath(), "format": name.format, "size": v.Size, "used": 0}, nil
	case name.store.isZFS():
		return nil, name.noDataset()
	case name.store.holdsFiles():
		return nil, fmt.Errorf("volume_size_info on '%s' failed - no format", id)
	}
	return nil, fmt.Errorf("volume '%s' does not exist", id)
}

func (n volumeName) noDataset() error {
	return fmt.Errorf("zfs error: cannot open 'rpool/data/%s': dataset does not exist", n.leaf)
}

// createVolume makes a disk that no guest names yet. Its owner need not exist.
func (s *Server) createVolume(c *call) (any, error) {
	if err := s.needSpace(c, c.vars["store"]); err != nil {
		return nil, err
	}
	leaf, format := c.Params["filename"], c.Params["format"]
	if m := diskFilePattern.FindStringSubmatch(leaf); m != nil {
		if cmp.Or(format, m[1]) != m[1] {
			return nil, badParam("format", "different storage formats (%s != %s)", format, m[1])
		}
		format = m[1]
	}
	store, err := s.findStore(c.vars["store"])
	if err != nil {
		return nil, err
	}
	if store.holdsFiles() && !diskFilePattern.MatchString(leaf) {
		return nil, fmt.Errorf("unable to parse volume filename '%s'", leaf)
	}
	if !store.holdsFiles() && !strings.HasPrefix(leaf, fmt.Sprintf("vm-%d-", c.VMID)) {
		return nil, fmt.Errorf("illegal name '%s' - should be 'vm-%d-*'", leaf, c.VMID)
	}
	size, _ := parseSize(c.Params["size"])
	if number(c.Params["size"]) != 0 { // with no unit it is in KiB
		size <<= 10
	}
	owner := &Guest{VMID: c.VMID, Node: c.vars["node"]}
	v, err := s.allocate(c, owner, allocation{store: store.Name, format: cmp.Or(format, "raw"), leaf: leaf, size: size})
	if err != nil {
		return nil, err
	}
	return v.ID, nil
}

// deleteVolume does not ask whether a guest uses the volume.
func (s *Server) deleteVolume(c *call) (any, error) {
	id, name, err := s.volumeInPath(c)
	if err := firstError(err, s.need(c, "/storage/"+c.vars["store"], "Datastore.Allocate")); err != nil {
		return nil, err
	}
	subject := name.store.Name
	if name.owner != 0 {
		subject = fmt.Sprintf("%d@%s", name.owner, subject)
	}
	owner := &Guest{VMID: name.owner, Node: c.vars["node"]}
	upid, _ := s.spawn(c, job{kind: "imgdel", id: subject, guest: owner, guestless: true, do: func() error {
		return s.erase(owner, id)
	}})
	return s.await(upid, c.Params["delay"], "")
}
