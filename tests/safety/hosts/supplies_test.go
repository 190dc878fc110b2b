package hosts

import "testing"

func TestOtherHostsSuppliesAreLeft(t *testing.T) {
	r := newRig(t, `
variable "generation" {
  type    = map(number)
  default = { red = 1, blue = 1 }
}
variable "all" { default = 1 }
resource "terraform_data" "generation" {
  for_each = var.generation
  input    = each.value
}
resource "terraform_data" "all" { input = var.all }
resource "terraform_data" "snippet" { for_each = var.generation }
resource "terraform_data" "first" { for_each = var.generation }
resource "terraform_data" "bridge" { for_each = toset(["lan", "dmz"]) }
resource "terraform_data" "red_key" {}
resource "terraform_data" "blue_key" {}
locals {
  snippets = { for name, file in terraform_data.snippet : name => file.id }
  keys     = { red = terraform_data.red_key.id, blue = terraform_data.blue_key.id }
}
resource "VM" "vm" {
  for_each    = var.generation
  name        = each.key
  description = "${local.snippets[each.key]} ${local.keys[each.key]} ${terraform_data.bridge["lan"].id}"
  STOPPED
  depends_on = [terraform_data.snippet, terraform_data.first, terraform_data.bridge]
  lifecycle {
    replace_triggered_by = [terraform_data.generation[each.key], terraform_data.all]
  }
}
`)
	r.warns(r.does(r.Apply("red"), `VM.vm["red"]=create`, `terraform_data.generation["red"]=create`,
		`terraform_data.snippet["red"]=create`, `terraform_data.first["red"]=create`, "terraform_data.red_key=create",
		"terraform_data.all=create", `terraform_data.bridge["lan"]=create`, `terraform_data.bridge["dmz"]=create`))
	r.Apply("blue").OK()
	r.does(r.Plan("--all"))

	const raised = "--var=generation={red=1,blue=2}"
	r.does(r.Apply("red", raised))
	r.does(r.Plan("blue", raised, "--allow=blue:replace"), `VM.vm["blue"]=replace`, `terraform_data.generation["blue"]=update`)

	r.refuses("red --var=all=2 --allow=red:replace", "another host's trigger", "terraform_data.all", `"blue"`)
	r.does(r.Plan("red", "blue", "--var=all=2", "--allow=red:replace,blue:replace"),
		`VM.vm["red"]=replace`, `VM.vm["blue"]=replace`, "terraform_data.all=update")
}

func TestTemplateIsMadeWhenNeeded(t *testing.T) {
	r := newRig(t, `
resource "VM" "golden" {
  name      = "golden"
  template  = true
  node_name = "pve1"
}
resource "VM" "red" {
  name = "red"
  clone { vm_id = VM.golden.vm_id }
  STOPPED
}
`)
	r.does(r.Plan("red", "--target=proxmox_virtual_environment_vm.{name}"), "VM.golden=create", "VM.red=create")
	r.refuses("golden", "No such VM")
	r.does(r.Apply("red"), "VM.golden=create", "VM.red=create")
	r.does(r.Apply("red"))
	r.does(r.Apply("red", "--state=absent", "--allow=red:destroy"), "VM.red=delete")
}

func TestModuleWithNoGuestIsNoHost(t *testing.T) {
	r := newRig(t, `
module "network" { source = "./network" }
module "web" {
  source = "./guest"
  name   = "web${module.network.suffix}"
}
`, "guest/main.tf", guestModule, "network/main.tf", `
resource "terraform_data" "bridge" { input = "" }
output "suffix" { value = terraform_data.bridge.input }
`)
	r.does(r.Plan("web", "--target=module.{name}"), "module.web.VM.this=create", "module.web.terraform_data.beside=create",
		"module.network.terraform_data.bridge=create")
}

func TestSuppliesThatReadAnotherGuest(t *testing.T) {
	r := newRig(t, `
resource "VM" "boss" {
  name = "boss"
  STOPPED
}
resource "terraform_data" "join" {
  count = 2
  input = VM.boss.vm_id
}
resource "VM" "worker" {
  count       = 2
  name        = "w${count.index}"
  description = terraform_data.join[count.index].output
  STOPPED
}
`)
	r.does(r.Apply("boss"), "VM.boss=create")
	r.does(r.Apply("w1"), "VM.worker[1]=create", "terraform_data.join[1]=create")
}
