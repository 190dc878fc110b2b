package crash_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// restartDue returns a fleet whose VMs run, and whose entries then ask for more cores.
func restartDue(t *testing.T, agentTimeout string, names ...string) *testkit.Fleet {
	t.Helper()
	f := newFleet(t)
	for _, name := range names {
		f.AddVM(name, values{"agent_timeout": agentTimeout})
	}
	f.Apply(names...).OK()
	f.Sim.Reset()
	for _, name := range names {
		f.VMs[name]["cores"] = 4
	}
	return f
}

// neverBoot silences the agent of each VM that goes down.
func neverBoot(f *testkit.Fleet) {
	f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) { f.Sim.SetAgent(e.Name, pvesim.Agent{Silent: true}) }})
}

func takenDown(f *testkit.Fleet) (names []string) {
	for _, e := range f.Sim.Events(pvesim.Power) {
		if e.Action != "start" && !slices.Contains(names, e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

func TestAVMThatDidNotComeBackHoldsUpLaterRuns(t *testing.T) {
	f := restartDue(t, "1s", "a", "b", "c")
	neverBoot(f)
	failsAlone(t, f.Apply("a"), "a", "VM did not come back", "a:down")

	says(t, f.Plan("b").OK(), "VM is not back", "a:down")
	failsAlone(t, f.Apply("b"), "b", "Restart skipped", "a:down")
	f.Sim.Move(f.Guest("a").VMID, "pve2")
	f.RenameServer("pve", "lab")
	failsAlone(t, f.Apply("b"), "b", "Restart skipped")
	f.Apply("--all").Refused("VM did not come back", "Restart skipped")
	powered(t, f, "a", "shutdown", "start")
	if got := takenDown(f); len(got) != 1 {
		t.Fatalf("%q were taken down", got)
	}

	f.Sim.SetHooks(pvesim.Hooks{})
	if o := f.Apply("b", "--allow=a:down").OK(); strings.Contains(o.Stdout, "Consent was not used") {
		t.Errorf("got %q", o.Warnings)
	}
	f.Apply("--all").OK()
	sound(t, f)
}

func TestAVMThatIsDownMayBeRepaired(t *testing.T) {
	f := restartDue(t, "1s", "a", "b")
	neverBoot(f)
	failsAlone(t, f.Apply("a"), "a", "VM did not come back")

	f.CLI("state", "mv", "a", "z").OK()
	f.CLI("state", "mv", "z", "a").OK()

	// Its agent is silent now, yet it is back only when that answers again.
	f.VMs["a"]["cores"] = 6
	failsAlone(t, f.Apply("a"), "a", "VM did not come back")

	f.VMs["a"]["cores"] = 2
	f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) { f.Sim.SetAgent(e.Name, pvesim.Agent{}) }})
	f.Apply("--all").OK()
	sound(t, f)
}

func TestNoRunWaitsForAShutdownThatWasNeverSent(t *testing.T) {
	f := restartDue(t, "1s", "a", "b")
	neverBoot(f)
	failsAlone(t, f.Apply("a"), "a", "VM did not come back")
	f.VMs["a"]["cores"] = 6
	killBefore(t, f, "/shutdown", "a")
	began := time.Now()
	failsAlone(t, f.Apply("b"), "b", "Restart skipped")
	if took := time.Since(began); took > 2*time.Minute {
		t.Errorf("it waited %s for a VM that nothing takes down", took)
	}
	powered(t, f, "b")
}

func TestTheRerunWaitsForAVMThatStillBoots(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"--all", "b"} {
		t.Run(hosts, func(t *testing.T) {
			f := restartDue(t, "5m", "a", "b")
			killAfter(t, f, 1, "/start", "a")
			f.Sim.SetAgent("a", pvesim.Agent{Silent: true})
			rerun := f.StartApply(hosts)
			rerun.WaitFor("a: waiting for")
			powered(t, f, "b")
			f.Sim.SetAgent("a", pvesim.Agent{})
			rerun.Wait().OK()
			f.Apply("a").Unchanged()
			powered(t, f, "a", "shutdown", "start")
			powered(t, f, "b", "shutdown", "start")
			sound(t, f)
		})
	}
}

