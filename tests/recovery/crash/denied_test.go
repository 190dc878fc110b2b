package crash_test

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// Each wait here has a bound of an hour, so a run that sat it out would never end within the test.

const agentPrivilege = "VM.GuestAgent.Audit"

// withhold takes privileges from the fleet's token. With none, it gives all back.
func withhold(f *testkit.Fleet, privileges ...string) {
	f.Sim.SetToken(f.Sim.Token(), pvesim.ACL{"/": f.Sim.Privileges(privileges...)})
}

func withholdAgent(f *testkit.Fleet) { withhold(f, agentPrivilege, "VM.GuestAgent.Unrestricted") }

// withholdAgentAtShutdown lets the agents answer until the first VM goes down.
func withholdAgentAtShutdown(f *testkit.Fleet) {
	f.Sim.SetHooks(pvesim.Hooks{Power: func(pvesim.Event) { withholdAgent(f) }})
}

func cloneFleet(t *testing.T, more string) *testkit.Fleet {
	t.Helper()
	f := ownFleet(t, testkit.OneServer+`
resource "proxmox_virtual_environment_vm" "a" {
  name          = "a"
  node_name     = "pve1"
  timeout_clone = 3600
  clone { vm_id = 900 }
  agent {
    enabled = true
    timeout = "1h"
  }
  `+more+`
}`, pvesim.Options{})
	f.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
		"name": "golden", "template": "1", "net0": "virtio,bridge=vmbr0", "scsi0": "local-zfs:4",
	}})
	return f
}

func TestADeniedAgentEndsTheWaitForANewVM(t *testing.T) {
	f := cloneFleet(t, "")
	withholdAgent(f)
	says(t, f.Apply("--all").OK(), "Guest agent may not be asked", "Give the token "+agentPrivilege)
	asked := 0
	for route, count := range f.Sim.Counts() {
		if strings.Contains(route, "/agent/") {
			asked += count
		}
	}
	if asked == 0 || asked > 5 || !f.Guest("a").Running {
		t.Errorf("the agent was asked %d times; got %+v", asked, f.Guest("a"))
	}
}

func TestADenialThatPassesEndsNoWait(t *testing.T) {
	f := cloneFleet(t, "")
	f.Sim.Inject(pvesim.Fault{Path: "/network-get-interfaces", Status: 403, Times: 2})
	if o := f.Apply("--all").OK(); len(o.Warnings) > 0 || len(f.Sim.Faults()) > 0 {
		t.Errorf("got %v, with the faults %v left", o, f.Sim.Faults())
	}
}

func TestARestartWithADeniedAgentSaysWhatItCannotSee(t *testing.T) {
	f := restartDue(t, "1h", "a")
	withholdAgent(f)
	says(t, f.Apply("a").OK(), "counts as back as soon as it runs", agentPrivilege)
	powered(t, f, "a", "shutdown", "start")
}

func TestAVMThatCannotBeSeenBackHoldsUpTheOthersWithNoWait(t *testing.T) {
	f := restartDue(t, "1h", "a", "b")
	withholdAgentAtShutdown(f)
	failsAlone(t, f.Apply("a"), "a", "VM can't be seen back", agentPrivilege, "a:down")
	failsAlone(t, f.Apply("a"), "a", "VM can't be seen back")
	failsAlone(t, f.Apply("b"), "b", "Restart skipped", "VM can't be seen back", agentPrivilege)
	powered(t, f, "b")

	f.Sim.SetHooks(pvesim.Hooks{})
	withhold(f)
	f.Apply("--all").OK()
	powered(t, f, "a", "shutdown", "start")
	sound(t, f)
}

func TestADeniedAgentEndsTheWaitBetweenTwoLastReboots(t *testing.T) {
	f := restartDue(t, "1h", "a", "b")
	withholdAgentAtShutdown(f)
	says(t, f.Apply("--all", "--last=a", "--last=b"), "VM was not rebooted", agentPrivilege)
	if down := takenDown(f); len(down) != 1 {
		t.Errorf("%q were taken down", down)
	}
}

func TestADeniedStartIsSentOnce(t *testing.T) {
	f := newFleet(t, "a")
	withhold(f, "VM.PowerMgmt")
	failsAlone(t, f.Apply("a"), "a", "VM did not start", "VM.PowerMgmt")
	if writes := f.Sim.Writes(); len(writes) != 2 {
		t.Errorf("want a create and a start, got %v", writes)
	}
}

func TestACloneThatCouldNotBeReadIsNotMade(t *testing.T) {
	f := cloneFleet(t, `pool_id = "fleet"`)
	f.Sim.AddPool("fleet")
	acl := pvesim.ACL{"/": f.Sim.Privileges("VM.Audit"), "/vms/900": f.Sim.Privileges()}
	f.Sim.SetToken(f.Sim.Token(), acl)
	f.Apply("--all").Refused("VM would be hidden from this token", "VM.Audit")
	f.NoWrites()

	acl["/pool/fleet"] = f.Sim.Privileges()
	f.Sim.SetToken(f.Sim.Token(), acl)
	f.Apply("--all").OK()
	if !f.Guest("a").Running {
		t.Error("the pool's rights did not do")
	}
}
