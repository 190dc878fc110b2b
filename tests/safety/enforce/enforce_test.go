// Package enforce tests that a provider which misbehaves is held to the plan.
package enforce

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	rogue "fleet.vms/tests/kit/rogueprovider"
	"fleet.vms/tests/kit/testkit"
)

func TestMain(m *testing.M) {
	rogue.ServeIfPlugin()
	m.Run()
}

const web, db = "/nodes/pve1/qemu/100", "/nodes/pve1/qemu/101"

// running returns a fleet in which web (100) and db (101) run, with its provider.
func running(t *testing.T) (*testkit.Fleet, *rogue.Rogue) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	provider := rogue.Install(t, f)
	f.AddVM("web", testkit.Values{"vm_id": 100})
	f.AddVM("db", testkit.Values{"vm_id": 101})
	f.Apply("web", "db").OK()
	f.Sim.Reset()
	return f, provider
}

func calls(list ...rogue.Call) rogue.Habits { return rogue.Habits{Calls: list} }

// blocked checks that the run failed, with one error for each thing that was tried and no other.
func blocked(t *testing.T, o *testkit.Outcome, tried ...string) {
	t.Helper()
	if o.Code == 0 || len(o.Errors) != len(tried) {
		t.Fatalf("want %d errors from %v", len(tried), o)
	}
	for _, words := range tried {
		if !slices.ContainsFunc(o.Errors, func(f *fault.Fault) bool {
			return f.Summary == "Unplanned write was blocked" && strings.Contains(f.Detail, words) &&
				strings.Contains(f.Next, "vms_enforce=false")
		}) {
			t.Errorf("no error says %q: %v", words, o)
		}
	}
}

func powered(t *testing.T, f *testkit.Fleet, name string, want ...string) {
	t.Helper()
	f.Sim.WaitIdle()
	if got := f.Sim.PowerActions(name); !slices.Equal(got, want) || !f.Guest(name).Running {
		t.Errorf("%s got %v, want %v; it runs: %v", name, got, want, f.Guest(name).Running)
	}
}

func stored(t *testing.T, f *testkit.Fleet, name string) string {
	t.Helper()
	return strings.Join(strings.Fields(f.CLI("show", name, "--json").OK().Stdout), "")
}

// Releases up to 0.89.0 do this.
func TestARebootForALiveChangeIsBlocked(t *testing.T) {
	f, provider := running(t)
	provider.Set(calls(rogue.Call{When: rogue.AfterApply, Method: "POST", Path: web + "/status/reboot"}))
	f.VMs["web"]["vlan_id"] = 77
	result := f.Apply("web", "db")
	blocked(t, result, "The provider tried to reboot web (VMID 100) with POST "+web+"/status/reboot")
	if !slices.Equal(result.FailedHosts(), []string{"web"}) || result.Change("web").Status != report.Failed {
		t.Errorf("want web alone to fail: %v", result)
	}
	powered(t, f, "web")
	if !strings.Contains(stored(t, f, "web"), `"vlan_id":77`) {
		t.Errorf("the state lacks what was written: %s", stored(t, f, "web"))
	}
	// The card took the change, so no restart is owed.
	if next := f.Apply("web", "db").Unchanged(); strings.Contains(next.String(), "settl") {
		t.Errorf("the update was left open: %v", next)
	}
	powered(t, f, "web")
}

func TestWhatABlockedRebootLeavesPendingIsOwed(t *testing.T) {
	f, provider := running(t)
	provider.Set(calls(
		rogue.Call{When: rogue.AfterApply, Method: "PUT", Path: web + "/config", Form: "tablet=0&acpi=0"},
		rogue.Call{When: rogue.AfterApply, Method: "POST", Path: web + "/status/shutdown"},
	))
	f.VMs["web"]["tags"] = []string{"kept"}
	result := f.Apply("web")
	powered(t, f, "web")
	if text := fmt.Sprint(result.Errors.Err()); !strings.Contains(text, "tried to shut down web") ||
		!strings.Contains(text, "a restart is owed for acpi") || !strings.Contains(stored(t, f, "web"), `"kept"`) {
		t.Errorf("want the block, the restart that is owed, and the tag in the state: %v", result)
	}
	provider.Set(rogue.Habits{})
	if reasons := f.Plan("web").OK().Change("web").Reasons; !strings.Contains(fmt.Sprint(reasons), "owed") {
		t.Errorf("the next plan has no owed restart: %v", reasons)
	}
}

