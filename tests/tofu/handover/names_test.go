package handover

import (
	"testing"
	"testing/fstest"

	"fleet.vms/tests/kit/testkit"
)

const namedGuest = `
resource "proxmox_virtual_environment_vm" "this" {
  name      = var.name
  node_name = "pve1"
  started   = false
}
resource "terraform_data" "note" {}
variable "name" {}
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}`

func TestStateCommandsFindGuestsByName(t *testing.T) {
	t.Parallel()
	for shape, c := range map[string]struct{ text, moved, address string }{
		"for_each": {`
resource "proxmox_virtual_environment_vm" "guest" {
  for_each  = toset(var.names)
  name      = each.key
  node_name = "pve1"
  started   = false
}
resource "proxmox_virtual_environment_haresource" "guest" {
  for_each    = proxmox_virtual_environment_vm.guest
  resource_id = "vm:${each.value.vm_id}"
  state       = "stopped"
}
resource "terraform_data" "keeps_its_key" { for_each = toset(["web"]) }
`, "Moved 2 objects", `proxmox_virtual_environment_vm.guest["www"]`},
		"a module each": {`
module "guest" {
  source   = "../../guest"
  for_each = toset(var.names)
  name     = each.key
}`, "Moved 2 objects", `module.guest["www"].proxmox_virtual_environment_vm.this`},
	} {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "file", fstest.MapFS{
				"envs/prod/main.tf": {Data: []byte(testkit.OneServer + `variable "names" {}` + c.text)},
				"guest/main.tf":     {Data: []byte(namedGuest)},
			})
			delete(f.Env, "TF_ENCRYPTION")
			f.Vars["names"] = []string{"db"}
			f.Apply("--all").OK()
			f.Vars["names"] = []string{"db", "web"}
			f.Apply("--all").OK()
			vmid := f.Guest("web").VMID
			f.CLI("list", "wb", "--json").Refused(`no guest, or several, named "wb"`)
			f.CLI("state", "restore", "1", "--check", "--json").Refused("web:forget")
			if info := f.Module(values{"_ansible_module_name": "vms_info"}).OK(); info.Guests["web"] == nil {
				t.Errorf("want the guest web from %v", info)
			}
			wantIn(t, f.CLI("doctor").Stdout, "nothing in their way: 2")

			f.CLI("state", "mv", "web", "www", "--json").Refused("No such guest")
			f.Vars["names"] = []string{"db", "www"}
			wantIn(t, f.CLI("state", "mv", "web", "www", "--json").OK().Msg, c.moved)
			f.CLI("state", "mv", "web", "www", "--json").Unchanged()
			wantIn(t, f.CLI("show", "WWW").OK().Stdout, c.address)
			if o := f.Apply("--all").OK(); len(o.Changes) != 1 {
				t.Errorf("want the new name alone from %v", o)
			}
			if got := f.Guest("www").VMID; got != vmid {
				t.Errorf("www has VMID %d, want %d", got, vmid)
			}
		})
	}
}

func TestTheDoctorTellsOfANameThatLeadsToNoOneGuest(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", fstest.MapFS{
		"guest/main.tf": {Data: []byte(namedGuest)},
		"envs/prod/main.tf": {Data: []byte(testkit.OneServer + `
module "guest" {
  source = "../../guest"
  count  = 3
  name   = ["web", "db", "Web"][count.index]
}`)},
	})
	delete(f.Env, "TF_ENCRYPTION")
	wantIn(t, f.CLI("doctor").OK().Stdout, `"web" is the name of module.guest[0]`)
}
