package together_test

import (
	"testing"

	"fleet.vms/tests/kit/testkit"
)

// Each time that the plan is about to list the guests, another run takes the name of one that it would create.
func TestAPlanIsNotRefusedForTheWorkOfARunThatOvertookIt(t *testing.T) {
	t.Parallel()
	names := []string{"a", "b", "c", "d", "e", "f", "g"}
	f := newFleet(t, testkit.FleetOptions{}, names...)
	overtake := func(n int) bool {
		f.Apply(names[n]).OK()
		return n+1 < len(names)
	}
	f.Overtaken("/nodes/pve1/qemu", overtake, "plan", "--all", "--json").OK()
}
