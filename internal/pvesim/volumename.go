package pvesim

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// volumeName is what a volume's ID says of it, whether or not it exists.
type volumeName struct {
	store   *Store
	content string // images for any guest's disk; else iso, vztmpl, snippets, import or backup
	leaf    string // the last part, such as vm-100-disk-0
	format  string
	owner   int
	isBase  bool   // it is a template's
	base    string // what a linked clone's name starts with, such as base-9000-disk-0
}

var (
	volumeIDPattern  = regexp.MustCompile(`(?i)^([a-z][a-z0-9_.-]*[a-z0-9]):(.+)$`)
	fileDiskPattern  = regexp.MustCompile(`^(?:(\d+/\S+)/)?(\d+)/(\S+)$`)
	diskFilePattern  = regexp.MustCompile(`^[^/]+\.(raw|qcow2|vmdk|subvol)$`)
	blockDiskPattern = regexp.MustCompile(`^(?:(base(?:vol)?-\d+-\S+)/)?((base|basevol|vm|subvol)-(\d+)-\S+)$`)
	uploadPattern    = regexp.MustCompile(`^(?:iso/[^/]+\.(?i:iso|img)|vztmpl/[^/]+\.tar(?:\.\w+)?|` +
		`import/[^/]+\.(?:ova|ovf|qcow2|raw|vmdk)|(?:snippets|backup)/[^/]+)$`)
	cloudInitPattern = regexp.MustCompile(`[:/](?:vm-\d+-)?cloudinit(?:\.(?:raw|qcow2|vmdk))?$`)
)

// isVolumeID is false for none, cdrom and a path on the host.
func isVolumeID(id string) bool { return volumeIDPattern.MatchString(id) }

func (s *Server) parseVolume(id string) (volumeName, error) {
	if !isVolumeID(id) {
		return volumeName{}, fmt.Errorf("unable to parse volume ID '%s'", id)
	}
	storeName, rest, _ := strings.Cut(id, ":")
	store, err := s.findStore(storeName)
	if err != nil {
		return volumeName{}, err
	}
	name := volumeName{store: store, content: "images", leaf: path.Base(rest), format: "raw", owner: ownerOf(id)}
	extension := strings.TrimPrefix(path.Ext(rest), ".")
	file, block := fileDiskPattern.FindStringSubmatch(rest), blockDiskPattern.FindStringSubmatch(rest)
	switch {
	case store.holdsFiles() && file != nil:
		if !diskFilePattern.MatchString(file[3]) {
			return name, fmt.Errorf("unable to parse volume filename '%s'", file[3])
		}
		name.base, name.format = file[1], extension
	case store.holdsFiles() && uploadPattern.MatchString(rest):
		name.content = path.Dir(rest)
		if name.content == "import" {
			name.format = extension
		}
		return name, nil
	case !store.holdsFiles() && block != nil:
		name.base = block[1]
		if strings.HasSuffix(block[3], "vol") {
			name.format = "subvol"
		}
	default:
		return name, fmt.Errorf("unable to parse %s volume name '%s'", store.behaviour().noun, rest)
	}
	name.isBase = strings.HasPrefix(name.leaf, "base")
	return name, nil
}

// String is the volume's ID.
func (n volumeName) String() string {
	rest := n.leaf
	if n.store.holdsFiles() {
		rest = fmt.Sprintf("%d/%s", n.owner, n.leaf)
	}
	return n.store.Name + ":" + path.Join(n.base, rest)
}

// ownerOf returns the VMID in a disk's ID, and 0 for an uploaded file.
func ownerOf(id string) int {
	_, rest, _ := strings.Cut(id, ":")
	if m := fileDiskPattern.FindStringSubmatch(rest); m != nil {
		return number(m[2])
	}
	if m := blockDiskPattern.FindStringSubmatch(rest); m != nil {
		return number(m[4])
	}
	return 0
}

// nameVolume names a disk for its owner. With no purpose, such as cloudinit, it takes the lowest free number.
func (s *Server) nameVolume(store *Store, node string, owner int, format, purpose string) volumeName {
	if purpose == "" {
		purpose = fmt.Sprint("disk-", s.freeDiskNumber(store, node, owner, format))
	}
	name := volumeName{store: store, content: "images", format: format, owner: owner}
	name.leaf = fmt.Sprintf("vm-%d-%s", owner, purpose)
	if format == "subvol" {
		name.leaf = fmt.Sprintf("subvol-%d-%s", owner, purpose)
	}
	if store.holdsFiles() {
		name.leaf += "." + format
	}
	return name
}

var diskNumberPattern = regexp.MustCompile(`-disk-(\d+)[^/]*$`)

func (s *Server) freeDiskNumber(store *Store, node string, owner int, format string) int {
	// Of the file stores, only a directory counts across formats.
	byFormat := store.holdsFiles() && store.Type != "dir"
	taken := map[int]bool{}
	for _, v := range s.volumes[owner] {
		m := diskNumberPattern.FindStringSubmatch(v.ID)
		if m != nil && v.Store == store.Name && v.isOn(node) && (!byFormat || v.Format == format) {
			taken[number(m[1])] = true
		}
	}
	free := 0
	for taken[free] {
		free++
	}
	return free
}

// hostPath is where a node with the installer's defaults keeps the volume.
func (n volumeName) hostPath() string {
	switch {
	case n.store.isZFS():
		return "/dev/zvol/rpool/data/" + n.leaf
	case !n.store.holdsFiles():
		return path.Join("/dev", n.store.Name, n.leaf)
	}
	folders := map[string]string{
		"images": fmt.Sprint("images/", n.owner), "iso": "template/iso", "vztmpl": "template/cache",
		"snippets": "snippets", "import": "import", "backup": "dump",
	}
	return path.Join(n.store.folder(), folders[n.content], n.leaf)
}
