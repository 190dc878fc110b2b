package crash_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/testkit"
)

// These tests roll a new template through the guests a, b and c.

const (
	members = `for_each = toset(["a", "b", "c"])`
	vmBlock = "proxmox_virtual_environment_vm.vm"
)

// lines puts each part of a block's body on a line of its own.
func lines(text string) string { return "\n" + strings.ReplaceAll(text, ";", "\n") + "\n" }

func clonesOf(source string, more ...string) string {
	return lines(`resource "proxmox_virtual_environment_vm" "vm" {;` + members +
		`;name = each.key;node_name = "pve1";` +
		"clone {;vm_id = " + source + `;};agent {;enabled = true;timeout = "1s";};` + strings.Join(more, ";") + ";}")
}

const createsFirst = "lifecycle { create_before_destroy = true }"

// companions are flat blocks, in each of the ways in which one can be tied to its guest.
var companions = lines(`resource "proxmox_haresource" "ha" {;for_each = ` + vmBlock +
	`;resource_id = "vm:${each.value.vm_id}";lifecycle { replace_triggered_by = [` + vmBlock + `[each.key].id] };};` +
	`resource "proxmox_virtual_environment_firewall_options" "fw" {;` + members + `;node_name = "pve1";vm_id = ` +
	vmBlock + `[each.key].vm_id;input_policy = "REJECT";` +
	`lifecycle { replace_triggered_by = [` + vmBlock + `[each.key]] };};` +
	`resource "proxmox_pool_membership" "pool" {;` + members + `;pool_id = "blue";` +
	`vm_id = ` + vmBlock + `[each.key].vm_id;};` +
	`resource "terraform_data" "further" {;` + members + `;triggers_replace = proxmox_haresource.ha[each.key].id;}`)

// rollDue returns a fleet whose guests run, and whose var.value has then gone from 9000 to 9001.
func rollDue(t *testing.T, resources string) *testkit.Fleet {
	t.Helper()
	f := ownFleet(t, testkit.OneServer+`variable "value" {}`+resources, pvesim.Options{})
	f.Sim.AddPool("blue")
	for _, vmid := range []int{9000, 9001} {
		f.Sim.AddGuest(pvesim.Guest{VMID: vmid, Config: map[string]string{
			"template": "1", "agent": "1", "scsi0": "local-zfs:4", "net0": "virtio,bridge=vmbr0",
		}})
	}
	f.Vars["value"] = 9000
	f.Apply("--all").OK()
	f.Sim.WaitIdle()
	f.Sim.Reset()
	f.Vars["value"] = 9001
	return f
}

// replacing adds the consent to replace each of the three, with all that goes with it.
func replacing(args ...string) []string {
	consent := []string{"a:replace,b:replace,c:replace"}
	for _, name := range []string{"a", "b", "c"} {
		consent = append(consent, fmt.Sprintf(`terraform_data.further["%s"]:replace`, name))
	}
	return append(args, "--allow="+strings.Join(consent, ","))
}

// silenceOnStart has the agent of one guest stay silent once it is started.
func silenceOnStart(f *testkit.Fleet, name string) (mend func()) {
	f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) {
		if e.Name == name && e.Action == "start" {
			f.Sim.SetAgent(name, pvesim.Agent{Silent: true})
		}
	}})
	return func() {
		f.Sim.SetHooks(pvesim.Hooks{})
		f.Sim.SetAgent(name, pvesim.Agent{})
	}
}

// powerOrder wants the guests to have gone down and come up just so, as in "-a +a".
func powerOrder(t *testing.T, f *testkit.Fleet, want string) {
	t.Helper()
	var got []string
	for _, e := range f.Sim.Events(pvesim.Power) {
		sign := "-"
		if e.Action == "start" {
			sign = "+"
		}
		got = append(got, sign+e.Name)
	}
	if got := strings.Join(slices.Compact(got), " "); got != want {
		t.Errorf("the order was %q, want %q", got, want)
	}
}

