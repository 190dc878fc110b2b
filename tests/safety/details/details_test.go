// Package details_test checks that a plan tells every difference, and that a refusal to replace leads somewhere.
package details_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

func wantIn(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

func flat(t *testing.T) *testkit.Fleet {
	config := fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.OneServer)}}
	return testkit.NewFleet(t, testkit.FleetOptions{Config: config})
}

func configure(f *testkit.Fleet, blocks ...string) {
	f.WriteFile("config/envs/prod/guests.tf", strings.ReplaceAll(strings.Join(blocks, ";"), ";", "\n"))
}

func TestAnAdoptedVMsPlanNamesAllThatItLoses(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("home1")
	f.Sim.AddGuest(pvesim.Guest{VMID: 204, Running: true, Config: map[string]string{
		"name": "home1", "cores": "2", "memory": "2048", "scsi0": "local-zfs:20", "scsi1": "local-zfs:40",
		"net0": "virtio,bridge=vmbr0", "net2": "virtio,bridge=vmbr1", "usb0": "host=10c4:ea60",
		"startup": "order=1", "boot": "order=scsi0",
	}})
	f.Apply("home1", "--state=adopted").OK()

	planned := f.Plan("home1") // it is shown even if a token may not remove the USB device
	c := planned.Change("home1")
	if len(c.Reasons) < 25 || len(c.Details) != len(c.Reasons) || strings.Contains(planned.Stdout, "net1") {
		t.Errorf("want a detail for each reason, and none for the gap at net1, from %v", planned)
	}
	wantIn(t, planned.Table[0], "RESTART  usb0 removed (10c4:ea60); net2 removed (vmbr1); ", "harmless changes (see --diff)")

	text := f.CLI("plan", "home1", "--diff").Stdout
	wantIn(t, text, "\n  usb0 removed: {host=10c4:ea60}  [edit, restart]\n", "\n  net2 removed: {bridge=vmbr1, ",
		"\n  startup.order: 1 -> none  [edit, live]\n")
	var module struct{ Diff struct{ Prepared string } }
	checked := f.Module(values{"hosts": "home1", "_ansible_check_mode": true})
	if err := json.Unmarshal([]byte(checked.Stdout), &module); err != nil || !strings.HasPrefix(text, module.Diff.Prepared) ||
		strings.Count(module.Diff.Prepared, "  [edit, ") != len(c.Details) {
		t.Errorf("Ansible's diff is not the command's: %v\n%s", err, module.Diff.Prepared)
	}
	if diff := cmp.Diff(c.Details, checked.Change("home1").Details); diff != "" {
		t.Error(diff)
	}

	// Nothing but the last card differs from the plan that was approved.
	f.Sim.Edit(204, func(g *pvesim.Guest) { delete(g.Config, "usb0") })
	digest := f.Plan("home1").OK().Digest
	f.Sim.Edit(204, func(g *pvesim.Guest) { g.Config["net2"] = strings.Replace(g.Config["net2"], "vmbr1", "vmbr0", 1) })
	f.Apply("home1", "--approve", digest).Refused("What differs: the changes.")
}

func TestEditsAreToldFromDrift(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("a", values{"cores": 2, "memory_mb": 2048})
	f.Apply("a").OK()
	entry["cores"], entry["docker_disk_gb"], entry["tags"] = 4, 50, []string{"db"}
	f.Sim.SetRunning(100, false)
	f.Sim.Set(100, map[string]string{"memory": "4096", "cores": "3", "usb0": "host=spice", "sata0": "local-zfs:9"})
	f.Sim.SetRunning(100, true)

	refused := f.Plan("a").Refused("would lose sata0")
	got := map[string]report.Detail{}
	for _, d := range refused.Change("a").Details {
		got[d.Attribute] = d
	}
	if sata := got["sata0"]; sata.Impact != review.ImpactDetach || sata.Source != review.Drift || sata.Before == nil {
		t.Errorf("got %+v", sata)
	}
	delete(got, "sata0")
	want := map[string]report.Detail{}
	for _, d := range []report.Detail{
		{Attribute: "usb0", Before: values{"host": "spice"}, Impact: "restart", Source: "drift"},
		{Attribute: "memory_mb", Before: 4096.0, After: 2048.0, Impact: "restart", Source: "drift"},
		{Attribute: "cores", Before: 3.0, After: 4.0, Impact: "restart", Source: "edit", Note: "it overwrites drift: the state has a third value"},
		{Attribute: "scsi1.size", Before: 40.0, After: 50.0, Impact: "live", Source: "edit"},
		{Attribute: "tags", Before: []any{"nixos", "tofu"}, After: []any{"db", "nixos", "tofu"}, Impact: "live", Source: "edit"},
	} {
		want[d.Attribute] = d
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	// The restart that is owed is in no plan.
	applied := f.CLI("apply", "a", "--diff", "--allow=a:detach", "--restart=defer").OK()
	wantIn(t, applied.Stdout, "a: update (detach) [deferred]\n", "  memory_mb: 4096 -> 2048  [drift, restart]\n")
	owed := f.Plan("a").OK().Change("a").Details
	if !slices.ContainsFunc(owed, func(d report.Detail) bool {
		return d.Attribute == "restart" && d.Impact == review.ImpactRestart && strings.Contains(d.Note, "cores 3 -> 4")
	}) {
		t.Errorf("got %+v", owed)
	}
}

func TestLongValuesAreWholeAndSecretsStayHidden(t *testing.T) {
	t.Parallel()
	const long, pin = "a line of text that goes on and on\n", "90210"
	f := flat(t)
	f.Env["TF_VAR_word"], f.Env["TF_VAR_pin"] = "hunter", pin
	variables := `variable "word" { sensitive = true };variable "pin" {;type = number;sensitive = true;}`
	configure(f, variables,
		`resource "terraform_data" "pin" { input = var.pin }`,
		`resource "terraform_data" "text" { input = "first\n${nonsensitive(var.word)}\nlast" }`,
		vm("a", `description = "`+strings.Repeat(strings.ReplaceAll(long, "\n", `\n`), 9)+`end"`+
			`;initialization {;user_account { password = "swordfish" };}`))
	shows := func(args ...string) string {
		text := f.CLI(append(args, "--all", "--diff")...).Stdout + f.CLI(append(args, "--all", "--json")...).Stdout
		for _, secret := range []string{"hunter", "swordfish", pin} {
			if strings.Contains(text, secret) {
				t.Errorf("%q is in:\n%s", secret, text)
			}
		}
		return text
	}
	wantIn(t, shows("plan"), strings.Repeat(strings.ReplaceAll(long, "\n", `\n`), 9)+"end",
		`input: "first\n(sensitive)\nlast"`, "password: (sensitive)")
	f.Apply("--all").OK()
	configure(f, variables)
	wantIn(t, shows("plan"), "output: (sensitive)  [edit, destroy]", "password: (sensitive)  [edit, destroy]")
}
