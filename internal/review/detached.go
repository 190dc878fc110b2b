package review

// FormerDisk is a volume that a guest is known to have had at a drive. Proxmox gives an erased volume's
// name to the next one, so the volume of this name is only taken for it while it is unused and of this size.
type FormerDisk struct {
	Drive  string `json:"drive"`
	ID     string `json:"volume"` // as in local-zfs:vm-100-disk-0
	SizeGB int    `json:"size_gb"`
	Kind   string `json:"kind,omitempty"` // of an EFI disk or a TPM, which is fixed when its volume is made
	// ByHand is set if only the state tells of it, so that the disk may have been moved before it was detached.
	ByHand bool `json:"by_hand,omitempty"`
}

// Doubt is a drive that would get a blank volume, while one of the guest's unused volumes may be what it had before.
type Doubt struct {
	Drive string
	Why   string // what speaks for that volume, as a sentence
	Way   string // how to attach it, likewise
}
