package providers

import (
	"fmt"
	"testing"
	"testing/fstest"

	"fleet.vms/tests/kit/testkit"
)

const lateProvider = testkit.Declarations + `
resource "terraform_data" "insecure" {
  input            = true
  triggers_replace = %d
}
provider "proxmox" {
  endpoint  = var.servers.pve.endpoint
  api_token = var.server_api_tokens.pve
  insecure  = terraform_data.insecure.output
}
resource "proxmox_virtual_environment_vm" "this" {
  for_each  = { free = 101, twin = 102 }
  name      = each.key
  vm_id     = each.value
  node_name = "pve1"
  started   = false
}`

func TestGuardsHoldForAProviderThatIsConfiguredDuringTheApply(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: fmt.Appendf(nil, lateProvider, 1)}}})
	f.Sim.AddVM(100, "twin")
	f.Plan("--all").OK()
	f.Apply("--all").Refused("Name is taken", `"twin" (VMID 100)`)
	if guests := f.Sim.Guests(); len(guests) != 2 || f.Guest("free").VMID != 101 {
		t.Errorf("want only the free one made, and got %+v", guests)
	}

	f.Sim.Reset()
	configure(f, fmt.Sprintf(lateProvider, 2))
	f.Apply("--all", "--allow", "terraform_data.insecure:replace").Refused("not known before the apply")
	f.NoWrites()
}
