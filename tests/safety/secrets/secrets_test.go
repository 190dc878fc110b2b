// Package secrets_test checks the two promises about secrets: none is printed, and no fact is rewritten to hide one.
package secrets_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

func wantWords(t *testing.T, o *testkit.Outcome, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(o.Stdout+o.Stderr, word) {
			t.Errorf("want %q from %v", word, o)
		}
	}
}

func wantNone(t *testing.T, o *testkit.Outcome, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(o.Stdout+o.Stderr, word) {
			t.Errorf("want no %q from %v", word, o)
		}
	}
}

func wantEqual(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func info(f *testkit.Fleet) *testkit.Outcome {
	return f.Module(values{"_ansible_module_name": "vms_info"})
}

const coincidences = `
variable "backup" {
  default   = { host = "192.0.2.1", node = "pve1", store = "local-zfs", password = "postgres" }
  sensitive = true
}
resource "terraform_data" "backup" { input = var.backup }
output "db" { value = "postgres-primary.invalid" }
output "kind" { value = "postgres" }
output "everything" {
  value     = module.vm
  sensitive = true
}`

func TestASecretThatOccursInAFactLeavesItTrue(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.WriteFile("config/envs/prod/backup.tf", coincidences)
	f.AddVM("postgres", values{"tags": []string{"postgres"}, "dns_servers": []string{"192.0.2.1"}})
	facts := values{
		"server": "pve", "node_name": "pve1", "vm_id": 100.0,
		"ipv4_address": "192.0.2.11", "ipv4_prefix_length": 24.0, "ipv4_gateway": "192.0.2.1",
	}
	outputs := values{"db": "postgres-primary.invalid", "kind": "postgres", "vms": values{"postgres": facts}}

	applied := f.Apply("--all", "--values").OK()
	wantEqual(t, facts, applied.VMs["postgres"])
	wantEqual(t, outputs, applied.Outputs)
	wantEqual(t, "pve1", applied.Change("postgres").After.(values)["node_name"])
	wantEqual(t, []string{}, applied.Warnings)
	wantEqual(t, outputs, f.Module(values{"hosts": "postgres"}).Unchanged().Outputs)

	informed := info(f).OK()
	wantEqual(t, outputs, informed.Outputs)
	wantEqual(t, []any{"postgres"}, informed.VMs["postgres"]["tags"])
	wantEqual(t, []any{"192.0.2.1"}, informed.VMs["postgres"]["dns_servers"])

	wantEqual(t, "postgres-primary.invalid\n", f.CLI("output", "db").OK().Stdout)
	wantNone(t, f.CLI("list").OK(), "(sensitive)")
	wantNone(t, f.CLI("show", "postgres", "--json").OK(), "(sensitive)")
}

const (
	secret = "hunter"

	copies = testkit.OneServer + `
variable "password" {
  default   = ""
  sensitive = true
}
resource "terraform_data" "login" { input = var.password }
resource "terraform_data" "url" { input = "https://me:${terraform_data.login.output}@db" }
resource "proxmox_virtual_environment_vm" "a" {
  name        = "a"
  node_name   = "pve1"
  started     = false
  description = terraform_data.url.output
}
output "url" { value = terraform_data.url.output }
output "node" { value = proxmox_virtual_environment_vm.a.node_name }`
)

func newFleet(t *testing.T, config string) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	return testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(config)}}})
}

func TestACopiedSecretIsNeverPrinted(t *testing.T) {
	f := newFleet(t, copies)
	f.Env["TF_VAR_password"] = secret
	applied := f.Apply("--all", "--values").OK()
	wantNone(t, applied, secret)
	wantWords(t, applied, "Output holds a secret")
	wantEqual(t, values{"node": "pve1"}, applied.Outputs)
	wantEqual(t, "https://me:"+secret+"@db", f.Guest("a").Config["description"])

	// From here on, the state alone knows the secret.
	delete(f.Env, "TF_VAR_password")
	for _, command := range []string{
		"show terraform_data.login terraform_data.url proxmox_virtual_environment_vm.a",
		"list", "output", "output url", "state history", "state restore 1 --check", "doctor",
		"plan --all --values", "plan --extra-target proxmox_virtual_environment_vm.a --values",
	} {
		wantNone(t, f.CLI(strings.Fields(command)...), secret)
		wantNone(t, f.CLI(strings.Fields(command+" --json")...), secret)
	}
	wantWords(t, f.CLI("show", "terraform_data.url").OK(), "output = (sensitive)")
	wantWords(t, f.CLI("output").OK(), "url = (sensitive)", `node = "pve1"`)
	f.CLI("output", "url", "--json").Refused("Output holds a secret")
	informed := info(f).OK()
	wantNone(t, informed, secret)
	wantEqual(t, values{"node": "pve1"}, informed.Outputs)

	// What is stored stays hidden when its source has left the configuration.
	f.WriteFile("config/envs/prod/main.tf", testkit.OneServer+`output "url" { value = "another" }`)
	wantNone(t, f.CLI("show", "terraform_data.url").OK(), secret)
	wantNone(t, f.CLI("output").OK(), secret)
}

func TestASecretThatOnlyAStoredOutputCallsSensitive(t *testing.T) {
	const code = "join-code-1234"
	f := newFleet(t, testkit.Declarations+`
resource "terraform_data" "join" { input = "`+code+`" }
output "join" {
  value     = terraform_data.join.output
  sensitive = true
}`)
	f.Apply("--all").OK()
	shown := f.CLI("show", "terraform_data.join").OK()
	wantNone(t, shown, code)
	wantWords(t, shown, "input = (sensitive)")
}

const logins = testkit.OneServer + `
variable "site" {
  default   = { node = "pve2", gateway = "192.0.2.1" }
  sensitive = true
}
module "vm" {
  source   = "../../vm"
  for_each = var.vms
  name     = each.key
  entry    = each.value
  site     = var.site
}`

const loginModule = `
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
variable "name" {}
variable "entry" {}
variable "site" {}
resource "proxmox_virtual_environment_vm" "this" {
  name        = var.name
  node_name   = var.site.node
  started     = false
  description = sensitive(var.entry.password)
  initialization {
    ip_config {
      ipv4 {
        address = var.entry.ipv4_address
        gateway = var.site.gateway
      }
    }
  }
}`

func TestAPasswordInAnEntryIsLeftOutAndAGuestsPlaceIsNot(t *testing.T) {
	f := newFleet(t, logins)
	f.WriteFile("config/vm/main.tf", loginModule)
	f.AddVM("a", values{"password": secret})
	f.AddVM("b", values{"password": "another"})
	facts := f.Apply("a").OK().VMs["a"]
	wantEqual(t, []any{"pve2", "192.0.2.1"}, []any{facts["node_name"], facts["ipv4_gateway"]})

	informed := info(f).OK()
	wantNone(t, informed, secret, "(sensitive)")
	wantWords(t, informed, "Fact holds a secret", "vms_vm.password")
	wantEqual(t, "pve2", informed.VMs["a"]["node_name"])

	// A run for b never reads a through the provider.
	f.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", Times: pvesim.Always, Message: "a has " + secret})
	failed := f.Apply("b")
	wantWords(t, failed, "a has (sensitive)", "192.0.2.12/24")
	wantNone(t, failed, secret)
}
