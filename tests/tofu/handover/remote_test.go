package handover

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	networkSecret = "a secret of the network's own"

	networkConfig = testkit.Declarations + `
terraform {
  backend "pg" {}
}
resource "terraform_data" "vlan" { input = 7 }
output "vlan" { value = terraform_data.vlan.output }
output "secret" {
  value     = "` + networkSecret + `"
  sensitive = true
}`

	readerConfig = testkit.Declarations + `
variable "database" {}
module "site" {
  source   = "../../site"
  database = var.database
}`

	siteModule = `
variable "database" {}
data "terraform_remote_state" "net" {
  backend = "pg"
  config  = { conn_str = var.database }
}
resource "terraform_data" "copy" { input = data.terraform_remote_state.net.outputs }`

	ownKey = `
key_provider "pbkdf2" "own" {
  passphrase = "the reader has another passphrase"
  iterations = 200000
}
method "aes_gcm" "own" { keys = key_provider.pbkdf2.own }
state { method = method.aes_gcm.own }
`
)

func TestReadingAnotherConfigurationsEncryptedState(t *testing.T) {
	t.Parallel()
	network := newFleet(t, "postgres", fstest.MapFS{"envs/prod/main.tf": {Data: []byte(networkConfig)}})
	network.Tofu(testkit.TofuVersions[0]).Apply()
	defer frozen(t, network)()

	f := newFleet(t, "file", fstest.MapFS{"envs/prod/main.tf": {Data: []byte(readerConfig)}, "site/main.tf": {Data: []byte(siteModule)}})
	f.Vars["database"] = network.Database
	networkKey, _, _ := strings.Cut(testkit.Encryption, "state {")
	readWith := func(block, method string) {
		f.Env["TF_ENCRYPTION"] = ownKey + networkKey + fmt.Sprintf("remote_state_data_sources {\n%s { method = method.aes_gcm.%s }\n}", block, method)
	}
	for block, method := range map[string]string{"default": "own", `remote_state_data_source "net"`: "main"} {
		readWith(block, method)
		f.Apply("--all").Refused("Unreadable remote state", `remote_state_data_source "site.net"`, "site/main.tf line 3")
	}

	readWith(`remote_state_data_source "site.net"`, "main")
	o := f.Apply("--all").OK()
	wantIn(t, o.Stdout, "module.site.terraform_data.copy")
	for _, secret := range []string{networkSecret, testkit.PostgresPassword} {
		if strings.Contains(o.String(), secret) {
			t.Errorf("%q is shown in %v", secret, o)
		}
	}
	f.TofuPlansNoChange()
	readWith("default", "main")
	f.Apply("--all").Unchanged()
	f.TofuPlansNoChange()
}

func TestARunDoesNotOpenItsOwnStateFileAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", fstest.MapFS{"envs/prod/main.tf": {Data: []byte(testkit.Declarations)}})
	f.WriteFile("config/envs/prod/self.tf", fmt.Sprintf(`
data "terraform_remote_state" "self" {
  backend = "local"
  config  = { path = %q }
}
resource "terraform_data" "copy" { input = data.terraform_remote_state.self.outputs }`, f.StateFile))
	f.Apply("--all").Refused("own state file", "self.tf line 2")
}

const remoteProviderConfig = testkit.Declarations + `
variable "network_state" {}
data "terraform_remote_state" "net" {
  backend = "local"
  config  = { path = var.network_state }
}
provider "proxmox" {
  endpoint  = var.servers.pve.endpoint
  insecure  = true
  api_token = data.terraform_remote_state.net.outputs.token
}
resource "proxmox_virtual_environment_vm" "v" {
  for_each  = var.vms
  name      = each.key
  node_name = "pve1"
  started   = false
}
output "vms" {
  value = { for name, vm in var.vms : name => { vlan = lookup(data.terraform_remote_state.net.outputs, "vlan", 1) } }
}`

func TestDayTwoWithATokenFromARemoteState(t *testing.T) {
	t.Parallel()
	const oldSecret = "11111111-1111-1111-1111-111111111111"
	const oldToken = "old@pve!t=" + oldSecret
	f := newFleet(t, "file", fstest.MapFS{"envs/prod/main.tf": {Data: []byte(remoteProviderConfig)}})
	publish := func(token string) {
		f.Vars["network_state"] = f.WriteFile("net.tfstate", fmt.Sprintf(`{"version": 4, "serial": 1, "lineage": "x", "outputs": {
			"vlan": {"value": 7, "type": "number"}, "token": {"value": %q, "type": "string", "sensitive": true}}}`, token))
	}
	f.Env["FLEET_VMS_TARGET"] = `proxmox_virtual_environment_vm.v["{name}"]`
	f.Sim.SetToken(oldToken, pvesim.ACL{"/": f.Sim.Privileges()})
	publish(oldToken)
	f.AddVM("a")
	f.AddVM("b")
	f.Apply("a", "b").OK()

	if o := f.Module(values{"_ansible_module_name": "vms_info"}).OK(); fmt.Sprint(o.VMs["a"]["vlan"]) != "7" {
		t.Errorf("got the facts %v", o.VMs)
	}
	if o := f.CLI("show", "data.terraform_remote_state.net").OK(); strings.Contains(o.Stdout, oldSecret) || !strings.Contains(o.Stdout, "local") {
		t.Errorf("want the backend and no token from %v", o)
	}

	f.Sim.SetToken(oldToken, pvesim.ACL{})
	f.WriteFile("net.tfstate", "")
	f.Sim.Reset()
	if o := f.Apply("a", "--state=absent", "--allow=a:destroy"); !strings.Contains(o.Hosts["a"].Msg, "No remote state") || len(o.Warnings) > 0 {
		t.Errorf("want a to fail, and no warning, from %v", o)
	}
	if o := f.Apply("b", "--state=forgotten", "--allow=b:forget").OK(); fmt.Sprint(o.VMs["a"]["vlan"]) != "7" {
		t.Errorf("got the facts %v", o.VMs)
	}
	f.NoWrites()
	publish(f.Sim.Token())
	if o := f.Apply("a", "--state=absent", "--allow=a:destroy").OK(); len(f.Sim.Named("a")) > 0 {
		t.Errorf("a is still there after %v", o)
	}
}
