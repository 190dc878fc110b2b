package records_test

import (
	"slices"
	"testing"
)

// The release's records name a server by its key alone, which the user may have renamed since.

func TestDeferredRestartsFollowARenamedServer(t *testing.T) {
	f := open(t, "restart-deferred")
	f.RenameServer("pve", "lab")
	f.Apply("a", "b").OK()
	wantDeferredDone(t, f)
}

func TestADeferredRestartOutlastsARenameInARunForAnotherHost(t *testing.T) {
	f := open(t, "restart-deferred")
	f.RenameServer("pve", "lab")
	f.Apply("a").OK()
	wantPower(t, f, "b")
	f.Apply("b").OK()
	wantDeferredDone(t, f)
}

func TestARestartThatStaysDeferredFollowsARenamedServer(t *testing.T) {
	f := open(t, "restart-deferred")
	f.RenameServer("pve", "lab")
	f.Apply("a", "b", "--restart=defer").OK()
	wantListed(t, f, "restart owed", "restart owed")
	f.Apply("a", "b").OK()
	wantDeferredDone(t, f)
}

func TestAnUnsettledCreateFollowsARenamedServer(t *testing.T) {
	f := open(t, "create-made")
	volumes := f.Sim.Volumes()
	f.RenameServer("pve", "lab")
	f.Apply("a").OK()
	wantPower(t, f, "a", "start")
	if !slices.Equal(f.Sim.Volumes(), volumes) {
		t.Errorf("the volumes are %v, not %v", f.Sim.Volumes(), volumes)
	}
	wantFinished(t, f, "a")
}

func TestAVMThatWasLeftOffHoldsUpTheRestartOfAnother(t *testing.T) {
	f := open(t, "restart-left-off")
	f.VMs["b"]["cores"] = 4
	if o := f.Apply("b"); o.Code != 1 && o.Code != 3 {
		t.Errorf("want a failure from %v", o)
	}
	wantPower(t, f, "b")
}