func TestEachKindOfHarmIsBlockedEvenIfTheProviderSaysNothing(t *testing.T) {
	f, provider := running(t)
	before := f.Sim.Guests()
	volume := f.Guest("web").Volume("scsi1")
	harms := map[string]rogue.Call{
		"shut down web":                {Method: "POST", Path: web + "/status/stop"},
		"reboot VMID 101":              {Method: "POST", Path: db + "/status/reset"},
		"destroy web":                  {Method: "DELETE", Path: web + "?purge=1"},
		"migrate web (VMID 100) to":    {Method: "POST", Path: web + "/migrate", Form: "target=pve2&online=1"},
		"remove the disk scsi1 of web": {Method: "PUT", Path: web + "/config", Form: "delete=tablet,scsi1"},
		"replace the disk scsi0 of":    {Method: "POST", Path: web + "/config", Form: "scsi0=local-zfs:8"},
		"shrink the disk scsi1 of":     {Method: "PUT", Path: web + "/resize", Form: "disk=scsi1&size=1G"},
		"erase the volume " + volume:   {Method: "DELETE", Path: "/nodes/pve1/storage/local-zfs/content/" + volume},
	}
	var habits rogue.Habits
	for _, c := range harms {
		c.When, c.Quiet = rogue.BeforeApply, true
		habits.Calls = append(habits.Calls, c)
	}
	provider.Set(habits)
	f.VMs["web"]["tags"] = []string{"kept"}
	result := f.Apply("web", "db")
	blocked(t, result, slices.Collect(maps.Keys(harms))...)
	if writes := f.Sim.Writes(); len(writes) != 1 || !slices.Equal(result.FailedHosts(), []string{"web"}) {
		t.Errorf("want only the tags written, and web alone to fail: %v\n%v", writes, result)
	}
	if now := f.Guest("web"); now.Volume("scsi1") != volume || now.Node != before[0].Node {
		t.Errorf("web was harmed: %+v", now)
	}
	powered(t, f, "web")
	powered(t, f, "db")
	provider.Set(rogue.Habits{})
	f.Apply("web", "db").Unchanged()
}

func TestConsentForOneDiskIsNoneForAnother(t *testing.T) {
	f, provider := running(t)
	disks := testkit.Values{"data": testkit.Values{"interface": "scsi2", "size_gb": 5}}
	f.VMs["web"]["extra_disks"] = disks
	f.Apply("web").OK()
	provider.Set(calls(rogue.Call{When: rogue.AfterApply, Method: "PUT", Path: web + "/config", Form: "delete=scsi1"}))
	delete(disks, "data")
	blocked(t, f.Apply("web", "--allow", "web:detach"), "remove the disk scsi1")
	if g := f.Guest("web"); g.Volume("scsi1") == "" || g.Volume("scsi2") != "" {
		t.Errorf("want scsi2 alone detached: %v", g.Config)
	}
}

func TestNothingIsWrittenBeforeTheApply(t *testing.T) {
	f, provider := running(t)
	ping := rogue.Call{When: rogue.Reading, Method: "POST", Path: web + "/agent/ping"}
	provider.Set(calls(ping))
	f.Plan("web").Unchanged()

	f.Sim.Reset()
	f.VMs["web"]["tags"] = []string{"never"}
	for _, quiet := range []bool{false, true} {
		note := rogue.Call{When: rogue.Reading, Method: "PUT", Path: web + "/config", Form: "description=x", Quiet: quiet}
		provider.Set(calls(note))
		blocked(t, f.Plan("web"), "Nothing may be written while a run plans")
		blocked(t, f.Apply("web"), "tried to write with PUT "+web+"/config")
	}
	f.NoWrites()
}

