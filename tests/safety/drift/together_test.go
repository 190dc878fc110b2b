package drift_test

import (
	"fmt"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestAGuestThatAnotherRunIsChangingIsNotChecked(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	a := f.AddVM("a", values{"cores": 2})
	f.AddVM("b")
	f.Apply("--all").OK()
	f.Sim.Set(f.Guest("b").VMID, map[string]string{"onboot": "0"})
	a["cores"] = 4
	starting, release := f.HoldRequests(func(r pvesim.Request) bool { return strings.HasSuffix(r.Path, "/status/start") })
	run := f.StartApply("a", "--who=ada")
	run.Reaches(starting)
	byHand := "b  on_boot: true -> false  [an apply undoes it]"
	wantDrift(t, f, 2, byHand, "a  not checked: it is being changed by ada",
		"Not checked: 1. Of the rest: Drift: 1 difference in 1 resource.")
	release()
	run.Wait().OK()

	// The warnings of a plan with a restart are about an apply.
	a["cores"] = 6
	if got := f.CLI("drift"); got.Stdout != byHand+"\nDrift: 1 difference in 1 resource.\n" ||
		strings.Contains(got.Stderr, "Warning") {
		t.Errorf("want b alone and no warning, from %v", got)
	}
}

func TestRunsThatOvertakeEveryReadingMakeNoDrift(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	a := f.AddVM("a")
	f.Apply("a").OK()
	overtake := func(n int) bool {
		a["tags"] = []string{fmt.Sprint("edit", n)}
		f.Apply("a").OK()
		return true
	}
	got := f.Overtaken("/nodes/pve1/qemu/100/config", overtake, "drift")
	want := "a  not checked: another run changed it meanwhile\nNot checked: 1. Of the rest: No drift.\n"
	if got.Code != 0 || got.Stdout != want || !strings.Contains(got.Stderr, "keep getting in between") {
		t.Errorf("got %v", got)
	}
}
