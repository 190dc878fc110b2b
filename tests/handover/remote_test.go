package handover

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/tests/testkit"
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
