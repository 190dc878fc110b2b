package hosts

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

const redAndBlue = `
variable "note" { default = "" }
locals { names = ["red", "blue"] }
resource "VM" "vm" {
  for_each = toset(local.names)
  name     = each.key
  STOPPED
}
`

func TestCompanions(t *testing.T) {
	const main = redAndBlue + `
locals { ids = { for name, vm in VM.vm : name => vm.vm_id } }
resource "proxmox_haresource" "vm" {
  for_each    = VM.vm
  resource_id = "vm:${each.value.vm_id}"
  state       = "stopped"
}
resource "terraform_data" "zone" {}
resource "terraform_data" "record" {
  for_each = toset(local.names)
  input    = "${terraform_data.zone.id} ${local.ids[each.key]}"
}
resource "terraform_data" "alias" { input = terraform_data.record["red"].id }
resource "terraform_data" "after" {
  for_each   = toset(local.names)
  depends_on = [VM.vm]
}
resource "terraform_data" "inventory" { input = [var.note, local.ids] }
resource "terraform_data" "unrelated" {}
`
	r := newRig(t, main)
	reds := func(action string) []string {
		return strings.Fields(strings.ReplaceAll(`VM.vm["red"]=X proxmox_haresource.vm["red"]=X `+
			`terraform_data.record["red"]=X terraform_data.alias=X terraform_data.after["red"]=X`, "X", action))
	}
	first := r.does(r.Apply("red"), append(reds("create"), "terraform_data.zone=create")...)
	r.warns(first, "Shared resources have changes", "terraform_data.inventory", "vms_all")
	r.Apply("--all").OK()
	r.warns(r.does(r.Apply("red", "blue")))
	r.warns(r.does(r.Apply("red", "--var=note=new")), "Shared resources have changes", "terraform_data.inventory")

	r.refuses("red --state=absent", "Aborting command", "red:destroy")
	for _, refusal := range r.Plan("red", "--state=absent").Errors {
		if !strings.Contains(refusal.Next, "vms_allow=red:destroy") {
			t.Errorf("one consent will do, but the advice is: %s", refusal.Next)
		}
	}
	r.does(r.Plan("red", "--state=forgotten", "--allow=red:forget"), reds("forget")...)
	gone := r.does(r.Apply("red", "--state=absent", "--allow=red:destroy"), reds("delete")...)
	r.warns(gone, "Shared resources stay", "terraform_data.inventory")

	// The usual order: first the entry goes, and with it every instance that is made from it.
	r.rewrite(strings.Replace(main, `["red", "blue"]`, `["red"]`, 1))
	r.does(r.Apply("blue", "--state=absent", "--allow=blue:destroy"), `VM.vm["blue"]=delete`,
		`proxmox_haresource.vm["blue"]=delete`, `terraform_data.record["blue"]=delete`, `terraform_data.after["blue"]=delete`)
}

func TestCompanionsOfFlatBlocksAndModules(t *testing.T) {
	r := newRig(t, `
resource "VM" "red" {
  name = "red"
  STOPPED
}
resource "VM" "blue" {
  name = "blue"
  STOPPED
}
module "node" {
  for_each = toset(["a", "b"])
  source   = "./guest"
  name     = each.key
}
locals { ids = { one = VM.red.vm_id, two = VM.blue.vm_id } }
resource "terraform_data" "flat" {
  for_each = local.ids
  input    = each.value
}
resource "terraform_data" "www" {
  for_each = { www = "a", api = "b" }
  input    = module.node[each.value].name
}
resource "terraform_data" "kept" {
  input = VM.red.vm_id
  lifecycle { prevent_destroy = true }
}
`, "guest/main.tf", guestModule+`
resource "terraform_data" "rule" { input = VM.this.vm_id }
output "name" { value = var.name }
`)
	r.warns(r.does(r.Apply("red"), "VM.red=create", `terraform_data.flat["one"]=create`, "terraform_data.kept=create"))
	r.does(r.Apply("a"), `module.node["a"].VM.this=create`, `module.node["a"].terraform_data.rule=create`,
		`module.node["a"].terraform_data.beside=create`, `terraform_data.www["www"]=create`)
	gone := r.does(r.Apply("red", "--state=absent", "--allow=red:destroy"), "VM.red=delete", `terraform_data.flat["one"]=delete`)
	r.warns(gone, "Protected resource stays", "terraform_data.kept")
}

func TestCompanionsThatOnlyThePlanCanTell(t *testing.T) {
	r := newRig(t, redAndBlue+`
resource "terraform_data" "record" {
  for_each = { for vm in VM.vm : vm.name => vm.vm_id }
  input    = each.value
}
`)
	r.warns(r.does(r.Plan("red"), `VM.vm["red"]=create`), "Resource was left out", "terraform_data.record")
	r.warns(r.does(r.Apply("red", "blue"), `VM.vm["red"]=create`, `VM.vm["blue"]=create`,
		`terraform_data.record["red"]=create`, `terraform_data.record["blue"]=create`))
}

