package details_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func vm(name, arguments string) string {
	if !strings.Contains(arguments, "node_name") {
		arguments += `;node_name = "pve1"`
	}
	return fmt.Sprintf(`resource "proxmox_virtual_environment_vm" %[1]q {;name = %[1]q;started = false;%s;}`, name, arguments)
}

func container(name, arguments string) string {
	return fmt.Sprintf(`resource "proxmox_virtual_environment_container" %[1]q {;node_name = "pve1";started = false;`+
		`initialization { hostname = %[1]q };operating_system { template_file_id = %q };%s;}`, name, pvesim.ContainerTemplate, arguments)
}

func userData(id string) string { return `initialization { user_data_file_id = ` + id + ` }` }

const (
	rootDisk   = `disk {;datastore_id = "local-zfs";size = 8;}`
	mountPoint = `;mount_point {;volume = "local-zfs";size = "4G";path = "/data";}`
)

// Each row's edit replaces its guest, which has the ignore_changes in had. The refusal must offer want.
var replacements = []struct {
	name                     string
	block                    func(name, arguments string) string
	before, after, had, want string
}{
	{"template", vm, `clone { vm_id = 9000 }`, `clone { vm_id = 9001 }`, "", "clone[0].vm_id"},
	{"now-a-clone", vm, ``, `clone { vm_id = 9000 }`, "", "clone"},
	{"snippet", vm, userData(`"local:snippets/user.yaml"`), userData(`"local:snippets/${terraform_data.late.id}"`),
		"", "initialization[0].user_data_file_id"},
	{"first-snippet", vm, ``, userData(`"local:snippets/user.yaml"`), "", "initialization"},
	{"two", vm, `vm_id = 700`, `vm_id = 701;node_name = "pve2"`, "tags", "tags, node_name, vm_id"},
	{"tpm", vm, `tpm_state { version = "v2.0" }`, `tpm_state { version = "v1.2" }`, "", "tpm_state[0].version"},
	{"unprivileged", container, rootDisk, rootDisk + ";unprivileged = true", "", "unprivileged"},
	{"mounted", container, rootDisk, rootDisk + mountPoint, "", "mount_point"},
}

func ignoring(list string) string { return ";lifecycle { ignore_changes = [" + list + "] }" }

func refusalOf(t *testing.T, o *testkit.Outcome, name string) *fault.Fault {
	t.Helper()
	i := slices.IndexFunc(o.Errors, func(f *fault.Fault) bool {
		return strings.HasSuffix(f.Address, "."+name) && strings.Contains(f.Detail, "would be replaced")
	})
	if i < 0 {
		t.Fatalf("want a refusal to replace %s from %v", name, o)
	}
	return o.Errors[i]
}

func TestTheOfferedIgnoreChangesKeepsTheGuest(t *testing.T) {
	t.Parallel()
	f := flat(t)
	f.Sim.AddFile("local:snippets/user.yaml")
	for _, vmid := range []int{9000, 9001} {
		f.Sim.AddGuest(pvesim.Guest{VMID: vmid, Config: map[string]string{"template": "1", "scsi0": "local-lvm:8"}})
	}
	const late = `resource "terraform_data" "late" {}`
	before, edited, advised := []string{}, []string{late}, []string{late}
	for _, r := range replacements {
		before = append(before, r.block(r.name, r.before+ignoring(r.had)))
		edited = append(edited, r.block(r.name, r.after+ignoring(r.had)))
		advised = append(advised, r.block(r.name, r.after+ignoring(r.want)))
	}
	configure(f, before...)
	f.Apply("--all", "--parallelism=16").OK()

	configure(f, edited...)
	refused := f.Plan("--all").Refused("initialization[0].user_data_file_id (", "clone[0].vm_id (9000 -> 9001)")
	for _, r := range replacements {
		wantIn(t, refusalOf(t, refused, r.name).Next, "guests.tf line", "\n  lifecycle { ignore_changes = ["+r.want+"] }\n")
	}
	wantIn(t, strings.Join(refused.Table, "\n"), "note: with migrate = true")

	configure(f, advised...)
	f.Sim.Reset()
	f.Apply("--all").OK()
	f.NoWrites()
	f.Tofu(testkit.TofuVersions[0]).Run("plan", "-detailed-exitcode").OK()
}

func TestNoIgnoreChangesIsOfferedWhereItKeepsNothing(t *testing.T) {
	t.Parallel()
	f := flat(t)
	write := func(n int) {
		configure(f, fmt.Sprintf(`resource "terraform_data" "trigger" { input = %d }`, n),
			vm("a", fmt.Sprintf(`vm_id = %d;lifecycle { replace_triggered_by = [terraform_data.trigger] }`, n)))
	}
	write(700)
	f.Apply("--all").OK()
	write(701)
	refused := f.Plan("--all").Refused("vm_id (700 -> 701) forces it, and its replace_triggered_by has fired")
	if strings.Contains(refused.Msg, "ignore_changes") {
		t.Error(refused.Msg)
	}
}

func TestTheStartersUserIsToldWhatToWriteInTheTfvars(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	entry := f.AddVM("a")
	f.Apply("a").OK()
	entry["vm_id"] = 900
	f.Plan("a").Refused("set vm_id in its entry to 100", "modules/vm/main.tf line", "ignore_changes = [vm_id]")
	if builtIn := f.Plan("a", "--starter").Refused("set vm_id in its entry to 100"); strings.Contains(builtIn.Msg, "lifecycle") {
		t.Error(builtIn.Msg)
	}
	entry["vm_id"] = 100
	f.Plan("a").Unchanged()

	f.Tofu(testkit.TofuVersions[0]).Run("taint", `module.vm["a"].proxmox_virtual_environment_vm.this`).OK()
	if tainted := f.Plan("a").Refused("it is tainted", "vms_allow=a:forget"); strings.Contains(tainted.Msg, "ignore_changes") {
		t.Error(tainted.Msg)
	}
	f.Sim.Reset()
	f.Apply("a", "--state=forgotten", "--allow=a:forget").OK()
	f.Apply("a", "--state=adopted").OK()
	f.Plan("a").Unchanged()
	f.NoWrites()
}
