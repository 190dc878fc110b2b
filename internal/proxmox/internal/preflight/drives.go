package preflight

import (
	"cmp"
	"regexp"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
)

var driveKey = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)

// drives returns a VM's disks as Proxmox has them, without CDs and the cloud-init drive.
func drives(config api.Config) []impact.Drive {
	var list []impact.Drive
	for _, v := range volumesIn(config) {
		if driveKey.MatchString(v.key) && !v.cd {
			list = append(list, impact.Drive{
				Interface: v.key, Store: cmp.Or(v.store, v.id), Size: v.size, Volume: v.id,
				HasAIO: config.Part(v.key, "aio") != "",
			})
		}
	}
	return list
}

// unplannedDrives finds what a change of disks does to what was set up by hand, and is in no plan.
func (s *subject) unplannedDrives(config api.Config) {
	if !s.verdict.Touches("disk") {
		return
	}
	for _, d := range s.after.Disks {
		// The provider takes such a drive for the disk, makes no volume, and restarts the VM.
		if config.Part(d.Interface, "media") == "cdrom" {
			s.refuse(fault.New(fault.Guard, "Two drives have one interface",
				"%s would get a disk at %s, where Proxmox has a CD or cloud-init drive.", s.name(), d.Interface).
				Then("Give the disk a free interface, or remove that drive in Proxmox."))
		}
		for _, name := range guest.LostLimits(s.before, s.after, d.Interface, config.Get(d.Interface)) {
			s.Notes = append(s.Notes, review.Note{
				Kind: review.OptionLost, Subjects: []string{d.Interface}, Details: []string{name},
			})
		}
	}
}
