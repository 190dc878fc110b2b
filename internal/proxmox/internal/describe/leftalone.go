package describe

import (
	"encoding/json"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// usbSlots is how many of a VM's USB devices the provider reads.
const usbSlots = 4

// leftAlone names what a guest has that no block can say. It quotes no value that could be a secret.
func leftAlone(s Source) []string {
	var notes []string
	for _, key := range s.keys() {
		if what := s.unexpressed(key); what != "" {
			notes = append(notes, key+": "+what)
		}
		if parts := guest.UnknownParts(s.Container, key, s.Options.Get(key)); len(parts) > 0 {
			notes = append(notes, key+": "+strings.Join(parts, ", ")+", for which the provider has no argument")
		}
	}
	if s.Container && s.Pool != "" {
		notes = append(notes, "pool: "+s.Pool+", which the provider does not read of a container")
	}
	if s.HA {
		notes = append(notes, "HA: its entry in the HA manager")
	}
	if len(s.Pending) > 0 {
		notes = append(notes, "pending: "+strings.Join(s.Pending, ", ")+
			". The block has the new values, which the guest gets at its next start")
	}
	if s.SilentAgent {
		notes = append(notes, "agent: enabled, but it tells no address, so its timeout is "+silentAgentTimeout+
			". Remove that once it does")
	}
	return notes
}

// unexpressed says what the block lacks of one option, or returns "".
func (s Source) unexpressed(key string) string {
	family, volume := guest.Family(key), s.Options.Volume(key)
	cds := s.cds()
	switch {
	case family == "unused":
		return "the unused disk " + volume
	case key == "parent":
		return "its snapshots"
	case key == "cipassword":
		return "the cloud-init password"
	case key == "lxc":
		return rawKeys(s.Options.Get(key))
	case key == "boot" && s.Options.Part(key, "order") == "":
		return "a boot order in the old form"
	case slices.Index(cds, key) > 0:
		return "one more CD drive (" + volume + ")"
	case family == "usb" && slot(key) >= usbSlots:
		return "a USB device in a slot that the provider does not read"
	case family == "numa" && key != family && s.Options.Part(key, "hostnodes") == "":
		return "a NUMA node with no hostnodes, which the provider does not read"
	case !guest.IsKnownOption(s.Container, key):
		return "the provider has no argument for it"
	case key == "rootfs" || slices.Contains(s.disks(), key):
		return s.oddDisk(key)
	}
	return ""
}

func (s Source) oddDisk(key string) string {
	var oddities []string
	if size := s.Options.Part(key, "size"); api.Bytes(size)%(1<<30) != 0 {
		oddities = append(oddities, "its exact size of "+size+", since the provider counts in whole GB")
	}
	if strings.HasPrefix(s.Options.Volume(key), "/") {
		oddities = append(oddities, "a disk of the node, so only root@pam can edit this guest's disks")
	}
	if strings.Contains(s.Options.Volume(key), ":iso/") && s.Options.Part(key, "media") == "" {
		oddities = append(oddities, "an ISO as a disk, for which Proxmox may refuse any edit of this guest's disks")
	}
	base, _, inFolder := strings.Cut(s.Options.Volume(key), "/vm-")
	if inFolder && strings.Contains(base, "base-") {
		oddities = append(oddities, "its link to a template's disk")
	}
	return strings.Join(oddities, "; ")
}

// rawKeys names a container's lxc.* lines, which Proxmox sends as pairs. The provider has only lxc.idmap.
func rawKeys(pairs string) string {
	var lines [][]string
	if json.Unmarshal([]byte(pairs), &lines) != nil {
		return "its raw lines"
	}
	var keys []string
	for _, line := range lines {
		if len(line) > 0 && line[0] != "lxc.idmap" && !slices.Contains(keys, line[0]) {
			keys = append(keys, line[0])
		}
	}
	return strings.Join(keys, ", ")
}
