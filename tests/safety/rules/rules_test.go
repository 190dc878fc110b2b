// Package rules runs the team's rules, and validate, as their users do.
package rules

import (
	"testing"
	"testing/fstest"

	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

func rule(condition string) string { return "{condition: '" + condition + "', message: Ask first.}" }

func TestARuleStopsEachWayInBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	db := f.AddVM("db1")
	noRestart := rule(`impact != "restart"`)
	f.Apply("db1", "--rules", noRestart).OK()
	f.Sim.Reset()
	f.Plan("db1", "--rules", rule(`imapct != "restart"`)).Refused(`Did you mean "impact"?`)

	db["cores"] = 4
	f.Plan("db1", "--rules", noRestart).Refused("Ask first.", "db1")
	f.Apply("db1", "--rules", rule(`after.cpu.cores < 8`)).Refused("can't be evaluated", "after.cpu.cores", "try(")
	f.Apply("db1", "--state=forgotten", "--allow=db1:forget", "--rules", rule(`before.cpu[0].cores > 2`)).
		Refused("Ask first.", "is not true")
	f.Module(values{"hosts": []string{"db1"}, "rules": []values{{"condition": "!takes_down", "message": "Stay up."}}}).
		Refused("Stay up.")

	// No source lifts the rules of another.
	f.Env["FLEET_VMS_RULES"] = "{condition: false, message: From the variable.}"
	f.WriteFile("fleet-vms.yml", "plugin: fleet.vms.fleet\nrules:\n- {condition: false, message: 'From {{ file }}.'}\n")
	f.Apply("db1", "--rules", "[]", "--rules", noRestart).
		Refused("Ask first.", "From the variable.", "From {{ file }}.", "fleet-vms.yml line 3")
	f.CLI("drift", "--json").OK()
	f.NoWrites()
}

const provider = `terraform {
  required_providers { proxmox = { source = "bpg/proxmox" } }
}
`

func configured(t *testing.T, text string) *testkit.Fleet {
	t.Helper()
	files := fstest.MapFS{"envs/prod/main.tf": {Data: []byte(text)}, "envs/prod/versions.tf": {Data: []byte(provider)}}
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: files})
	f.Env["FLEET_VMS_VAR_FILE"] = "none"
	f.Env["PROXMOX_VE_ENDPOINT"], f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Endpoint(), f.Sim.Token()
	f.Env["PROXMOX_VE_INSECURE"] = "true"
	return f
}

func TestARuleKnowsTheNameOfAGuestThatIsAimedAtByAddress(t *testing.T) {
	t.Parallel()
	f := configured(t, `resource "proxmox_virtual_environment_vm" "this" {
  name      = "DB1"
  node_name = "pve1"
}`)
	f.Apply("--target", `module.other["{name}"]`, "--extra-target", "proxmox_virtual_environment_vm.this",
		"--rules", rule(`name != "db1"`)).Refused("Ask first.")
	f.NoWrites()
}

func TestARenameTakesNoGuestOutOfItsRules(t *testing.T) {
	t.Parallel()
	f := configured(t, `variable "name" { default = "DB1" }
variable "cores" { default = 1 }
resource "proxmox_virtual_environment_vm" "this" {
  name      = var.name
  node_name = "pve1"
  cpu { cores = var.cores }
}`)
	f.Env["FLEET_VMS_RULES"] = rule(`name != "db1" || !takes_down`)
	f.Apply("--all").OK()
	f.Plan("--all", "--var=name=db2", "--var=cores=2").Refused("Ask first.", "under its old name")
	f.Plan("--all", "--var=name=db2").OK()

	// A name that was given by hand is none of the team's.
	f.Sim.Set(100, map[string]string{"name": "stray"})
	f.Plan("--all", "--rules", rule(`name == "db1"`)).OK()
}
