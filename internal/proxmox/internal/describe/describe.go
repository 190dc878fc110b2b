// Package describe writes the resource block of a guest that exists, and names what no block can say of it.
// It is pure, and vouches for nothing: its caller plans each block against the guest before it keeps one.
package describe

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// Source is a guest as Proxmox itself shows it.
type Source struct {
	api.Ref
	Options     api.Config
	Pending     []string // the options whose changes wait for its next start
	Pool        string
	HA          bool
	SilentAgent bool // it runs with its agent enabled, and that tells no address
}

// Type returns the provider's resource type for the guest.
func (s Source) Type() string {
	if s.Container {
		return guest.ContainerType
	}
	return guest.VMType
}

func (s Source) hasAgent() bool {
	return s.Options.Part("agent", "") == "1" || s.Options.Part("agent", "enabled") == "1"
}

func slot(key string) int {
	n, _ := strconv.Atoi(key[len(guest.Family(key)):]) // 0 for an option with no number
	return n
}

// Obstacle returns why no block is safe for the guest, or nil.
func (s Source) Obstacle() *fault.Fault {
	// The provider plans a card for each gap. ignore_changes would hide that, and the next edit would still add the card.
	if !s.Container && s.hasGap("net") {
		return fault.New(fault.Guard, "Cards are numbered with a gap",
			"It has %s, and with any edit the provider would add a card in the gap.", strings.Join(s.keys("net"), ", ")).
			Then("In Proxmox, number its cards from net0 up, or fill the gap with a disconnected card.")
	}
	for _, key := range s.disks() {
		path := s.Options.Volume(key)
		if strings.HasPrefix(path, "/") && strings.Contains(path, ":") && s.Options.Part(key, "format") == "" {
			return fault.New(fault.Guard, "Disk's path has a colon",
				"The provider takes %s at %s for a volume, and asks a store for its format.", path, key).
				Then("In Proxmox, add format=raw to that drive.")
		}
	}
	return nil
}

// keys returns the guest's options of some families, or all of them, with scsi2 before scsi10.
func (s Source) keys(families ...string) []string {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(s.Options)), func(key string) bool {
		return len(families) > 0 && !slices.Contains(families, guest.Family(key))
	})
	slices.SortFunc(keys, func(a, b string) int {
		if guest.Family(a) == guest.Family(b) {
			return slot(a) - slot(b)
		}
		return strings.Compare(guest.Family(a), guest.Family(b))
	})
	return keys
}

// hasGap reports whether a family's options are numbered otherwise than 0, 1, 2 and so on.
func (s Source) hasGap(name string) bool {
	keys := s.keys(name)
	return len(keys) > 0 && slot(keys[len(keys)-1]) >= len(keys)
}

var buses = []string{"ide", "sata", "scsi", "virtio"}

func (s Source) disks() []string {
	return slices.DeleteFunc(s.keys(buses...), func(key string) bool { return !s.Options.HasDisk(key) })
}

// cds returns a VM's CD drives, of which the provider can have the first.
func (s Source) cds() []string {
	return slices.DeleteFunc(s.keys(buses...), func(key string) bool {
		return s.Options.Part(key, "media") != "cdrom" || s.isCloudInit(key)
	})
}

func (s Source) isCloudInit(key string) bool {
	return strings.Contains(s.Options.Volume(key), "vm-"+strconv.Itoa(s.VMID)+"-cloudinit")
}