const oneByOne = "-a +a -b +b -c +c"

func stoppedAtB(t *testing.T, o *testkit.Outcome) {
	t.Helper()
	const sentence = "The roll stopped. Done: a. Failed: b. Not touched: c."
	want := &report.Roll{Done: []string{"a"}, Failed: []string{"b"}, Untouched: []string{"c"}}
	if fmt.Sprint(o.Roll) != fmt.Sprint(want) || !strings.Contains(o.Msg, sentence) {
		t.Fatalf("got the roll %v from %v", o.Roll, o)
	}
	for name, host := range o.Hosts {
		if host.Failed != (name != "a") || host.Failed != strings.Contains(host.Msg, sentence) {
			t.Errorf("%s: got %+v", name, host)
		}
	}
}

func hasCompanions(t *testing.T, f *testkit.Fleet, names ...string) {
	t.Helper()
	f.Sim.WaitIdle()
	for _, name := range names {
		g := f.Guest(name)
		if !g.HA || g.Pool != "blue" || !strings.Contains(fmt.Sprint(f.Sim.Firewall(g.VMID)), "REJECT") {
			t.Errorf("%s lacks a companion: %+v, %+v", name, g, f.Sim.Firewall(g.VMID))
		}
	}
}

// wholeOnly is for the variants that a sample leaves out.
func wholeOnly(t *testing.T) {
	t.Helper()
	if !testkit.Whole() {
		t.Skip("only in the whole suite")
	}
}

func TestAStoppedRollLeavesEachGuestItsCompanions(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"--all", "a,b,c"} {
		t.Run(hosts, func(t *testing.T) {
			if hosts != "--all" {
				wholeOnly(t)
			}
			f := rollDue(t, clonesOf("var.value")+companions)
			mend := silenceOnStart(f, "b")
			o := f.Apply(replacing(hosts)...)
			stoppedAtB(t, o)
			says(t, o, "VM did not come back", "Replace skipped", "b did not come back from its replace")
			hasCompanions(t, f, "a", "b", "c")
			powerOrder(t, f, "-a +a -b +b")
			says(t, f.Apply(replacing("c")...), "Replace skipped", "b:down")

			mend()
			f.Apply(replacing(hosts)...).OK()
			hasCompanions(t, f, "a", "b", "c")
			powerOrder(t, f, oneByOne)
			f.TofuPlansNoChange()
		})
	}
}

func TestWhatDependsOnAllGuestsDoesNotHoldUpTheRoll(t *testing.T) {
	t.Parallel()
	shared := lines(`resource "terraform_data" "all" {;triggers_replace = [for vm in ` + vmBlock + ` : vm.id];}`)
	wholeBlock := strings.Replace(companions, vmBlock+"[each.key]]", vmBlock+"]", 1)
	for name, config := range map[string]string{
		"destroy first": clonesOf("var.value") + shared + wholeBlock,
		"create first":  clonesOf("var.value", createsFirst) + shared + companions,
	} {
		t.Run(name, func(t *testing.T) {
			wholeOnly(t)
			f := rollDue(t, config)
			args := replacing("--all", "--allow=terraform_data.all:replace")
			mend := silenceOnStart(f, "b")
			o := f.Apply(args...)
			stoppedAtB(t, o)
			hasCompanions(t, f, "c")
			if name == "destroy first" {
				hasCompanions(t, f, "a")
				says(t, o, "destroyed before that was known: terraform_data.all.")
			}
			mend()
			f.Apply(args...).OK()
			hasCompanions(t, f, "a", "b", "c")
			f.TofuPlansNoChange()
		})
	}
}

func TestAStoppedRollOfRestartsSaysHowFarItGot(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf("9000", "cpu { cores = var.value - 8998 }"))
	silenceOnStart(f, "b")
	o := f.Apply("a,b,c")
	stoppedAtB(t, o)
	says(t, o, "Restart skipped", "b did not come back from its restart")
	says(t, f.CLI("apply", "a,b,c"), "The roll stopped. Done: none. Failed: b. Not touched: c.")
}

