package operation

import (
	"testing"

	"fleet.vms/internal/proxmox/internal/api"
)

func TestWhatProvesARestart(t *testing.T) {
	running := func(pid, uptime api.Int) api.Status { return api.Status{Status: "running", PID: pid, Uptime: uptime} }
	for name, tc := range map[string]struct {
		wasPending, pending, paid bool
		node                      string
		status                    api.Status
	}{
		"the same process":                    {node: "a", status: running(10, 900)},
		"a new process":                       {node: "a", status: running(11, 900), paid: true},
		"the same number after a node's boot": {node: "a", status: running(10, 5), paid: true},
		"switched off":                        {node: "a", status: api.Status{Status: "stopped"}},
		"migrated there and back":             {node: "a", status: running(11, 5), wasPending: true, pending: true},
		"migrated, with cloud-init changed":   {node: "b", status: running(11, 5)},
		"started on another node":             {node: "b", status: running(11, 5), wasPending: true, paid: true},
	} {
		d := Detail{Node: "a", PID: 10, Uptime: 500, Pending: tc.wasPending}
		if got := d.DoneBy(tc.node, tc.status, tc.pending); got != tc.paid {
			t.Errorf("%s: paid is %v", name, got)
		}
	}
}
