// Package impactrows lists changes to a guest, each with the impact that its plan must state.
// The impact tests apply all of them in the simulator, and `make test-proxmox` applies those
// that need Nothing on a user's cluster. It only writes configurations, and calls no server.
package impactrows

import (
	"strings"

	"fleet.vms/internal/report"
)

// Row is one guest and one change to it. Before is laid over the base guest,
// and After over that: objects merge, lists replace and null removes.
type Row struct {
	Name, Before, After string
	// Want is the impact, then "pending" if Proxmox is left holding a change,
	// and "hard" if the power is cut.
	Want  string
	Needs Need
}

// Need is what a row takes on a real Proxmox, beyond a blank VM on one node, store and bridge
// and the token of docs/start.md. Its text follows the word "needs".
type Need string

// The needs. A row that needs Nothing runs beside people's data, so it must stay within its own VM.
const (
	Nothing     Need = "nothing"
	Agent       Need = "a guest agent"
	GuestOS     Need = "a guest OS, which lets go of a device"
	Gigabyte    Need = "1 GB of memory, the least with memory hotplug"
	OtherNode   Need = "a second node"
	OtherStore  Need = "a second store"
	OtherBridge Need = "a second bridge and a VLAN"
	File        Need = "an ISO, an image or a snippet"
	Template    Need = "a template"
	Pool        Need = "a pool"
	HostDevice  Need = "a device or a folder of the node"
	Privilege   Need = "root, or more privileges"
)

// Consent returns the action that the row's change needs consent for, or "".
func (r Row) Consent() string {
	if action, _, _ := strings.Cut(r.Want, " "); action == "replace" || action == "detach" {
		return action
	}
	return ""
}

// OwesRestart reports whether the plan after the row's change must hold a restart, for what was left pending.
func (r Row) OwesRestart() bool {
	return strings.Contains(r.Want, "pending") && !strings.Contains(r.Before, "reboot_after_update = false")
}

// Said returns what a plan says of a change, in the words of Row.Want.
func Said(c report.Change) string {
	words, notes := string(c.Impact), strings.Join(c.Notes, "\n")
	if strings.Contains(notes, "pending in Proxmox until") || strings.Contains(notes, "left to you") {
		words += " pending"
	}
	if strings.Contains(notes, "cuts the power") {
		words += " hard"
	}
	return words
}

// Facts are what happened to a guest during a change.
type Facts struct {
	WasRunning, Running bool
	Destroyed           bool
	Detached            bool // it lost a disk, or will at its next stop
	WentDown            bool
	PowerCut            bool
	Migrated            bool
	Started             bool
	Reconfigured        bool // the options in force differ
	Pending             bool
}

// Felt names the facts in the words of Row.Want.
func (f Facts) Felt() string {
	var words string
	switch {
	case f.Destroyed:
		return "replace"
	case f.Detached:
		words = "detach"
	case f.WasRunning && !f.Running:
		words = "stop"
	case f.WasRunning && f.WentDown:
		words = "restart"
	case f.Migrated:
		words = "migrate"
	case f.Started:
		words = "start"
	case f.Pending || f.Reconfigured:
		words = "live"
	default:
		words = "none"
	}
	if f.Pending {
		words += " pending"
	}
	if f.PowerCut {
		words += " hard"
	}
	return words
}
