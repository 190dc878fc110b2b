package guest

import (
	"cmp"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
)

// SystemDrive is a VM's EFI disk or its TPM. Each has one slot, and a kind that is fixed when its volume is made.
type SystemDrive struct {
	Block, Key string // the provider's name for it, and Proxmox's
	Name       string // what to call it in a sentence
	Kind       string // the attribute that holds its kind
	UsualKind  string // what the provider takes that to be where it is not said

	kindOption string
}

// SystemDrives are the two.
var SystemDrives = []SystemDrive{
	{Block: "efi_disk", Key: "efidisk0", Name: "EFI disk", Kind: "type", UsualKind: "2m", kindOption: "efitype"},
	{Block: "tpm_state", Key: "tpmstate0", Name: "TPM", Kind: "version", UsualKind: "v2.0", kindOption: "version"},
}

// KindIn returns the kind that the drive has in a VM's options.
func (d SystemDrive) KindIn(config api.Config) string {
	return cmp.Or(config.Part(d.Key, d.kindOption), d.UsualKind)
}

const enrolledKeys = "pre-enrolled-keys=1"

// MadeAs returns the options that were fixed when the volume at a drive was made. It is "" for an ordinary disk.
func MadeAs(key string, config api.Config) string {
	for _, d := range SystemDrives {
		if d.Key == key {
			return d.fixedOptions(d.KindIn(config), config.Part(key, "pre-enrolled-keys") == "1")
		}
	}
	return ""
}

// ToBeMadeAs is MadeAs for the drive that a block describes.
func (d SystemDrive) ToBeMadeAs(block Value) string {
	return d.fixedOptions(cmp.Or(block.Get(d.Kind).Text(), d.UsualKind), block.Get("pre_enrolled_keys").Bool())
}

func (d SystemDrive) fixedOptions(kind string, enrolled bool) string {
	options := d.kindOption + "=" + strings.ToLower(kind)
	if enrolled {
		options += "," + enrolledKeys
	}
	return options
}
