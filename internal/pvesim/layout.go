package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Layout is a cluster's hardware. With one, the simulator refuses what such a cluster would:
// a bridge that is not there, more CPUs than a node has, a disk too large for its LVM store.
type Layout struct {
	Nodes  map[string]NodeLayout  `json:"nodes"`
	Stores map[string]StoreLayout `json:"stores"` // on every node; nil keeps the default stores and their files
	Files  map[string]int64       `json:"files"`  // bytes by volume id; for an image to import, those of its disk
}

// NodeLayout is one node's hardware.
type NodeLayout struct {
	CPUs     int      `json:"cpus"`      // 0 sets no limit
	MemoryMB int      `json:"memory_mb"` // 0 sets no limit
	Bridges  []Bridge `json:"bridges"`   // all that the node has
}

// Bridge is a bridge of a node. With only a name it is an active Linux bridge on a physical port.
type Bridge struct {
	Name      string `json:"name"`
	VLANAware bool   `json:"vlan_aware"`
	VIDs      string `json:"vids"`     // the VLANs that its port carries if it is VLAN-aware; 2-4094 unless set
	NoPorts   bool   `json:"no_ports"` // it has no physical port
	Inactive  bool   `json:"inactive"` // it is configured, but not yet applied
	OVS       bool   `json:"ovs"`
	CIDR      string `json:"cidr"` // the node's own address on it, as in 192.0.2.2/24
	Gateway   string `json:"gateway"`
}

// StoreLayout is a store of a Layout.
type StoreLayout struct {
	Type    string   `json:"type"`
	Shared  bool     `json:"shared"`
	Content []string `json:"content"`
	SizeGB  int64    `json:"size_gb"` // 0 never fills
}

const (
	maxLayoutCPUs     = 1 << 20
	maxLayoutMemoryMB = 1 << 32
	maxLayoutSizeGB   = 1 << 30
)

var (
	fileContents = []string{"backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl"}
	diskContents = []string{"images", "rootdir"}
	// storeContents says what each type of store can be set up for.
	storeContents = map[string][]string{
		"dir": fileContents, "nfs": fileContents, "cifs": fileContents, "btrfs": fileContents,
		"cephfs":  {"backup", "import", "iso", "snippets", "vztmpl"},
		"zfspool": diskContents, "lvm": diskContents, "lvmthin": diskContents, "rbd": diskContents,
	}

	nodeNamePattern   = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)
	bridgeNamePattern = regexp.MustCompile(`^[-_.\w]{1,15}$`)
	storeNamePattern  = regexp.MustCompile(`(?i)^[a-z][a-z0-9_.-]*[a-z0-9]$`)
	fileIDPattern     = regexp.MustCompile(`^([^:/]+):(iso|vztmpl|import|snippets|backup)/[^/]+$`)
	vlanRangePattern  = regexp.MustCompile(`^(\d{1,4})(?:-(\d{1,4}))?$`)
)

// check reports every fault of a layout, each with its place.
func (l *Layout) check() error {
	var faults []error
	if len(l.Nodes) == 0 {
		faults = append(faults, errors.New(`nodes: there is no node. Add one, such as "pve1": {"bridges": ["vmbr0"]}`))
	}
	for _, name := range sortedKeys(l.Nodes) {
		faults = append(faults, l.Nodes[name].check(name))
	}
	for _, name := range sortedKeys(l.Stores) {
		faults = append(faults, l.Stores[name].check(name))
	}
	for _, id := range sortedKeys(l.Files) {
		faults = append(faults, l.checkFile(id))
	}
	return errors.Join(faults...)
}

func (n NodeLayout) check(name string) error {
	place := "nodes." + name
	switch {
	case !nodeNamePattern.MatchString(name):
		return fmt.Errorf("nodes: %q is not a node's name. Use letters, digits and inner hyphens", name)
	case n.CPUs < 0 || n.CPUs > maxLayoutCPUs:
		return outOfRange(place+".cpus", int64(n.CPUs), maxLayoutCPUs)
	case n.MemoryMB < 0 || n.MemoryMB > maxLayoutMemoryMB:
		return outOfRange(place+".memory_mb", int64(n.MemoryMB), maxLayoutMemoryMB)
	}
	for i, bridge := range n.Bridges {
		if slices.ContainsFunc(n.Bridges[:i], func(b Bridge) bool { return b.Name == bridge.Name }) {
			return fmt.Errorf("%s.bridges[%d]: %q is listed twice. Remove one", place, i, bridge.Name)
		}
		if err := bridge.check(); err != nil {
			return fmt.Errorf("%s.bridges[%d]: %w", place, i, err)
		}
	}
	return nil
}

func outOfRange(place string, value, most int64) error {
	return fmt.Errorf("%s: %d is out of range. Give 1 to %d, or leave it out for no limit", place, value, most)
}

