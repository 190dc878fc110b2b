package guest

import (
	"cmp"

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