func TestAReplaceThatWasKilledCountsAsDown(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string]string{
		"shut down": "/shutdown", "destroyed": "/qemu/*", "made": "/clone", "started": "/start",
	} {
		t.Run(name, func(t *testing.T) {
			if name != "destroyed" {
				wholeOnly(t)
			}
			f := rollDue(t, clonesOf("var.value"))
			ending := strings.Replace(ending, "*", fmt.Sprint(f.Guest("b").VMID), 1)
			killAfter(t, f, 1, ending, replacing("b")...)
			f.Sim.WaitIdle()
			f.Sim.SetAgent("b", pvesim.Agent{Silent: true})
			failsAlone(t, f.Apply(replacing("a")...), "a", "Replace skipped", "b:down")
			f.Sim.SetAgent("b", pvesim.Agent{})
			f.Apply(replacing("a,b,c")...).OK()
			powerOrder(t, f, "-b +b -a +a -c +c")
			if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
				t.Errorf("a plan still warns: %q", o.Warnings)
			}
		})
	}
}

func TestConsentGivesUpAGuestThatIsGone(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf("var.value"))
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/clone", Status: 403})
	failsAlone(t, f.Apply(replacing("a")...), "a")
	failsAlone(t, f.Apply(replacing("b")...), "b", "Replace skipped")
	f.Apply(replacing("b", "--allow=a:down")...).OK()
	f.Apply(replacing("c")...).OK()
}

func TestAGuestWhoseReplaceIsUndoneIsStartedAgain(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf("var.value", "lifecycle { ignore_changes = [started] }"))
	killAfter(t, f, 1, "/shutdown", replacing("a")...)
	f.Vars["value"] = 9000
	says(t, f.Apply("a").OK(), "left it down in its replace")
	powerOrder(t, f, "-a +a")
}

// sickService answers vms_ready for each guest but those that are stored in sick.
func sickService(t *testing.T) (flags []string, sick *sync.Map) {
	sick = &sync.Map{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, is := sick.Load(r.URL.Path[1:]); is {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return []string{"--ready=" + server.URL + "/{name}", "--ready-timeout=300ms"}, sick
}

func TestANewGuestKeepsItsPlaceUntilItIsReady(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf("var.value"))
	ready, sick := sickService(t)
	sick.Store("b", true)
	o := f.Apply(replacing(append(ready, "a,b,c")...)...)
	stoppedAtB(t, o)
	if c := o.Change("b"); c.Status != report.Applied || !c.Unready {
		t.Errorf("got %+v", c)
	}
	failsAlone(t, f.Apply(replacing(append(ready, "c")...)...), "c", "Replace skipped")
	failsAlone(t, f.Apply(replacing("c", "--ready=agent")...), "c", "Replace skipped", "this run has another vms_ready")
	failsAlone(t, f.Apply(replacing("c")...), "c", "Replace skipped", "b:down")
	sick.Clear()
	f.Apply(replacing(append(ready, "c")...)...).OK()
	powerOrder(t, f, oneByOne)
}

func TestANewGuestOfAKilledRunHasToBeReady(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf("var.value"))
	ready, sick := sickService(t)
	sick.Store("b", true)
	killAfter(t, f, 1, "/start", replacing(append(ready, "b")...)...)
	failsAlone(t, f.Apply(replacing(append(ready, "a")...)...), "a", "Replace skipped")
	says(t, f.Apply(replacing(append(ready, "a,b,c")...)...), "Done: none. Failed: b. Not touched: a, c.")
	failsAlone(t, f.Apply(replacing(append(ready, "a")...)...), "a", "Replace skipped")
	sick.Clear()
	f.Apply(replacing(append(ready, "a,b,c")...)...).OK()
	powerOrder(t, f, "-b +b -a +a -c +c")
}