func (b Bridge) check() error {
	switch {
	case !bridgeNamePattern.MatchString(b.Name) || b.Name == physicalPort:
		return fmt.Errorf("%q is not a bridge's name. Give one such as vmbr0, of at most 15 characters", b.Name)
	case b.VIDs != "" && !b.VLANAware:
		return errors.New(`only a VLAN-aware bridge has "vids". Add "vlan_aware": true, or remove them`)
	case b.OVS && b.VLANAware:
		return errors.New(`an OVS bridge takes any VLAN. Remove "vlan_aware"`)
	case b.CIDR != "" && !isNetwork(isIPv4)(b.CIDR):
		return fmt.Errorf(`%q is not a "cidr". Write one such as 192.0.2.2/24`, b.CIDR)
	case b.Gateway != "" && (b.CIDR == "" || !isIPv4(b.Gateway)):
		return errors.New(`a "gateway" is an address such as 192.0.2.1, and needs a "cidr"`)
	}
	for _, span := range splitList(b.VIDs) {
		m := vlanRangePattern.FindStringSubmatch(span)
		if m == nil || number(m[1]) < 1 || number(cmp.Or(m[2], m[1])) > 4094 || number(cmp.Or(m[2], m[1])) < number(m[1]) {
			return fmt.Errorf(`%q in "vids" is not a VLAN or a range of them. Write them as "10 20-29", from 1 to 4094`, span)
		}
	}
	return nil
}

func (st StoreLayout) check(name string) error {
	place := "stores." + name
	contents, known := storeContents[st.Type]
	switch {
	case !storeNamePattern.MatchString(name):
		return fmt.Errorf("stores: %q is not a store's name. Give one such as local-zfs", name)
	case !known:
		return fmt.Errorf("%s.type: %q is not a type of store. Use one of %s",
			place, st.Type, strings.Join(sortedKeys(storeContents), ", "))
	case len(st.Content) == 0:
		return fmt.Errorf("%s.content: the store can hold nothing. List some of %s", place, strings.Join(contents, ", "))
	case st.SizeGB < 0 || st.SizeGB > maxLayoutSizeGB:
		return outOfRange(place+".size_gb", st.SizeGB, maxLayoutSizeGB)
	}
	for _, content := range st.Content {
		if !slices.Contains(contents, content) {
			return fmt.Errorf("%s.content: a %s store cannot hold %q. List some of %s",
				place, st.Type, content, strings.Join(contents, ", "))
		}
	}
	return nil
}

func (l *Layout) checkFile(id string) error {
	m := fileIDPattern.FindStringSubmatch(id)
	if m == nil {
		return fmt.Errorf("files: %q is not a file's id. Write STORE:KIND/NAME, "+
			"where KIND is iso, import, vztmpl, snippets or backup", id)
	}
	store, found := l.stores()[m[1]]
	switch {
	case !found:
		return fmt.Errorf("files: %q is on the store %q, which is not in the layout. Add it under \"stores\"", id, m[1])
	case !slices.Contains(store.Content, m[2]):
		return fmt.Errorf("files: %q is on a store that holds no %s. Add %[2]q to stores.%s.content", id, m[2], m[1])
	case !uploadPattern.MatchString(strings.TrimPrefix(id, m[1]+":")):
		return fmt.Errorf("files: %q has a name that Proxmox would not list. "+
			"End it in .iso or .img for iso, .qcow2, .raw or .vmdk for import, and such as .tar.zst for vztmpl", id)
	case l.Files[id] < 1 || l.Files[id] > maxLayoutSizeGB<<30:
		return fmt.Errorf("files: %q has a size of %d. Give its size in bytes", id, l.Files[id])
	}
	return nil
}

var defaultStores = map[string]StoreLayout{
	"local":     {Type: "dir", Content: []string{"iso", "vztmpl", "snippets", "import"}},
	"local-zfs": {Type: "zfspool", Content: diskContents},
	"local-lvm": {Type: "lvmthin", Content: diskContents},
	"nfs":       {Type: "nfs", Content: []string{"iso", "snippets", "images"}, Shared: true},
	"ceph":      {Type: "rbd", Content: diskContents, Shared: true},
}

func (l *Layout) stores() map[string]StoreLayout {
	if l.Stores == nil {
		return defaultStores
	}
	return l.Stores
}

// furnish gives a new cluster its nodes, stores and files.
func (s *Server) furnish(layout *Layout) {
	for _, name := range s.options.Nodes {
		s.nodes[name] = &node{}
	}
	for name, hardware := range layout.Nodes {
		s.SetNode(name, hardware)
	}
	for name, st := range layout.stores() {
		s.AddStore(Store{Name: name, Type: st.Type, Content: st.Content, Shared: st.Shared, Capacity: st.SizeGB << 30})
	}
	if layout.Stores == nil {
		for _, id := range []string{InstallerISO, SharedISO, ContainerTemplate} {
			s.AddFile(id)
		}
	}
	for _, id := range sortedKeys(layout.Files) {
		s.AddFile(id)
	}
	for _, file := range s.volumes[0] {
		file.Size = cmp.Or(layout.Files[file.ID], file.Size)
	}
}
