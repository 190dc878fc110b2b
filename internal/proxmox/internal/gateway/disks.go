package gateway

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
)

// slot matches the options of a VM or a container that can hold a volume.
var slot = regexp.MustCompile(`^(rootfs|(ide|sata|scsi|virtio|efidisk|tpmstate|mp|unused)\d+)$`)

// diskDeeds returns what a write may do to a guest's disks. Whether it does depends on what the guest has: see harms.
func (c call) diskDeeds(guest api.Ref, route string) (deeds []deed) {
	add := func(k kind, name, value string) {
		if name == "cdrom" { // Proxmox's other name for it
			name = "ide2"
		}
		if slot.MatchString(name) {
			deeds = append(deeds, deed{kind: k, guest: guest, subject: name, value: value})
		}
	}
	disk := cmp.Or(c.params.Get("disk"), c.params.Get("volume"))
	removal := detach
	if c.flag("force") {
		removal = wipe
	}
	switch route {
	case "config":
		for _, name := range c.list("delete") {
			add(removal, name, "")
		}
		for _, name := range slices.Sorted(maps.Keys(c.params)) {
			for _, value := range c.params[name] {
				add(swap, name, value)
			}
		}
	case "unlink":
		for _, name := range c.list("idlist") {
			add(removal, name, "")
		}
	case "resize":
		add(shrink, disk, c.params.Get("size"))
	case "move_disk", "move_volume":
		if c.params.Has("target-vmid") {
			add(detach, disk, "")
		}
	}
	return deeds
}

// harms reports whether a deed on a slot takes a disk, or part of one, from a guest with these options.
func (d deed) harms(has api.Config) bool {
	if !has.HasDisk(d.subject) {
		return false
	}
	switch d.kind {
	case swap:
		return api.Config{d.subject: api.Text(d.value)}.Volume(d.subject) != has.Volume(d.subject)
	case shrink:
		return !strings.HasPrefix(d.value, "+") && api.Bytes(d.value) < api.Bytes(has.Part(d.subject, "size"))
	}
	return true
}
