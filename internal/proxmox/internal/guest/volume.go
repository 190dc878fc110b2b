package guest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
)

var volumeName = regexp.MustCompile(`(?:^|[/:])(?:vm|base|subvol|basevol)-(\d+)-[^/]*$`)

// Owner returns the VMID that a volume is named for, or 0. Proxmox erases a volume with that guest.
func Owner(volume string) int {
	found := volumeName.FindStringSubmatch(volume)
	if found == nil || strings.HasPrefix(volume, "/") {
		return 0
	}
	vmid, _ := strconv.Atoi(found[1])
	return vmid
}

// UnusedKey returns the option, such as unused0, under which a guest keeps a volume that it has not attached, or "".
func UnusedKey(config api.Config, volume string) string {
	for key := range config {
		if strings.HasPrefix(key, "unused") && volume != "" && config.Volume(key) == volume {
			return key
		}
	}
	return ""
}

// DriveOptions returns the parts of a drive's line that are the drive's, and not its volume's.
func DriveOptions(config api.Config, key string) []string {
	return slices.DeleteFunc(strings.Split(config.Get(key), ","), func(part string) bool {
		name, _, named := strings.Cut(part, "=")
		return !named || slices.Contains([]string{"file", "volume", "size", "format", "ms-cert"}, name)
	})
}

// HelperPrefix begins the name of a VM that holds volumes during another's rebuild or replace.
const HelperPrefix = "fleet-vms-disks-of-"

// DiskBlock returns the block of a VM's disk at an interface, or an absent value.
func DiskBlock(vm cty.Value, iface string) Value {
	for _, block := range Of(vm).Get("disk").List() {
		if block.Get("interface").Text() == iface {
			return block
		}
	}
	return Value{}
}
