package operation

import (
	"time"

	"fleet.vms/internal/proxmox/internal/api"
)

// NoteProcess keeps how the guest runs now, by which a later start can be told.
func (d *Detail) NoteProcess(node string, status api.Status) {
	d.Node = node
	d.PID = int(status.PID)
	d.Uptime = int(status.Uptime)
	d.Noted = time.Now().Unix()
}

// ProcessNoted returns when that was. A record of release 0.1.0 has only its own time.
func (op *Operation) ProcessNoted() time.Time {
	if op.Noted == 0 {
		return op.Record.Time
	}
	return time.Unix(op.Noted, 0)
}

// MayBeDown reports whether we may have taken a restart's guest down. A record with no step may mean anything.
func (d Detail) MayBeDown() bool { return d.Step != Owed || d.NotBack }

// StartedAnew reports whether the guest has another process than before its restart.
// It reads no clock, since the record may come from another machine.
func (d Detail) StartedAnew(status api.Status) bool {
	return status.Running() && (int(status.PID) != d.PID || int(status.Uptime) < d.Uptime)
}

// DoneBy reports whether a guest that is on this node now has had its restart.
// A live migration also makes a new process, but leaves pending what was pending.
func (d Detail) DoneBy(node string, status api.Status, pending bool) bool {
	return d.StartedAnew(status) && !pending && (node == d.Node || d.Pending)
}
