package rules

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/collection"
	"fleet.vms/internal/validate"
	"fleet.vms/tests/kit/testkit"
)

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		names = append(names, path)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

// validated runs validate with no secret, and wants just these faults, each as FILE:LINE SUMMARY.
func validated(t *testing.T, f *testkit.Fleet, want ...string) (res validate.Result) {
	t.Helper()
	delete(f.Env, "TF_ENCRYPTION")
	f.Env["TF_VAR_server_api_tokens"], f.Env["FLEET_VMS_REQUIRED_ENV"] = "", "NOT_SET"
	before := filesIn(t, f.ConfigDir)
	o := f.CLI("validate", "--json")
	if err := json.Unmarshal([]byte(o.Stdout), &res); err != nil {
		t.Fatal(o)
	}
	var got []string
	for _, e := range res.Errors {
		got = append(got, fmt.Sprintf("%s:%d %s", filepath.Base(e.File), e.Line, e.Summary))
	}
	if diff := cmp.Diff(want, got); diff != "" || o.Code != min(len(want), 1) {
		t.Errorf("%s\n%v", diff, o)
	}
	if diff := cmp.Diff(before, filesIn(t, f.ConfigDir)); diff != "" {
		t.Errorf("it wrote to the configuration:\n%s", diff)
	}
	if _, err := os.Stat(filepath.Dir(f.StateFile)); err == nil {
		t.Error("it made the state's folder")
	}
	if requests := f.Sim.Requests(); requests > 0 {
		t.Errorf("it asked Proxmox: %v", requests)
	}
	return res
}

func wantIn(t *testing.T, lines []string, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(lines, "\n"), words) {
		t.Errorf("want %q in %q", words, lines)
	}
}

func TestValidateTellsAllFaultsOfTheStartersEntries(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	delete(f.Env, "FLEET_VMS_BACKEND") // The starter declares pg, and PG_CONN_STR is not set.
	f.AddVM("db1")
	wantIn(t, validated(t, f).Unchecked, "var.server_api_tokens")

	f.WriteFile("fleet-vms.yml", `plugin: fleet.vms.fleet
backend_config: {password: "{{ vaulted }}"}
rules:
  - {condition: 'try(after.cpu.cores < 8, true)', message: Too many.}
  - {condition: 'action != "destroy"', message: Never.}
  - {condition: 'type != "proxmox_vm"', message: Never.}
`)
	server := fmt.Sprintf(`{ endpoint = %q, insecure = true, default_node = "pve1" }`, f.Sim.Endpoint())
	f.WriteVarFile(fmt.Sprintf(`servers = { for k in ["a", "b"] : k => %s }
vms = {
  one   = { server = "a", ipv4_address = "192.0.2.11/24", ipv4_gateway = "192.0.2.1", vm_id = 7 + 100 }
  two   = { server = "b", ipv4_address = "192.0.2.11/24", ipv4_gateway = "192.0.2.1", coers = 2 }
  three = { server = "a", ipv4_address = "192.0.2.13/24", ipv4_gateway = "192.0.2.1" }
  three = { server = "a", ipv4_address = "192.0.2.13/24", ipv4_gateway = "192.0.2.1", vm_id = 107, cores = "many" }
  vlan  = { server = "a", ipv4_address = "192.0.2.11/24", ipv4_gateway = "192.0.2.1", vlan_id = 5 }
}`, server))
	want := []string{
		"fleet-vms.yml:5 Invalid rule",
		"prod.tfvars:3 Two entries have one address",
		"prod.tfvars:3 Two entries have one VMID",
		"prod.tfvars:4 Unknown field",
		"prod.tfvars:6 Invalid value for variable",
		"prod.tfvars:6 Key given twice",
	}
	warnings := validated(t, f, want...).Warnings
	wantIn(t, warnings, "No resource of the configuration has after.cpu.cores")
	wantIn(t, warnings, `The configuration has no "proxmox_vm"`)

	mirror := fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", t.TempDir())
	f.Env["TF_CLI_CONFIG_FILE"] = f.WriteFile("empty.rc", mirror)
	f.NewHome()
	wantIn(t, validated(t, f, want...).Unchecked, "bpg/proxmox, since that provider could not be had")
}

func TestValidateChecksAnyConfigurationAndRunsNothing(t *testing.T) {
	t.Parallel()
	f := configured(t, `variable "password" {
  default   = ""
  sensitive = true
  validation {
    condition     = var.password != ""
    error_message = "Set it."
  }
}
variable "node" { type = string }
variable "size" {
  default = 0
  validation {
    condition     = var.size > 0
    error_message = "Too small."
  }
}
data "proxmox_virtual_environment_nodes" "all" {}
resource "proxmox_virtual_environment_vm" "twin" {
  count     = 2
  name      = "twin"
  node_name = var.node
  bios      = count.index == 0 ? "seabios" : "other"
}
resource "proxmox_virtual_environment_vm" "late" {
  for_each  = toset(data.proxmox_virtual_environment_nodes.all.names)
  node_name = each.key
  cpu { coers = 2 }
}
resource "terraform_data" "command" {
  provisioner "local-exec" { command = "echo > ran" }
}
output "slip" { value = proxmox_virtual_environment_vm.twin[0].title }
`)
	res := validated(t, f,
		"main.tf:13 Invalid value for variable size",
		"main.tf:18 Several guests have one name",
		`main.tf:22 expected bios to be one of ["ovmf" "seabios"], got other`,
		"main.tf:27 Unsupported argument",
		"main.tf:32 Unsupported attribute",
	)
	wantIn(t, res.Unchecked, "var.node, var.password")
	wantIn(t, res.Unchecked, "proxmox_virtual_environment_vm.late")

	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/main.tf"), "locals { a = local.b }\n")
	f.Env["FLEET_VMS_VAR_FILE"] = f.VarFile
	f.WriteVarFile("a = {\n")
	res = validated(t, f, "prod.tfvars:2 Missing expression", "main.tf:1 Reference to an undeclared local value")
	wantIn(t, res.Unchecked, "until the configuration can be read")
}

func TestValidateFindsTheSlipsInAnInitProjectsEntries(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: collection.Project})
	const head = `endpoint = "https://127.0.0.1:1/"
defaults = { datastore = "local-zfs", bridge = "vmbr0", template = "9000", user = "ann", ssh_keys = [] }
`
	f.WriteVarFile(head + `guests = {
  web1 = { ipv4 = "192.0.2.11/24" }
  ct1  = { ipv4 = "192.0.2.11/24", type = "container", image = "local:vztmpl/debian.tar.zst" }
  web2 = { ipv4 = "192.0.2.12" }
}`)
	res := validated(t, f, "prod.tfvars:5 Two guests have one address", "main.tf:32 Resource precondition failed")
	wantIn(t, []string{res.Msg}, "prod.tfvars line 6")

	f.WriteVarFile(head + "gusets = {}\nof_another_configuration = 1\n")
	wantIn(t, validated(t, f, "prod.tfvars:3 Value for an undeclared variable").Warnings, "of_another_configuration")
}
