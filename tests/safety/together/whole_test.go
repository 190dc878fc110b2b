package together_test

import (
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestTheWholeStateWaitsForARunThatHasUnlocked(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a")
		ready, heal := sickly(t)
		a := f.StartApply("a", ready, "--who=ada")
		a.WaitFor("Waiting up to")
		f.Tofu(testkit.TofuVersions[0]).Run("plan", "-refresh=false", "-lock-timeout=1m") // So it has unlocked.
		f.CLI("state", "rekey", "--lock-timeout=0", "--json").Refused("The state is locked", "held by ada")
		newOnly, both := testkit.NextEncryption()
		f.Env["TF_ENCRYPTION"] = both
		rekey := f.Start("state", "rekey")
		rekey.WaitFor("held by ada")
		heal()
		a.Wait().OK()
		rekey.Wait().OK()
		f.Env["TF_ENCRYPTION"] = newOnly
		f.Apply("a", ready).Unchanged()
	})
}

// Its first write would leave the others unable to read the state, in the middle of their changes.
func TestARunWithANewPassphraseWaitsForAll(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := newFleet(t, options, "first", "second", "new")
		_, changing := testkit.NextEncryption()
		held := holdStarts(t, f, "first", "second")
		for _, name := range []string{"first", "second"} { // with no state yet, and with one
			f.Env["TF_ENCRYPTION"] = testkit.Encryption
			old := f.StartApply(name, "--who=ada")
			old.Reaches(held.reached[name])
			f.Env["TF_ENCRYPTION"] = changing
			f.Apply("new", "--lock-timeout=0").Refused("The state is locked", "held by ada")
			held.release[name]()
			old.Wait().OK()
		}
		f.Apply("new").OK()
		f.Apply("--all").Unchanged()
	})
}