func TestAVMThatWasLeftOffCounts(t *testing.T) {
	f := restartDue(t, "5m", "a", "b")
	killBefore(t, f, "/start", "a")
	began := time.Now()
	failsAlone(t, f.Apply("b"), "b", "Restart skipped")
	if took := time.Since(began); took > 2*time.Minute {
		t.Errorf("it waited %s for a VM that is off", took)
	}
	powered(t, f, "b")
	f.Apply("b", "--max-down=2").OK()
	f.Apply("a").OK()
	sound(t, f)
}

func TestAVMThatSomeoneElseStoppedDoesNotCount(t *testing.T) {
	f := restartDue(t, "5m", "a", "b")
	f.Apply("a", "--restart=defer").OK()
	f.Sim.SetRunning(f.Guest("a").VMID, false)
	f.Apply("b").OK()
}

func TestAnOwedRestartSurvivesRenamesAndMigrations(t *testing.T) {
	f := madeFleet(t, "old")
	time.Sleep(2 * time.Second) // uptime counts whole seconds
	// A change of cloud-init is never pending, and so is the hardest to tell from one that is done.
	f.VMs["old"]["dns_servers"] = []string{"192.0.2.53"}
	f.Apply("old", "--restart=defer").OK()

	vmid := f.Guest("old").VMID
	f.Sim.Move(vmid, "pve2")
	f.Sim.Move(vmid, "pve1")
	f.Sim.Inject(pvesim.Fault{Method: "GET", Path: "/tasks", Status: 403, Times: pvesim.Always})
	says(t, f.Plan("old").OK(), "restart owed for") // with no list of tasks it is in doubt
	f.Sim.ClearFaults()
	f.RenameServer("pve", "lab")
	f.Tofu(testkit.TofuVersions[0]).Apply()
	f.VMs = map[string]values{"new": f.VMs["old"]}
	f.CLI("state", "mv", "old", "new").OK()
	says(t, f.CLI("list"), "restart owed")
	says(t, f.Apply("new").OK(), "restart owed for")
	if got := f.Guest("new").Booted("nameserver"); got != "192.0.2.53" {
		t.Errorf("it runs with the nameserver %q", got)
	}
	sound(t, f)
}

func TestOneLostAnswerIsNoSilentAgent(t *testing.T) {
	f := restartDue(t, "1s", "a")
	f.Sim.Inject(pvesim.Fault{Path: "/agent/network-get-interfaces", Status: 595, Skip: 1}) // past the refresh's
	neverBoot(f)
	failsAlone(t, f.Apply("a"), "a", "VM did not come back")
}

func TestAVMThatHAMovesWhileItBootsIsSeenBack(t *testing.T) {
	f := restartDue(t, "1m", "a")
	neverBoot(f)
	run := f.StartApply("a")
	run.WaitFor("waiting for its guest agent")
	f.Sim.Move(f.Guest("a").VMID, "pve2")
	f.Sim.SetAgent("a", pvesim.Agent{})
	run.Wait().OK()
}

func TestTheLastVMIsRepairedThoughItHoldsUpTheOthers(t *testing.T) {
	f := restartDue(t, "1s", "control", "web")
	neverBoot(f)
	failsAlone(t, f.Apply("control"), "control", "VM did not come back")
	f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) { f.Sim.SetAgent(e.Name, pvesim.Agent{}) }})
	f.VMs["control"]["cores"] = 2
	failsAlone(t, f.Apply("control", "web", "--last=control"), "web", "Restart skipped")
	f.Apply("control", "web", "--last=control").OK()
	sound(t, f)
}
