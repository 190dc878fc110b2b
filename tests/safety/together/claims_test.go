package together_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestARunWaitsOnlyForTheHolderOfItsGuest(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := newFleet(t, options, "slow", "quick")
		held := holdStarts(t, f, "slow")
		first := f.StartApply("slow", "--who=ada")
		first.Reaches(held.reached["slow"])

		f.Apply("quick", "--lock-timeout=0", "--who=bob").OK()
		f.Apply("slow", "--lock-timeout=0").Refused("The state is locked", "slow, held by ada since 20")
		second := f.StartApply("slow", "--who=cy")
		second.WaitFor("for slow, held by ada")

		plan := f.Plan("--all", "--lock-timeout=0").OK()
		says(t, strings.Join(plan.Warnings, "\n"), "ada is changing slow")
		if len(plan.Changes) != 1 || plan.Change("slow").Busy != "ada" {
			t.Errorf("want slow alone, as being changed by ada: %v", plan)
		}
		for _, version := range testkit.TofuVersions {
			o := f.Tofu(version).Run("plan", "-lock-timeout=0s")
			says(t, o.Stdout+o.Stderr, "Error acquiring the state lock")
		}
		f.CLI("state", "rekey", "--lock-timeout=0", "--json").Refused("The state is locked", "held by ada")

		held.release["slow"]()
		first.Wait().OK()
		second.Wait().Unchanged()
		if got := authors(t, f); !slices.Equal(got, []string{"bob", "ada"}) {
			t.Errorf("the history has %q, want bob and then ada", got)
		}
		f.TofuPlansNoChange()
	})
}

func TestRunsThatBeginAtOnceLoseNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		names := []string{"a", "b", "c", "d", "e", "f"}
		f := newFleet(t, options, names...)
		held := holdStarts(t, f, names...)
		var runs []*testkit.Process
		for _, name := range names {
			runs = append(runs, f.StartApply(name, "--who="+name))
		}
		for i, name := range names { // So all are under way together.
			runs[i].Reaches(held.reached[name])
		}
		for _, name := range names {
			held.release[name]()
		}
		for _, run := range runs {
			if o := run.Wait().OK(); len(o.Warnings) > 0 {
				t.Errorf("a run warns: %q", o.Warnings)
			}
		}

		if got := slices.Sorted(slices.Values(authors(t, f))); !slices.Equal(got, names) {
			t.Errorf("the history has %q, want one version of each run", got)
		}
		outputs := f.Tofu(testkit.TofuVersions[0]).Run("output", "-json").Stdout
		for _, name := range names {
			says(t, outputs, fmt.Sprintf(`"vm_id": %d`, f.Guest(name).VMID))
		}
		for _, e := range f.Sim.Writes() {
			if e.Status >= 400 {
				t.Errorf("the runs got in each other's way: %v", e)
			}
		}
		f.TofuPlansNoChange()
	})
}

func TestAClaimEndsWithItsHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := newFleet(t, options, "lost", "kept")
		held := holdStarts(t, f, "lost", "kept")
		victim, other := f.StartApply("lost", "--who=ada"), f.StartApply("kept")
		victim.Reaches(held.reached["lost"])
		other.Reaches(held.reached["kept"])
		heir := f.StartApply("lost")
		heir.WaitFor("held by ada")

		victim.Kill()
		held.release["lost"]()
		heir.Wait().OK()
		held.release["kept"]()
		other.Wait().OK()
		if !f.Guest("lost").Running || len(f.Sim.Guests()) != 2 {
			t.Errorf("want each guest once, and running: %v", f.Sim.Guests())
		}
		f.TofuPlansNoChange()
	})
}

// Two branches of the tfvars each add an entry, and neither has the other's.
func TestTwoRunsNeverTakeOneAddressOrVMID(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := newFleet(t, options)
		address := f.AddVM("first", testkit.Values{"vm_id": 500})["ipv4_address"]
		held := holdStarts(t, f, "first")
		first := f.StartApply("first", "--who=ada")
		first.Reaches(held.reached["first"])

		var rivals []*testkit.Process
		for _, fields := range []testkit.Values{{"ipv4_address": address}, {"vm_id": 500}} {
			clear(f.VMs)
			name := fmt.Sprint("rival", len(rivals))
			f.AddVM(name, fields)
			rival := f.StartApply(name)
			rival.WaitFor("VMID or address of " + name + ", held by ada")
			rivals = append(rivals, rival)
		}
		held.release["first"]()
		first.Wait().OK()
		rivals[0].Wait().Refused("Address is taken")
		rivals[1].Wait().Refused("500")
		if guests := f.Sim.Guests(); len(guests) != 1 {
			t.Errorf("want only the first guest: %v", guests)
		}
	})
}

func TestOneDigestIsAppliedOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a")
		f.AddVM("other")
		digest := f.Plan("a").OK().Digest
		held := holdStarts(t, f, "a")
		first := f.StartApply("a", "--approve="+digest)
		first.Reaches(held.reached["a"])
		second := f.StartApply("a", "--approve="+digest)
		second.WaitFor("Waiting up to")
		f.Apply("other").OK()
		held.release["a"]()
		first.Wait().OK()
		if o := second.Wait(); o.Changed || len(f.Sim.PowerActions("a")) != 2 {
			t.Errorf("want one restart, got %q and %v", f.Sim.PowerActions("a"), o)
		}
	})
}

func TestWeStayOutWhileTofuRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := newFleet(t, options, "theirs")
		held := holdStarts(t, f, "theirs")
		tofu := f.Tofu(testkit.TofuVersions[0]).Start("apply", "-auto-approve")
		tofu.Reaches(held.reached["theirs"])
		f.AddVM("ours")
		f.Apply("ours", "--lock-timeout=0").Refused("The state is locked", "tofu")
		says(t, strings.Join(f.Plan("ours", "--lock-timeout=0").OK().Warnings, "\n"), "The whole state is held by", "tofu")
		ours := f.StartApply("ours")
		ours.WaitFor("for the state's lock")
		held.release["theirs"]()
		tofu.Wait().OK()
		ours.Wait().OK()
		f.TofuPlansNoChange()
	})
}

func TestRunsGoOnAfterTheirDatabaseRestarts(t *testing.T) {
	t.Parallel()
	database := testkit.OwnPostgres(t)
	f := newFleet(t, testkit.FleetOptions{Database: database.URL()}, "a1", "a2", "b1", "b2")
	held := holdStarts(t, f, "a1", "b1")
	a := f.StartApply("a1", "a2", "--parallelism=1")
	b := f.StartApply("b1", "b2", "--parallelism=1")
	a.Reaches(held.reached["a1"])
	b.Reaches(held.reached["b1"])
	database.Kill()
	held.release["a1"]()
	held.release["b1"]()
	a.WaitFor("to save the state")
	b.WaitFor("to save the state")
	database.Start(t)
	a.Wait().OK()
	b.Wait().OK()
	f.TofuPlansNoChange()
}

// The second branch of the tfvars knows nothing of the VMID that the first has pinned.
func TestARunChoosesNoVMIDThatAnotherHasClaimed(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := newFleet(t, options)
		f.AddVM("pinned", testkit.Values{"vm_id": 100})
		var sent atomic.Bool
		creating, goOn := f.HoldRequests(func(r pvesim.Request) bool {
			return testkit.NewVMID(r) != 0 && !sent.Swap(true)
		})
		first := f.StartApply("pinned")
		first.Reaches(creating)
		clear(f.VMs)
		f.AddVM("any")
		f.Apply("any").OK()
		goOn()
		first.Wait().OK()
	})
}
