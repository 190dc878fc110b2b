package records_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestAnUnsettledCreateIsFinished(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"create-made", "clone", "container"} {
		t.Run(fixture, func(t *testing.T) {
			f := open(t, fixture)
			made, volumes := f.Guest("a"), f.Sim.Volumes()
			wantListed(t, f, "unsettled create")
			wantWords(t, f.Plan("--all").OK(), "Unsettled change", "the-release")
			f.NoWrites()

			f.Apply("--all").OK()
			wantPower(t, f, "a", "start")
			if now := f.Guest("a"); now.VMID != made.VMID || !slices.Equal(f.Sim.Volumes(), volumes) {
				t.Errorf("a is now VMID %d, and the volumes are %v, not %v", now.VMID, f.Sim.Volumes(), volumes)
			}
			if cores := f.Guest("a").Config["cores"]; fixture == "clone" && cores != "4" {
				t.Errorf("the clone has %q cores", cores)
			}
			wantFinished(t, f, "a")
		})
	}
}

func TestACreateThatNeverArrivedIsMadeUnderItsVMID(t *testing.T) {
	f := open(t, "create-not-made")
	wantListed(t, f, "unsettled create")
	f.Apply("a").OK()
	if g := f.Guest("a"); g.VMID != 100 {
		t.Errorf("a has VMID %d", g.VMID)
	}
	wantFinished(t, f, "a")
}

func TestAnUnsettledCreateDoesNotTakeAStranger(t *testing.T) {
	f := open(t, "create-not-made")
	f.Sim.AddVM(100, "a")
	if o := f.Apply("a"); o.Code != 1 && o.Code != 3 {
		t.Errorf("want a failure from %v", o)
	}
	f.NoWrites()
}

func TestDeferredRestartsAreDone(t *testing.T) {
	f := open(t, "restart-deferred")
	wantListed(t, f, "restart owed", "restart owed")
	wantWords(t, f.Plan("a", "b").OK(), "restart owed for cores 2 -> 4", "192.0.2.54")
	f.NoWrites()

	f.Apply("a", "b").OK()
	wantDeferredDone(t, f)
}

func TestADeferredRestartThatIsRefusedGoesBack(t *testing.T) {
	f := open(t, "restart-deferred")
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/status/start") && f.Guest("a").Config["cores"] == "4" {
			f.Sim.Inject(pvesim.Fault{Path: "/status/start", When: pvesim.InTask, Message: "kvm: no way"})
		}
	}})
	f.Sim.Set(f.Guest("a").VMID, map[string]string{"smp": "1"}) // someone else's, and pending too
	wantWords(t, f.Apply("a").HostFailed("runs on its old settings again (cores)"), "an earlier release wrote")
	if g := f.Guest("a"); !g.Running || g.Config["cores"] != "2" || g.Config["smp"] != "1" {
		t.Errorf("got %+v", g)
	}
	wantWords(t, f.Plan("a").OK(), "cores 2 -> 4")
}

func wantDeferredDone(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	wantPower(t, f, "a", "shutdown", "start")
	wantPower(t, f, "b", "shutdown", "start")
	cores, nameserver := f.Guest("a").Config["cores"], f.Guest("b").Booted("nameserver")
	if cores != "4" || nameserver != "192.0.2.54" {
		t.Errorf("a has %s cores, and b booted with the nameserver %s", cores, nameserver)
	}
	wantFinished(t, f, "a", "b")
}

func TestADeferredRestartOutlastsARunForAnotherHost(t *testing.T) {
	f := open(t, "restart-deferred")
	f.Apply("a").OK()
	wantPower(t, f, "b")
	wantListed(t, f, "", "restart owed")
	f.Apply("b").OK()
	wantDeferredDone(t, f)
}

func TestADeferredRestartLapsesWithARestartByHand(t *testing.T) {
	f := open(t, "restart-deferred")
	for _, g := range f.Sim.Guests() {
		f.Sim.SetRunning(g.VMID, false)
		f.Sim.SetRunning(g.VMID, true)
	}
	f.Apply("a", "b").Unchanged()
	f.NoWrites()
	wantFinished(t, f, "a", "b")
}

func TestAVMThatWasLeftOffIsStarted(t *testing.T) {
	f := open(t, "restart-left-off")
	f.Apply("a").OK()
	wantPower(t, f, "a", "start")
	wantPower(t, f, "b")
	if cores := f.Guest("a").Config["cores"]; cores != "4" {
		t.Errorf("a has %s cores", cores)
	}
	wantFinished(t, f, "a", "b")
}

func TestAVMThatWasLeftOffIsStartedUnderARenamedServer(t *testing.T) {
	f := open(t, "restart-left-off")
	f.RenameServer("pve", "lab")
	f.Apply("a", "b").OK()
	wantPower(t, f, "a", "start")
	wantPower(t, f, "b")
	wantFinished(t, f, "a", "b")
}

func TestAnUnsettledCreateIsNotMadeAgainOnAnotherServer(t *testing.T) {
	f := open(t, "create-made")
	other := f.AddServer("lab", pvesim.Options{})
	f.VMs["a"]["server"] = "lab"
	wantWords(t, f.Apply("a"), "VM may exist on another server")
	f.NoWrites()
	if writes := other.Writes(); len(writes) > 0 {
		t.Errorf("the other server got %v", writes)
	}
}

func TestAKilledDestroyIsFinished(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"destroy-stopped", "destroy-done"} {
		t.Run(fixture, func(t *testing.T) {
			f := open(t, fixture)
			wantListed(t, f, "unsettled delete", "")
			f.Apply("a", "--state=absent", "--allow=a:destroy").OK()
			wantPower(t, f, "b")
			wantFinished(t, f, "b")
		})
	}
}

