package log_test

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func startOf(vmid int) func(pvesim.Request) bool {
	return func(r pvesim.Request) bool { return r.VMID == vmid && strings.HasSuffix(r.Path, "/status/start") }
}

func TestRunsSideBySideEachKeepTheirOwnEntry(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"file", "pg"} {
		t.Run(backend, func(t *testing.T) {
			var options testkit.FleetOptions
			if backend == "pg" {
				options.Database = testkit.Postgres(t)
			}
			f := newFleet(t, options, "slow", "killed", "unready")
			f.VMs["slow"]["vm_id"], f.VMs["killed"]["vm_id"], f.VMs["unready"]["vm_id"] = 101, 102, 200
			starting, release := f.HoldRequests(startOf(101))
			slow := f.StartApply("slow")
			slow.Reaches(starting)
			starting, _ = f.HoldRequests(startOf(102))
			killed := f.StartApply("killed")
			killed.Reaches(starting)

			// Its outcome is known only after its unlock, and must not wait for the others.
			f.Apply("unready", "--ready=tcp:1", "--ready-timeout=100ms").HostFailed("not ready")
			killed.Kill()
			f.NewHome()
			going, lost := "apply unfinished, slow create planned", "apply unfinished, killed create planned"
			failed := "apply failed, unready create applied"
			wantRuns(t, read(t, f), going, lost, failed)
			release()
			slow.Wait().OK()
			wantRuns(t, read(t, f), "apply succeeded, slow create applied", lost, failed)
		})
	}
}
