// Package order_test watches, from Proxmox's side, in what order the real binary takes VMs down.
package order_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/testkit"
)

// madeFleet returns a fleet whose VMs run, and whose entries then ask for more cores.
func madeFleet(t *testing.T, options testkit.FleetOptions, names ...string) *testkit.Fleet {
	t.Helper()
	f := testkit.NewFleet(t, options)
	for _, name := range names {
		f.AddVM(name)
	}
	f.Apply(names...).OK()
	f.Sim.Reset()
	for _, name := range names {
		f.VMs[name]["cores"] = 4
	}
	return f
}

func powered(t *testing.T, f *testkit.Fleet, name string, want ...string) {
	t.Helper()
	if got := f.Sim.PowerActions(name); !slices.Equal(got, want) {
		t.Errorf("%s felt %q, want %q", name, got, want)
	}
}

func statuses(o *testkit.Outcome) map[report.Status]int {
	count := map[report.Status]int{}
	for _, c := range o.Changes {
		count[c.Status]++
	}
	return count
}

// mostDown returns how many VMs were down at once, each from its shutdown until its agent could answer.
func mostDown(events []pvesim.Event, boot time.Duration) int {
	most, back := 0, map[string]time.Time{}
	for _, e := range events {
		if e.Action == "start" {
			back[e.Name] = e.Time.Add(boot)
			continue
		}
		back[e.Name] = e.Time.Add(time.Hour)
		down := 0
		for _, at := range back {
			if at.After(e.Time) {
				down++
			}
		}
		most = max(most, down)
	}
	return most
}

func TestOnlySoManyAreDownUntilTheirAgentsAnswer(t *testing.T) {
	t.Parallel()
	const boot = 2 * time.Second
	f := madeFleet(t, testkit.FleetOptions{}, "a", "b", "c")
	for name := range f.VMs {
		f.Sim.SetAgent(name, pvesim.Agent{BootDelay: boot})
	}
	for _, limit := range []int{1, 2} {
		time.Sleep(boot) // an agent that is still silent would not be waited for
		f.Sim.Reset()
		for _, entry := range f.VMs {
			entry["cores"] = 4 + limit
		}
		o := f.Module(testkit.Values{"max_down": limit, "hosts": []testkit.Values{f.Host("a"), f.Host("b"), f.Host("c")}}).OK()
		if events := f.Sim.Events(pvesim.Power); len(events) != 6 || mostDown(events, boot) != limit {
			t.Errorf("with max_down %d, %d were down at once: %v", limit, mostDown(events, boot), events)
		}
		if !strings.Contains(strings.Join(o.Warnings, "\n"), "vms_last") {
			t.Errorf("want a warning that the run's own VM is not known, from %v", o)
		}
	}
}

func TestNoFurtherOneGoesDown(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(f *testkit.Fleet){
		"VM did not start": func(f *testkit.Fleet) {
			f.Sim.Inject(pvesim.Fault{Path: "/status/start", Times: pvesim.Always, When: pvesim.InTask})
		},
		"VM did not come back": func(f *testkit.Fleet) {
			f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) { f.Sim.SetAgent(e.Name, pvesim.Agent{Silent: true}) }})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := madeFleet(t, testkit.FleetOptions{}, "a", "b", "live")
			f.VMs["a"]["agent_timeout"], f.VMs["b"]["agent_timeout"] = "1s", "1s"
			f.VMs["live"]["cores"], f.VMs["live"]["on_boot"] = 2, false
			harm(f)
			o := f.Apply("--all")
			count := statuses(o)
			if count[report.Failed] != 1 || count[report.Skipped] != 1 || o.Change("live").Status != report.Applied || !strings.Contains(o.Stdout, name) {
				t.Errorf("want one failed, one skipped and the live change made, from %v", o)
			}
			if down := mostDown(f.Sim.Events(pvesim.Power), time.Hour); down != 1 {
				t.Errorf("%d were taken down", down)
			}
		})
	}
}

func TestWhatDoesNotHoldUpARestart(t *testing.T) {
	t.Parallel()
	f := madeFleet(t, testkit.FleetOptions{}, "refused", "silent", "stopped")
	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/config", VMID: f.Guest("refused").VMID, Status: 403, Times: pvesim.Always})
	f.Sim.SetAgent("silent", pvesim.Agent{Silent: true})
	f.VMs["stopped"]["started"] = false
	o := f.Apply("--all", "--parallelism=1")
	if o.Change("refused").Status != report.Failed || statuses(o)[report.Applied] != 2 {
		t.Errorf("want all but one applied, from %v", o)
	}
	powered(t, f, "refused")
	powered(t, f, "silent", "shutdown", "start")
	powered(t, f, "stopped", "shutdown")
}

func TestRefuseAndDefer(t *testing.T) {
	t.Parallel()
	f := madeFleet(t, testkit.FleetOptions{}, "a", "rebooted", "stopped")
	f.VMs["a"]["os_disk_gb"], f.VMs["a"]["dns_servers"] = 30, []string{"192.0.2.53"}
	f.Apply("--all", "--restart=refuse").Refused("a", "refuse")
	f.NoWrites()

	for range 2 { // the second has nothing to write, and still reports
		o := f.Apply("--all", "--restart=defer").OK()
		if statuses(o)[report.Deferred] != 3 || strings.Contains(o.Stdout, "reboot_after_update") ||
			!strings.Contains(o.Stdout, "so it stays up") || len(o.Warnings) > 0 {
			t.Errorf("want three deferred, a note of that, and nothing of how, from %v", o)
		}
	}
	if o := f.Apply("stopped", "--restart=defer").OK(); len(o.Warnings) != 1 || !strings.Contains(o.Warnings[0], "a restart owed to a, rebooted.") {
		t.Errorf("want a warning of what the other two are owed, from %v", o)
	}
	disk, _ := f.Sim.Disk(f.Guest("a").VMID, "scsi0")
	if events := f.Sim.Events(pvesim.Power); len(events) > 0 || f.Guest("a").Pending["cores"] != "4" || disk.Size != 30<<30 {
		t.Errorf("power: %v; pending: %v; disk: %v", events, f.Guest("a").Pending, disk)
	}
	f.TofuPlansNoChange()

	f.Sim.Move(f.Guest("a").VMID, "pve2") // a migration is no restart
	f.Sim.SetRunning(f.Guest("rebooted").VMID, false)
	f.Sim.SetRunning(f.Guest("rebooted").VMID, true)
	f.VMs["stopped"]["started"] = false
	f.Apply("--all").OK()
	powered(t, f, "a", "shutdown", "start")
	powered(t, f, "rebooted")
	powered(t, f, "stopped", "shutdown")
	if g := f.Guest("a"); g.Config["cores"] != "4" || g.Booted("nameserver") != "192.0.2.53" {
		t.Errorf("a runs as %v", g.Config)
	}
	f.Apply("--all").Unchanged()
}
