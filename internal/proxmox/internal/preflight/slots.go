package preflight

import (
	"fmt"
	"strings"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
)

// filledSlots holds a classic guest's blocks against the volumes that it has or inherits, which are in s.config.
func (s *subject) filledSlots() {
	var filled []impact.Drive
	var cloudInit string
	for _, v := range volumesIn(s.config) {
		isFolder := s.after.Container && v.store == "" // of the host, which keeps it
		if v.isCloudInit() {
			cloudInit = v.key
		} else if !v.cd && !isFolder {
			filled = append(filled, impact.Drive{Interface: v.key, Volume: v.id})
		}
	}
	impact.ReviseSlots(s.Item, s.verdict, filled, cloudInit)
}

// inheritedKinds refuses a clone that declares another kind of EFI disk or TPM than its source has.
// For the first the provider fails once the copy is made, and for the second each later plan replaces the VM.
func (s *subject) inheritedKinds() {
	for _, d := range guest.SystemDrives {
		want, has := s.after.Value.Get(d.Block, d.Kind).Text(), d.KindIn(s.config)
		if s.config.Get(d.Key) != "" && want != "" && !strings.EqualFold(want, has) {
			s.cantClone(fmt.Sprintf("its %s has the %s %s, and the copy can't become %s", d.Name, d.Kind, has, want),
				fmt.Sprintf("Set %s = %q in its %s block.", d.Kind, has, d.Block))
		}
	}
}
