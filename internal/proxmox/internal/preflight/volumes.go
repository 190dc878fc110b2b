package preflight

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

var volumeKey = regexp.MustCompile(`^((ide|sata|scsi|virtio|unused|efidisk|tpmstate|mp)\d+|rootfs|vmstate)$`)

// volume is what a guest's option refers to: a disk, an ISO, a path of the host, or none.
type volume struct {
	key         string // as in scsi0
	id          string // as in local-zfs:vm-100-disk-0
	store, name string // the parts of id; "" if it is in no store
	size        string // as in 20G; "" if the option does not say
	cd          bool   // the cloud-init drive is one too
}

func parseVolume(key, id string) volume {
	v := volume{key: key, id: id}
	if store, name, ok := strings.Cut(id, ":"); ok && !strings.HasPrefix(id, "/") {
		v.store, v.name = store, name
	}
	return v
}

// volumesIn returns all that a guest's options refer to, by key.
func volumesIn(config api.Config) (list []volume) {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if volumeKey.MatchString(key) {
			v := parseVolume(key, config.Volume(key))
			v.size = config.Part(key, "size")
			v.cd = config.Part(key, "media") == "cdrom" || v.isCloudInit()
			list = append(list, v)
		}
	}
	return list
}

func (v volume) isCloudInit() bool { return strings.Contains(v.name, "-cloudinit") }

func (v volume) isUnused() bool { return strings.HasPrefix(v.key, "unused") }

// kind returns what sort of file it is, as in iso, or "" for a guest's own volume.
func (v volume) kind() string {
	folder, _, _ := strings.Cut(v.name, "/")
	if slices.Contains([]string{"iso", "import", "vztmpl", "snippets"}, folder) {
		return folder
	}
	return ""
}

// owner returns the VMID that the volume is named for, or 0.
func (v volume) owner() int { return guest.Owner(v.name) }

// format goes by its name: only a store of files has any other than raw.
func (v volume) format() string { return cmp.Or(strings.TrimPrefix(path.Ext(v.name), "."), "raw") }

// base returns the template's volume that a linked clone's rests on, by its name in the store, or "".
func (v volume) base() string {
	parts := strings.Split(v.name, "/")
	for i, part := range parts[:len(parts)-1] {
		if strings.HasPrefix(part, "base") {
			return strings.Join(parts[:i+1], "/")
		}
	}
	return ""
}

// bytes returns its size, or 0 if that is not known.
func (v volume) bytes() int64 { return api.Bytes(v.size) }