func TestAStoppedRollOfRebuildsSaysHowFarItGot(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf("9000", `disk {;datastore_id = "local-zfs";interface = "scsi0";size = 4;}`))
	ready, sick := sickService(t)
	sick.Store("b", true)
	o := f.Apply(append(ready, "a,b,c", "--state=rebuilt", "--allow=a:rebuild,b:rebuild,c:rebuild")...)
	stoppedAtB(t, o)
	says(t, o, "Rebuild skipped", "b did not come back from its rebuild")
}

func TestTheOldGuestStaysUntilTheNewOneIsBack(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"ready", "agent"} {
		t.Run(by, func(t *testing.T) {
			args, sick := sickService(t)
			if by == "agent" {
				wholeOnly(t)
				args = nil
			}
			config := clonesOf("var.value", createsFirst)
			if testkit.Whole() {
				config += companions
			}
			f := rollDue(t, config)
			args = replacing(append(args, "a,b,c")...)
			sick.Store("b", true)
			mend := silenceOnStart(f, "b")
			o := f.Apply(args...)
			stoppedAtB(t, o)
			says(t, o, "Old guest was kept")
			says(t, f.Apply(args...), "Replace skipped")
			powerOrder(t, f, "+a -a +b")
			sick.Clear()
			mend()
			f.Apply(args...).OK()
			if got := len(f.Sim.Guests()); got != 5 {
				t.Errorf("there are %d guests, want three and the templates", got)
			}
			f.TofuPlansNoChange()
		})
	}
}

func templates(repeat, vmid string) string {
	return lines(`resource "proxmox_virtual_environment_vm" "base" {;` + repeat + `;node_name = "pve1";` +
		`template = true;started = false;name = "base-${` + vmid + `}";vm_id = ` + vmid +
		`;disk {;datastore_id = "local-zfs";interface = "scsi0";};network_device {};}`)
}

func TestARollAlongWithItsTemplate(t *testing.T) {
	t.Parallel()
	const base = "proxmox_virtual_environment_vm.base"
	for name, c := range map[string]struct{ config, consent string }{
		"replaced": {templates("", "var.value - 500") + clonesOf(base+".vm_id"), base + ":replace"},
		"an image": {
			lines(`resource "proxmox_download_file" "image" {;node_name = "pve1";datastore_id = "local";` +
				`content_type = "import";file_name = "base.qcow2";url = "https://example.com/${var.value}.qcow2";};` +
				`resource "proxmox_virtual_environment_vm" "vm" {;` + members + `;name = each.key;node_name = "pve1";` +
				`disk {;datastore_id = "local-zfs";interface = "scsi0";` +
				`import_from = proxmox_download_file.image.id;};` +
				`lifecycle { replace_triggered_by = [proxmox_download_file.image] };}`),
			"proxmox_download_file.image:replace",
		},
		"one leaves, and another comes": {
			templates(`for_each = toset([tostring(var.value - 500)])`, "each.key") +
				clonesOf(base+`["${var.value - 500}"].vm_id;full = false`),
			base + `["8500"]:destroy`,
		},
		"each linked clone has its own": {
			templates("for_each = { a = 100, b = 200, c = 300 }", "var.value - each.value") +
				clonesOf(base+"[each.key].vm_id;full = false"),
			base + `["a"]:replace,` + base + `["b"]:replace,` + base + `["c"]:replace`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wholeOnly(t)
			f := rollDue(t, c.config+companions)
			f.Apply(replacing("--all", "--allow="+c.consent)...).OK()
			powerOrder(t, f, oneByOne)
			hasCompanions(t, f, "a", "b", "c")
			f.TofuPlansNoChange()
		})
	}
}

