package gateway

import (
	"fmt"

	"fleet.vms/internal/proxmox/internal/api"
)

// deed is one thing that a write does to one guest.
type deed struct {
	kind    kind
	guest   api.Ref // with no node if the route names none
	subject string  // the slot, the volume, or the node that it goes to
	value   string  // what a slot is to hold, or its new size
	byHA    bool    // the HA manager is asked to do it
}

type kind int

const (
	bear kind = iota // a create or a clone, which needs no permit
	start
	stop
	reboot
	destroy
	migrate
	detach
	wipe // a detach that erases the volume too
	swap
	shrink
	erase
	revert
	sweep // a power call or a migration for a whole node, or for many guests
	murky // its parameters can't be read
	early // any write before the apply
)

// phrase says what was tried, on a guest of that name.
func (d deed) phrase(name string) string {
	switch d.kind {
	case start:
		return "start " + name
	case stop:
		return "shut down " + name
	case reboot:
		return "reboot " + name
	case destroy:
		return "destroy " + name
	case migrate:
		return fmt.Sprintf("migrate %s to %s", name, d.subject)
	case detach:
		return fmt.Sprintf("remove the disk %s of %s", d.subject, name)
	case wipe:
		return fmt.Sprintf("remove and erase the disk %s of %s", d.subject, name)
	case swap:
		return fmt.Sprintf("replace the disk %s of %s", d.subject, name)
	case shrink:
		return fmt.Sprintf("shrink the disk %s of %s", d.subject, name)
	case erase:
		return fmt.Sprintf("erase the volume %s of %s", d.subject, name)
	case revert:
		return "roll " + name + " back to a snapshot"
	case sweep:
		return "start, stop or migrate many guests at once"
	case murky:
		return "send parameters that can't be read"
	}
	return "write"
}