func TestAnOutcomeThatWasNotSavedIsRecovered(t *testing.T) {
	f := open(t, "outcome-not-saved")
	if o := f.Tofu(testkit.TofuVersions[0]).Run("state", "list").OK(); strings.Contains(o.Stdout, `"b"`) {
		t.Fatalf("the stored state should lack b: %v", o)
	}
	wantListed(t, f, "", "")
	wantWords(t, f.Apply("b").OK(), `Recovered module.vm["b"]`)
	f.NoWrites()
	wantFinished(t, f, "a", "b")
}

func TestTheHistoryIsListedRestoredAndContinued(t *testing.T) {
	f := open(t, "history")
	wantHistory(t, f, "1 the-release", "2 the-release", "3 the-release")
	wantWords(t, f.CLI("show", "a").OK(), "on_boot = false")

	wantWords(t, f.CLI("state", "restore", "1", "--check"), "b:forget")
	f.CLI("state", "restore", "2", "--who=today").OK()
	wantWords(t, f.CLI("show", "a").OK(), "on_boot = true")
	wantHistory(t, f, "1 the-release", "2 the-release", "3 the-release", "4 today")

	f.Apply("a", "b").Unchanged()
	f.NoWrites()
	wantFinished(t, f, "a", "b")
}

func TestRecordsInPostgres(t *testing.T) {
	f := open(t, "postgres")
	wantListed(t, f, "restart owed", "unsettled create")
	wantHistory(t, f, "1 the-release", "2 the-release")
	f.Apply("a", "b").OK()
	wantPower(t, f, "a", "shutdown", "start")
	wantPower(t, f, "b", "start")
	wantFinished(t, f, "a", "b")
}

// resource is what `fleet-vms list --json` says of one object.
type resource struct {
	Address string   `json:"address"`
	VMID    int      `json:"vm_id"`
	Notes   []string `json:"notes"`
}

func list(t *testing.T, f *testkit.Fleet) []resource {
	t.Helper()
	var answer struct{ Resources []resource }
	must(t, json.Unmarshal([]byte(f.CLI("list", "--json").OK().Stdout), &answer))
	return answer.Resources
}

// wantListed takes the notes of each object, in the order of their addresses.
func wantListed(t *testing.T, f *testkit.Fleet, want ...string) {
	t.Helper()
	resources := list(t, f)
	slices.SortFunc(resources, func(a, b resource) int { return strings.Compare(a.Address, b.Address) })
	var got []string
	for _, r := range resources {
		got = append(got, strings.Join(r.Notes, ", "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the list has %+v, want the notes %q", resources, want)
	}
}

// wantFinished fails the test unless Proxmox and the state have exactly these guests,
// each of them running as configured, and neither we nor tofu find anything left to do.
func wantFinished(t *testing.T, f *testkit.Fleet, names ...string) {
	t.Helper()
	f.Sim.WaitIdle()
	guests := slices.DeleteFunc(f.Sim.Guests(), func(g pvesim.Guest) bool { return g.Config["template"] == "1" })
	nameOf := map[int]string{}
	for _, g := range guests {
		nameOf[g.VMID] = g.Name()
		if !g.Running || len(g.Pending) > 0 || g.Config["lock"] != "" {
			t.Errorf("%s: running %v, pending %v, lock %q", g.Name(), g.Running, g.Pending, g.Config["lock"])
		}
	}
	if got := slices.Sorted(maps.Values(nameOf)); !slices.Equal(got, names) {
		t.Fatalf("Proxmox has %q, want %q", got, names)
	}
	for _, volume := range f.Sim.Volumes() {
		if _, owned := f.Sim.Guest(volume.VMID); !owned {
			t.Errorf("%s belongs to no guest", volume.ID)
		}
	}

	resources := list(t, f)
	if len(resources) != len(guests) {
		t.Errorf("the state has %+v", resources)
	}
	for _, r := range resources {
		if nameOf[r.VMID] == "" || len(r.Notes) > 0 {
			t.Errorf("the state has %+v", r)
		}
		wantWords(t, f.CLI("show", r.Address).OK(), fmt.Sprintf("name = %q", nameOf[r.VMID]))
	}
	if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("a plan still warns: %q", o.Warnings)
	}
	f.TofuPlansNoChange()
}

// wantHistory takes each version's number and author.
func wantHistory(t *testing.T, f *testkit.Fleet, want ...string) {
	t.Helper()
	var answer struct {
		Versions []struct {
			Version int
			Who     string
		}
	}
	must(t, json.Unmarshal([]byte(f.CLI("state", "history", "--json").OK().Stdout), &answer))
	var got []string
	for _, v := range answer.Versions {
		got = append(got, fmt.Sprint(v.Version, " ", v.Who))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the history is %q, want %q", got, want)
	}
}

func wantPower(t *testing.T, f *testkit.Fleet, name string, want ...string) {
	t.Helper()
	if got := f.Sim.PowerActions(name); !slices.Equal(got, want) {
		t.Errorf("%s felt %q, want %q", name, got, want)
	}
}

func wantWords(t *testing.T, o *testkit.Outcome, words ...string) {
	t.Helper()
	// In JSON an arrow and a quote are escaped.
	text := strings.NewReplacer(`\u003e`, ">", `\"`, `"`).Replace(o.Stdout + o.Stderr)
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q from %v", word, o)
		}
	}
}
