package pvesim

import (
	"cmp"
	"slices"
)

// feature is something that a store may be able to do with a volume.
type feature string

const (
	canSnapshot feature = "snapshot"
	canLink     feature = "clone" // be the base of a linked clone
	canCopy     feature = "copy"
	canTemplate feature = "template"
	canRename   feature = "rename"
)

// forms is a set of the forms in which a volume can be met.
type forms int

const (
	plain      forms = 1 << iota // a guest's disk as it is now
	base                         // a template's disk
	inSnapshot                   // a disk as it was at a snapshot
)

// storeType is how one of Proxmox's storage plugins behaves.
type storeType struct {
	noun       string // in a refusal of a volume's name
	files      bool   // a volume is a file, with its owner's folder and its format in its name
	thick      bool   // a volume takes all of its space at once
	namesBase  bool   // a linked clone's name starts with that of its base
	step       int64  // sizes are rounded up to a multiple of this
	features   map[feature]forms
	migratable bool // a local volume can go to another node
}

var (
	fileStore = storeType{noun: "directory", files: true, namesBase: true, step: 1, migratable: true,
		features: map[feature]forms{
			canSnapshot: plain | inSnapshot, canLink: base, canCopy: plain | base | inSnapshot,
			canTemplate: plain, canRename: plain,
		}}
	zfsStore = storeType{noun: "zfs", namesBase: true, step: 1 << 20, migratable: true,
		features: map[feature]forms{
			canSnapshot: plain | inSnapshot, canLink: base, canCopy: plain | base,
			canTemplate: plain, canRename: plain,
		}}
	thinLVMStore = storeType{noun: "lvm", step: 4 << 20, migratable: true,
		features: map[feature]forms{
			canSnapshot: plain, canLink: base | inSnapshot, canCopy: plain | base | inSnapshot,
			canTemplate: plain, canRename: plain,
		}}
	lvmStore = storeType{noun: "lvm", thick: true, step: 4 << 20, migratable: true,
		features: map[feature]forms{canCopy: plain | base, canRename: plain}}
	cephStore = storeType{noun: "rbd", namesBase: true, step: 1 << 20,
		features: map[feature]forms{
			canSnapshot: plain | inSnapshot, canLink: base | inSnapshot, canCopy: plain | base | inSnapshot,
			canTemplate: plain, canRename: plain,
		}}
)

// behaviour takes a type that it does not know for plain LVM, which can do the least.
func (st *Store) behaviour() *storeType {
	switch st.Type {
	case "dir", "nfs", "cifs", "cephfs", "btrfs":
		return &fileStore
	case "zfspool":
		return &zfsStore
	case "lvmthin":
		return &thinLVMStore
	case "rbd":
		return &cephStore
	}
	return &lvmStore
}

func (st *Store) holdsFiles() bool { return st.behaviour().files }

func (st *Store) isZFS() bool { return st.behaviour() == &zfsStore }

func (st *Store) formats() []string {
	switch {
	case st.holdsFiles():
		return []string{"qcow2", "raw", "vmdk"}
	case st.isZFS():
		return []string{"raw", "subvol"}
	}
	return []string{"raw"}
}

// nearestFormat is the format of a copy. Unlike a new disk, a copy falls back to raw in silence.
func (st *Store) nearestFormat(asked, source string) string {
	if format := cmp.Or(asked, source); slices.Contains(st.formats(), format) {
		return format
	}
	return "raw"
}

func (st *Store) roundUp(size int64) int64 {
	step := st.behaviour().step
	return (size + step - 1) / step * step
}

// can goes by the volume's name alone, as Proxmox does. What is on no store can do nothing.
func (s *Server) can(f feature, id, snapshot string) bool {
	name, err := s.parseVolume(id)
	if err != nil {
		return false
	}
	form := plain
	switch {
	case snapshot != "":
		form = inSnapshot
	case name.isBase:
		form = base
	}
	if name.store.holdsFiles() && name.format != "qcow2" && (f == canSnapshot || form == inSnapshot) {
		return false
	}
	return name.store.behaviour().features[f]&form != 0
}