func TestCompanionsByName(t *testing.T) {
	r := newRig(t, `
variable "note" { default = "" }
resource "VM" "worker" {
  count = 2
  name  = "w${count.index}"
  STOPPED
}
locals { ids = { for vm in VM.worker : vm.name => vm.vm_id } }
resource "terraform_data" "record" {
  for_each = toset(["w0", "w1"])
  input    = [var.note, local.ids[each.key]]
}
resource "terraform_data" "label" {
  count = 2
  input = [var.note, VM.worker[count.index].name]
}
resource "terraform_data" "names" { input = [var.note, VM.worker[*].name] }
resource "terraform_data" "command" {
  count = 2
  input = var.note
  provisioner "local-exec" { command = "echo ${VM.worker[count.index].vm_id}" }
}
`)
	r.Apply("--all").OK()
	r.warns(r.does(r.Apply("w1", "--var=note=new"),
		`terraform_data.record["w1"]=update`, "terraform_data.label[1]=update", "terraform_data.command[1]=update"),
		"Shared resources have changes", "terraform_data.names")
}

func TestNeverAnotherGuest(t *testing.T) {
	r := newRig(t, `
resource "VM" "db" {
  name = "db"
  STOPPED
}
resource "terraform_data" "address" { input = VM.db.vm_id }
resource "VM" "app" {
  name        = "app"
  description = terraform_data.address.output
  STOPPED
}
resource "terraform_data" "record" { input = VM.app.vm_id }
`)
	if early := r.Apply("app"); !strings.Contains(early.Hosts["app"].Msg, "Run for its host first") {
		t.Fatalf("app must wait for db: %v", early)
	}
	r.does(r.Apply("db"), "VM.db=create", "terraform_data.address=create")
	r.does(r.Apply("app"), "VM.app=create", "terraform_data.record=create")
	r.refuses("db --state=absent --allow=db:destroy,app:destroy", "Another guest depends", `"app"`)
	r.does(r.Apply("db", "app", "--state=absent", "--allow=db:destroy,app:destroy"),
		"VM.db=delete", "terraform_data.address=delete", "VM.app=delete", "terraform_data.record=delete")
}

func TestOneHostsFaultSparesTheOthersCompanions(t *testing.T) {
	r := newRig(t, redAndBlue+`
resource "terraform_data" "record" {
  for_each = VM.vm
  input    = [var.note, each.value.vm_id]
}
`)
	r.Apply("--all").OK()
	r.Sim.Inject(pvesim.Fault{Method: "GET", VMID: r.Guest("blue").VMID, Status: 403, Message: "out of order", Times: pvesim.Always})
	o := r.Apply("red", "blue", "--var=note=new")
	if failed := o.FailedHosts(); len(failed) != 1 || failed[0] != "blue" || !o.Hosts["red"].Changed {
		t.Fatalf("only blue must fail, and red's record must change: %v", o)
	}
}

func TestOneHostsFailedCreateSparesTheOthersCompanions(t *testing.T) {
	r := newRig(t, redAndBlue+`
resource "terraform_data" "record" {
  for_each = VM.vm
  input    = each.value.vm_id
}
`)
	r.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", Status: 403, Message: "out of order", Times: 1})
	o := r.Apply("red", "blue")
	failed := o.FailedHosts()
	if len(failed) != 1 {
		t.Fatalf("one host must fail: %v", o)
	}
	r.does(r.Plan("--all"), `VM.vm["`+failed[0]+`"]=create`, `terraform_data.record["`+failed[0]+`"]=create`)
}

func TestTryKeepsWhatItLookedInto(t *testing.T) {
	r := newRig(t, `
resource "VM" "vm" {
  count = 2
  name  = "w${count.index}"
  STOPPED
}
locals { hosts = [VM.vm[0].vm_id, try(VM.vm[1].ipv4_addresses[1][0], "")] }
resource "terraform_data" "inventory" { input = local.hosts }
resource "terraform_data" "record" {
  count = 2
  input = try(VM.vm[count.index + 2].vm_id, VM.vm[count.index].ipv4_addresses[1][0], "none")
}
`)
	r.does(r.Apply("w0"), "VM.vm[0]=create", "terraform_data.record[0]=create")
	r.Apply("--all").OK()
	gone := r.does(r.Plan("w0", "--state=absent", "--allow=w0:destroy"), "VM.vm[0]=delete", "terraform_data.record[0]=delete")
	r.warns(gone, "Shared resources stay", "terraform_data.inventory")
}
