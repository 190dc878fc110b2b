package together_test

import (
	"slices"
	"syscall"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestARunWhoseOutcomeAnotherSavedIsInTheHistory(t *testing.T) {
	t.Parallel()
	database := testkit.OwnPostgres(t)
	f := newFleet(t, testkit.FleetOptions{Database: database.URL()}, "late", "early")
	held := holdStarts(t, f, "late", "early")
	late := f.StartApply("late", "--who=ada")
	early := f.StartApply("early", "--who=bob")
	late.Reaches(held.reached["late"])
	early.Reaches(held.reached["early"])
	database.Kill()
	held.release["late"]()
	late.WaitFor("late: applied")
	late.Signal(syscall.SIGSTOP)
	database.Start(t)
	held.release["early"]()
	says(t, early.Wait().OK().Stderr, `Recovered module.vm["late"]`)
	late.Signal(syscall.SIGCONT)
	late.Wait().OK()

	if got := authors(t, f); !slices.Equal(got, []string{"bob", "ada"}) {
		t.Errorf("the history has %q, want bob and then ada", got)
	}
	f.TofuPlansNoChange()
}
