package guards

import (
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// The starter lists the VMs to learn where each runs, while the run refreshes them.
func TestAVMThatMovesDuringThePlanIsNotMovedBack(t *testing.T) {
	t.Parallel()
	isList := func(r pvesim.Request) bool { return r.Route == "GET /nodes/{node}/qemu" }
	isRefresh := func(r pvesim.Request) bool { return r.Path == "/cluster/resources" }
	endsRefresh := func(r pvesim.Request) bool { return strings.HasSuffix(r.Path, "/status/current") }
	for name, tc := range map[string]struct {
		earlier, later func(pvesim.Request) bool
		count          int // of the earlier reading's requests
	}{
		"between the list and the refresh": {isList, isRefresh, 3},
		"between the refresh and the list": {endsRefresh, isList, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := testkit.NewFleet(t, testkit.FleetOptions{})
			f.AddVM("a")
			f.Apply("a").OK()
			vmid, left, moved := f.Guest("a").VMID, tc.count, make(chan struct{})
			var mu sync.Mutex
			f.Sim.SetHooks(pvesim.Hooks{
				Before: func(r pvesim.Request) {
					if tc.later(r) {
						select {
						case <-moved:
						case <-time.After(30 * time.Second):
							t.Error("the earlier reading never came")
						}
					}
				},
				After: func(r pvesim.Request) {
					mu.Lock()
					defer mu.Unlock()
					if tc.earlier(r) {
						left--
						if left == 0 {
							f.Sim.Move(vmid, "pve3")
							close(moved)
						}
					}
				},
			})
			f.Sim.Reset()
			o := f.Apply("a").Unchanged()
			f.NoWrites()
			if node := o.VMs["a"]["node_name"]; node != "pve3" {
				t.Errorf("its fact says %v", node)
			}
		})
	}
}