func TestWithoutEnforceItOnlyWarns(t *testing.T) {
	f, provider := running(t)
	provider.Set(calls(rogue.Call{When: rogue.AfterApply, Method: "POST", Path: web + "/status/reboot"}))
	f.VMs["web"]["vlan_id"] = 77
	result := f.Apply("web", "--enforce=false").OK()
	if !strings.Contains(fmt.Sprint(result.Warnings), "The provider asked to reboot web") {
		t.Errorf("want a warning: %v", result)
	}
	powered(t, f, "web", "reboot", "start")
}

// Releases from 0.89.1 to 0.94.0 skip one. A change of cloud-init is never pending, so nothing else would tell.
func TestAnAnnouncedRestartThatTheProviderSkipsIsDone(t *testing.T) {
	f, provider := running(t)
	provider.Set(rogue.Habits{SkipsRestart: true})
	f.VMs["web"]["dns_servers"] = []string{"192.0.2.53"}
	f.VMs["db"]["cores"] = 4
	if result := f.Apply("web", "db").OK(); result.Change("web").Impact != review.ImpactRestart {
		t.Errorf("no restart was announced: %v", result)
	}
	powered(t, f, "web", "shutdown", "start")
	powered(t, f, "db", "shutdown", "start")
	f.Apply("web", "db").Unchanged()
}

func TestASkippedRestartThatWeCannotDoStaysOwed(t *testing.T) {
	f, provider := running(t)
	provider.Set(rogue.Habits{SkipsRestart: true})
	f.VMs["web"]["dns_servers"] = []string{"192.0.2.53"}
	f.Sim.Inject(pvesim.Fault{Path: "/status/shutdown", Status: 403, Message: "Permission check failed", Times: pvesim.Always})
	if result := f.Apply("web"); !slices.Equal(result.FailedHosts(), []string{"web"}) {
		t.Errorf("want web to fail: %v", result)
	}
	powered(t, f, "web")
	f.Sim.ClearFaults()
	if change := f.Apply("web").OK().Change("web"); change.Action != "restart" {
		t.Errorf("want the owed restart: %+v", change)
	}
	powered(t, f, "web", "shutdown", "start")
}

func TestAGuestThatTheProviderLeavesOffIsStarted(t *testing.T) {
	f, provider := running(t)
	habits := calls(rogue.Call{When: rogue.AfterApply, Method: "POST", Path: web + "/status/shutdown"})
	habits.SkipsRestart = true
	provider.Set(habits)
	f.VMs["web"]["dns_servers"] = []string{"192.0.2.53"}
	f.Apply("web").OK()
	powered(t, f, "web", "shutdown", "start")
	f.Apply("web").Unchanged()
}

func TestADeferredRestartIsNoLicenceForOne(t *testing.T) {
	f, provider := running(t)
	provider.Set(calls(rogue.Call{When: rogue.AfterApply, Method: "POST", Path: web + "/status/reboot"}))
	f.VMs["web"]["dns_servers"] = []string{"192.0.2.53"}
	blocked(t, f.Apply("web", "--restart", "defer"), "reboot web")
	powered(t, f, "web")
	provider.Set(rogue.Habits{})
	f.Apply("web").OK()
	powered(t, f, "web", "shutdown", "start")
}

func TestNeitherTheStateNorTheOutputShowsTheGateway(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	provider := rogue.Install(t, f)
	f.AddVM("web")
	result := f.Apply("web").OK()
	endpoint, token := provider.Given()
	if endpoint == f.Sim.Endpoint() || token == f.Sim.Token() || !strings.HasPrefix(endpoint, "https://127.0.0.1:") {
		t.Fatalf("the provider was given %s and %s", endpoint, token)
	}
	f.Env["TF_CLI_CONFIG_FILE"] = testkit.CLIConfig(t)
	state := f.Tofu(testkit.TofuVersions[0]).Run("state", "pull").Stdout
	if !strings.Contains(state, "proxmox_virtual_environment_vm") {
		t.Fatalf("got no state: %s", state)
	}
	all := result.Stdout + result.Stderr + state
	for _, trace := range []string{strings.Trim(endpoint[len("https:"):], "/"), token[strings.LastIndex(token, "=")+1:]} {
		if strings.Contains(all, trace) {
			t.Errorf("%s is in %s", trace, all)
		}
	}
}
