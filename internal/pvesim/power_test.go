package pvesim_test

import (
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
)

// slowGuest runs VM 100, which needs 75 s to shut down. A second of its time takes a millisecond.
func slowGuest(t *testing.T, agent pvesim.Agent) *client {
	t.Helper()
	c := connect(t, pvesim.Options{TimeScale: 0.001, Agent: agent})
	c.sim.AddVM(100, "slow")
	c.control("PATCH /guests/100", `{"shutdown_ms": 75000}`)
	return c
}

func TestARebootThatTimesOutLeavesTheGuestOff(t *testing.T) {
	t.Parallel()
	c := slowGuest(t, pvesim.Agent{Silent: true})
	down := make(chan struct{})
	c.play(`POST VM/status/reboot timeout=1800 => task: OK`)
	c.sim.SetHooks(pvesim.Hooks{Power: func(pvesim.Event) { close(down) }})
	c.play(`POST VM/status/reboot => task: VM quit/powerdown failed - got timeout`)
	<-down
	c.sim.WaitIdle()
	if g, _ := c.sim.Guest(100); g.Running || g.Boots != 2 {
		t.Errorf("running: %v after %d boots", g.Running, g.Boots)
	}
}

func TestAnAgentIsGivenTenMinutes(t *testing.T) {
	t.Parallel()
	slowGuest(t, pvesim.Agent{}).play(`POST VM/status/reboot => task: OK
		GET VM/status/current => "status":"running"
		POST VM/status/shutdown timeout=10 forceStop=1 => task: OK
		GET VM/status/current => "status":"stopped"`)
}

func TestAStoppedVMReadsAsRunningDuringItsBackup(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	c.control("POST /guests", `{"backing_up": true}`)
	c.play(`GET VM/status/current => "qmpstatus":"prelaunch","status":"running"
		PUT VM/config cores=2 => 500 VM is locked (backup)
		DELETE VM => 500 VM 100 is running`)
	c.control("PATCH /guests/100", `{"backing_up": false}`)
	c.play(`GET VM/status/current => "status":"stopped"
		DELETE VM => task: OK`)
}

func TestAMoveResetsTheUptimeAndIsNoBoot(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{Agent: pvesim.Agent{BootDelay: time.Minute}})
	c.sim.AddVM(100, "old")
	age := func(g *pvesim.Guest) { g.Started = time.Now().Add(-1000 * time.Second) }
	c.sim.Edit(100, age)
	c.sim.Move(100, "pve1")
	c.play(`GET VM/status/current => "uptime":10`)
	c.sim.Move(100, "pve2")
	c.play(`GET /nodes/pve2/qemu/100/status/current => !"uptime":10
		GET /nodes/pve1/tasks vmid=100 => "type":"qmigrate"
		POST /nodes/pve2/qemu/100/agent/ping => 200 OK`)
	c.sim.Edit(100, age)
	c.play(`POST /nodes/pve2/qemu/100/migrate target=pve1 online=1 with-local-disks=1 => task: OK
		GET VM/status/current => !"uptime":10
		GET /nodes/pve1/tasks vmid=100 => "type":"qmstart"`)
	if g, _ := c.sim.Guest(100); g.Boots != 1 {
		t.Errorf("got %d boots", g.Boots)
	}
}

func TestANodeWhoseAPIIsDownStaysOnline(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	c.control("PUT /nodes/pve2", `{"api_down": true}`)
	c.play(`GET /nodes/pve2/qemu => 595 Connection refused
		GET /nodes => !offline`)
	c.control("PUT /nodes/pve2", `{}`)
	c.play(`GET /nodes/pve2/qemu => 200 OK`)
}
