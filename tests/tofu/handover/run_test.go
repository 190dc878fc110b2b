package handover

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestFactsChangesAndCheckMode(t *testing.T) {
	t.Parallel()
	f := running(t, "id01", "km01")
	f.VMs["id01"]["cores"], f.VMs["id01"]["docker_disk_gb"] = 8, 60
	f.AddVM("new01", values{"vm_id": 7000, "node_name": "pve3"})
	options := values{"hosts": []any{f.Host("id01"), f.Host("km01"), f.Host("new01")}, "_ansible_check_mode": true, "_ansible_diff": true}
	facts := func(node, id any) map[string]any {
		return values{"server": "pve", "node_name": node, "vm_id": id, "ipv4_address": "192.0.2.13", "ipv4_prefix_length": 24.0, "ipv4_gateway": "192.0.2.1"}
	}
	verify := func(o *testkit.Outcome, want map[string]any) {
		t.Helper()
		if diff := cmp.Diff(want, o.VMs["new01"]); diff != "" {
			t.Errorf("the facts of new01 (-want +got):\n%s", diff)
		}
		if !o.Changed || !o.Hosts["id01"].Changed || o.Hosts["km01"].Changed || !o.Hosts["new01"].Changed || len(o.Changes) != 2 {
			t.Errorf("want id01 and new01 changed from %v", o)
		}
	}

	unchanged := frozen(t, f)
	checked := f.Module(options).OK()
	unchanged()
	verify(checked, facts(nil, nil))
	var shown struct{ Diff struct{ Prepared string } }
	must(t, json.Unmarshal([]byte(checked.Stdout), &shown))
	wantIn(t, shown.Diff.Prepared, "cores: 2 -> 8", "scsi1")
	if lines := strings.Count(shown.Diff.Prepared, "\n"); lines > 40 {
		t.Errorf("the diff has %d lines:\n%s", lines, shown.Diff.Prepared)
	}

	options["_ansible_check_mode"] = false
	verify(f.Module(options).OK(), facts("pve3", 7000.0))
	unchanged = frozen(t, f)
	f.Module(options).Unchanged()
	unchanged()
}

func TestAVMThatHAMovedIsLeftThere(t *testing.T) {
	t.Parallel()
	f := running(t, "id01")
	f.Sim.Move(f.Guest("id01").VMID, "pve2")
	for _, o := range []*testkit.Outcome{f.Plan("id01"), f.Apply("id01")} {
		if o.Unchanged().VMs["id01"]["node_name"] != "pve2" {
			t.Errorf("want the node pve2 from %v", o)
		}
	}
	f.NoWrites()
	f.TofuPlansNoChange()
}

// "moved" is on a node that is not its default, so a run that guessed would migrate it or make a twin.
func TestWhatIsDownFailsItsOwnHostsAlone(t *testing.T) {
	t.Parallel()
	for name, setDown := range map[string]func(*pvesim.Server, bool){
		"node":   func(s *pvesim.Server, down bool) { s.SetNodeDown("pve2", down) },
		"server": (*pvesim.Server).SetDown,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "file", nil)
			far := f.AddServer("far", pvesim.Options{})
			f.AddVM("near")
			f.AddVM("moved", values{"server": "far"})
			f.Apply("near", "moved").OK()
			far.Move(far.Named("moved")[0].VMID, "pve2")
			far.Reset()
			setDown(far, true)

			f.VMs["near"]["tags"] = []string{"new"}
			f.AddVM("unmade", values{"server": "far", "node_name": "pve2"})
			o := f.Apply("near", "moved", "unmade")
			if o.Failed || !slices.Equal(o.FailedHosts(), []string{"moved", "unmade"}) || !o.Hosts["near"].Changed || o.Hosts["moved"].Changed {
				t.Fatalf("want near changed, and the two others failed, from %v", o)
			}
			if i := slices.IndexFunc(o.Errors, func(e *fault.Fault) bool { return e.Next == "" }); i >= 0 {
				t.Errorf("no next step for: %v", o.Errors[i])
			}
			wantOption(t, f, "near", "tags", "new;nixos;tofu")
			f.Apply("near").Unchanged()

			setDown(far, false)
			f.Apply("moved").Unchanged()
			if guests := far.Guests(); len(guests) != 1 || guests[0].Node != "pve2" {
				t.Errorf("the far server has %v after %v", guests, far.Writes())
			}
			f.Apply("unmade").OK()
			f.TofuPlansNoChange()
		})
	}
}

func TestAFailedApplyFailsItsOwnHostAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("good")
	f.AddVM("bad", values{"vm_id": 7001})
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", VMID: 7001, When: pvesim.InTask, Message: "out of space", Times: pvesim.Always})
	o := f.Apply("good", "bad")
	if o.Failed || !slices.Equal(o.FailedHosts(), []string{"bad"}) || o.VMs["good"]["vm_id"] == nil || o.VMs["bad"]["vm_id"] != nil {
		t.Fatalf("want good made and bad failed from %v", o)
	}
	wantIn(t, o.Hosts["bad"].Msg, "out of space")

	f.Sim.ClearFaults()
	if o := f.Apply("good", "bad").OK(); o.Hosts["good"].Changed || len(f.Sim.Guests()) != 2 {
		t.Errorf("want only bad made by %v", o)
	}
}

func TestARefreshAsksTheAgentWhereTheVMIsNow(t *testing.T) {
	t.Parallel()
	f := running(t, "id01")
	vmid := f.Guest("id01").VMID
	for _, node := range []string{"pve1", "pve2"} {
		var asked atomic.Int32
		f.Sim.Move(vmid, node)
		f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
			if strings.Contains(r.Path, "/nodes/"+node+"/") && strings.Contains(r.Path, "/agent/") {
				asked.Add(1)
			}
		}})
		if f.Plan("id01").Unchanged(); asked.Load() != 1 {
			t.Errorf("the agent was asked %d times on %s", asked.Load(), node)
		}
	}
}

// The provider would ask every second for an hour. The count shows a wait sooner than a clock would.
func TestARefreshDoesNotWaitForASilentAgent(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("id01", values{"agent_timeout": "1h"})
	f.Apply("id01").OK()
	f.Sim.SetAgent("id01", pvesim.Agent{Silent: true})
	unchanged := frozen(t, f)
	f.Apply("id01").Unchanged()
	if n := f.Sim.Counts()["GET /nodes/{node}/qemu/{vmid}/agent/network-get-interfaces"]; n > 3 {
		t.Errorf("the agent was asked %d times", n)
	}
	unchanged()
}

func TestVMsAreMadeSideBySideAndStoredAsTheyFinish(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("quick", values{"node_name": "pve2"})
	f.AddVM("held", values{"vm_id": 7001})
	release := make(chan struct{})
	done := sync.OnceFunc(func() { close(release) })
	defer done()
	f.Sim.SetHooks(pvesim.Hooks{Task: func(e pvesim.Event) {
		if e.VMID == 7001 {
			<-release
		}
	}})

	run := f.StartApply("held", "quick")
	run.WaitFor("held")
	for listed := (&testkit.Outcome{}); listed.VMs["quick"]["vm_id"] == nil; {
		select {
		case <-run.Done():
			t.Fatalf("ended while a create was held: %v", run.Wait())
		default:
			listed = f.Module(values{"_ansible_module_name": "vms_info"}).OK()
		}
	}
	run.WaitFor("Still ")
	done()
	lines := strings.Split(run.Wait().OK().Stderr, "\n")
	if !slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "Still ") && strings.Contains(line, "held") }) {
		t.Errorf("no heartbeat names the VM that was waited for: %q", lines)
	}
}

func TestAProvidersWarningIsShown(t *testing.T) {
	t.Parallel()
	f := running(t, "id01")
	f.Sim.SetNodeDown("pve3", true)
	wantIn(t, strings.Join(f.Apply("id01").Unchanged().Warnings, "\n"), "pve3")
}

func TestTheProvidersOwnVariablesServeAServerWithNoToken(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("id01")
	delete(f.Env, "TF_VAR_server_api_tokens")
	f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Token()
	f.Apply("id01").OK().Change("id01")

	delete(f.Env, "PROXMOX_VE_API_TOKEN")
	f.Sim.SetUser("ops@pve", "a long password", pvesim.ACL{"/": f.Sim.Privileges()})
	f.Env["PROXMOX_VE_USERNAME"], f.Env["PROXMOX_VE_PASSWORD"] = "ops@pve", "a long password"
	f.VMs["id01"]["cores"] = 4
	f.Apply("id01").OK()
	wantOption(t, f, "id01", "cores", "4")
}
