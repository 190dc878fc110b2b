package order_test

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/testkit"
)

func TestTheLastVMIsSparedWhenInDoubt(t *testing.T) {
	t.Parallel()
	f := madeFleet(t, testkit.FleetOptions{}, "control", "other")
	for field, value := range map[string]any{"started": false, "datastore_id": "local-lvm"} {
		f.VMs["control"][field] = value
		f.Apply("--all", "--last=control").Refused("control", "from elsewhere")
		f.NoWrites()
		delete(f.VMs["control"], field)
	}

	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/config", VMID: f.Guest("other").VMID, Status: 403})
	if o := f.Apply("--all", "--last=control"); o.Change("control").Status != report.Skipped {
		t.Errorf("want control skipped after a failure, from %v", o)
	}
	if slices.ContainsFunc(f.Sim.Writes(), func(e pvesim.Event) bool { return e.Name == "control" }) {
		t.Errorf("control was written to: %v", f.Sim.Writes())
	}

	f.Apply("control", "--last=control", "--restart=defer").OK()
	powered(t, f, "control")
	f.Apply("control", "--last=control").OK()
	powered(t, f, "control", "reboot", "start")
	f.Apply("control", "--last=control").Unchanged()
}

func TestTwoLastVMsGoOneByOne(t *testing.T) {
	t.Parallel()
	const boot = time.Second
	f := madeFleet(t, testkit.FleetOptions{}, "control", "database")
	f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) { f.Sim.SetAgent(e.Name, pvesim.Agent{BootDelay: boot}) }})
	f.Apply("--all", "--last=control,database", "--max-down=2").OK()
	f.Sim.WaitIdle()
	if events := f.Sim.Events(pvesim.Power); len(events) != 4 || mostDown(events, boot) != 1 {
		t.Errorf("want two reboots, one after the other: %v", events)
	}
}

// The address only goes into the simulator's copy of a VM's settings.
func TestTheLastVMIsFoundByThisMachinesAddress(t *testing.T) {
	t.Parallel()
	own, _ := net.InterfaceAddrs()
	i := slices.IndexFunc(own, func(a net.Addr) bool {
		n, ok := a.(*net.IPNet)
		return ok && n.IP.To4() != nil && n.IP.IsGlobalUnicast()
	})
	if i < 0 {
		t.Skip("this machine has only loopback addresses")
	}
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("control", testkit.Values{"ipv4_address": own[i].String()})
	f.Apply("control").OK()
	f.Sim.Reset()
	entry["cores"] = 4
	if o := f.Apply("control").OK(); len(o.Warnings) > 0 || !strings.Contains(o.Stdout, "this machine's address") {
		t.Errorf("want control found, from %v", o)
	}
	powered(t, f, "control", "reboot", "start")
}

func TestTheRunAndItsDatabaseDieWithTheLastVM(t *testing.T) {
	t.Parallel()
	database := testkit.OwnPostgres(t)
	f := madeFleet(t, testkit.FleetOptions{Database: database.URL()}, "a", "control", "z")

	arrived, die, down := make(chan struct{}), make(chan struct{}), make(chan struct{})
	started := make(chan *testkit.Process, 1)
	f.Sim.SetHooks(pvesim.Hooks{
		Before: func(r pvesim.Request) {
			if strings.HasSuffix(r.Path, "/status/reboot") {
				close(arrived)
				<-die
			}
		},
		Power: func(e pvesim.Event) {
			if e.Name == "control" && e.Action != "start" {
				(<-started).Kill()
				database.Kill()
				close(down)
			}
		},
	})
	p := f.StartApply("--all", "--last=control")
	started <- p
	p.Reaches(arrived)
	const tofusLocks = `SELECT objid::text FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1`
	locks := testkit.PostgresQuery(t, database.URL(), tofusLocks)
	close(die)
	<-down
	if o := p.Wait(); o.Code != -1 || len(locks) > 0 || !strings.Contains(o.Stderr, "may end here") {
		t.Errorf("want the run killed, unlocked and having said so; locks %v, %v", locks, o)
	}

	f.Sim.WaitIdle()
	var order []string
	for _, e := range f.Sim.Writes() {
		order = append(order, e.Name)
	}
	if first := slices.Index(order, "control"); slices.ContainsFunc(order[first:], func(name string) bool { return name != "control" }) {
		t.Errorf("control was not last and alone: %v", order)
	}
	powered(t, f, "control", "reboot", "start")
	for _, g := range f.Sim.Guests() {
		if !g.Running || g.Config["cores"] != "4" {
			t.Errorf("%s: running %v, with %s cores", g.Name(), g.Running, g.Config["cores"])
		}
	}

	database.Start(t)
	f.NewHome()
	if o := f.Tofu(testkit.TofuVersions[0]).Run("plan", "-refresh=false", "-detailed-exitcode"); o.Code != 0 {
		t.Errorf("not every change was saved: %v", o)
	}
	f.Sim.Reset()
	if o := f.Apply("--all", "--last=control", "--lock-timeout=5s").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("the rerun warns: %q", o.Warnings)
	}
	f.NoWrites()
}