func TestARollThatCannotBePacedIsRefused(t *testing.T) {
	const base = "proxmox_virtual_environment_vm.base"
	f := rollDue(t, templates("", "var.value - 500")+clonesOf(base+".vm_id;full = false"))
	args := replacing("--all", "--allow="+base+":replace")
	f.Plan(append(args, "--max-down=2")...).Refused("Too many guests would be down", "a, b and c", "vms_max_down to 3")
	f.NoWrites()
	if testkit.Whole() {
		f.Apply(append(args, "--max-down=3")...).OK()
		f.TofuPlansNoChange()
	}
}

// ofKind returns guests of one kind, which a new var.value replaces.
func ofKind(kind string) string {
	blocks := map[string]string{
		"blank": `resource "proxmox_virtual_environment_vm" "vm" {;name = each.key;agent { enabled = true }`,
		"keyed": `resource "proxmox_cloned_vm" "vm" {;name = each.key;clone = { source_vm_id = var.value }`,
		"container": `resource "proxmox_virtual_environment_container" "vm" {;unprivileged = true;` +
			`initialization { hostname = each.key };disk { datastore_id = "local-zfs" };` +
			`operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }`,
	}
	return lines(version + ";" + blocks[kind] + ";" + members + `;node_name = "pve1";` + byVersion + ";}")
}

func TestEveryKindOfGuestIsPaced(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"blank", "keyed", "container"} {
		t.Run(name, func(t *testing.T) {
			wholeOnly(t)
			f := rollDue(t, ofKind(name))
			if name == "blank" { // It has no system yet.
				silenceOnStart(f, "a")
			}
			f.Apply(replacing("--all")...).OK()
			powerOrder(t, f, oneByOne)
			f.Apply("--all").Unchanged()
		})
	}
}

func TestAGuestWhoseDestroyFailsAfterItsShutdownStopsTheRoll(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf("var.value"))
	f.Sim.Inject(pvesim.Fault{Method: "DELETE", VMID: f.Guest("b").VMID, Status: 403, Times: pvesim.Always})
	stoppedAtB(t, f.Apply(replacing("a,b,c")...))
	failsAlone(t, f.Apply(replacing("c")...), "c", "Replace skipped")
	f.Sim.ClearFaults()
	f.Apply(replacing("a,b,c")...).OK()
	powerOrder(t, f, oneByOne)
}

func TestAKilledReplaceHoldsUpARebuildAndARestart(t *testing.T) {
	wholeOnly(t)
	f := rollDue(t, clonesOf(`each.key == "a" ? var.value : 9000`,
		`cpu { cores = each.key == "c" ? var.value - 8998 : 1 }`,
		`disk {;datastore_id = "local-zfs";interface = "scsi0";size = 4;}`))
	killAfter(t, f, 1, "/clone", replacing("a,b,c")...)
	f.NewHome()
	failsAlone(t, f.Apply("b", "--state=rebuilt", "--allow=b:rebuild"), "b", "Rebuild skipped", "a:down")
	failsAlone(t, f.Apply("c"), "c", "Restart skipped", "a:down")
	f.Apply(replacing("a,b,c")...).OK()
	powerOrder(t, f, "-a +a -c +c")
}

func TestAKilledReplaceOfEveryKindCountsAsDown(t *testing.T) {
	t.Parallel()
	for name, endings := range map[string][]string{
		"keyed":     {"/shutdown"}, // One whose create is killed has to be adopted.
		"container": {"/shutdown", "/lxc", "/start"},
	} {
		for _, ending := range endings {
			t.Run(name+ending, func(t *testing.T) {
				wholeOnly(t)
				f := rollDue(t, ofKind(name))
				killAfter(t, f, 1, ending, replacing("--all")...)
				f.Sim.WaitIdle()
				f.NewHome()
				if ending != "/start" {
					failsAlone(t, f.Apply(replacing("b")...), "b", "Replace skipped", "a:down")
				}
				f.Apply(replacing("--all")...).OK()
				powerOrder(t, f, oneByOne)
				f.Apply("--all").Unchanged()
			})
		}
	}
}
