package compare

import (
	"fmt"
	"testing"
)

// These runs are for a host whose guest is found by its name. tofu has no such run.

const guestA = `proxmox_virtual_environment_vm.vm["a"]`

func twoGuestsWith(text string) string {
	return fmt.Sprintf(`resource "proxmox_virtual_environment_vm" "vm" {
  for_each  = { a = 101, b = 102 }
  name      = each.key
  vm_id     = each.value
  node_name = "pve1"
  %s
}
`, text)
}

func (w alone) forHost(command, host string, args ...string) told {
	w.t.Helper()
	w.do("write", []string{"events", ""})
	return w.ours(command, append(args, "--target", "auto", host)...)
}

func TestAHostNeedsNoOtherHostsReadOrSecret(t *testing.T) {
	t.Parallel()
	w := newAlone(t, twoGuestsWith("")+`
ephemeral "mock_secret" "own" {
  for_each = toset(["a", "b"])
  name     = "secret${proxmox_virtual_environment_vm.vm[each.key].id}"
}
data "local_file" "own" {
  for_each = toset(["a", "b"])
  filename = "name${proxmox_virtual_environment_vm.vm[each.key].id}"
}
resource "mock_login" "own" {
  for_each    = toset(["a", "b"])
  name        = data.local_file.own[each.key].filename
  password_wo = ephemeral.mock_secret.own[each.key].value
}
-- name101 --
-- secret101 --
first-secret`)
	w.forHost("apply", "a").does(`data.local_file.own["a"]=read`, `mock_login.own["a"]=create`, guestA+"=create")
	w.wantFile("events", "open secret101\nclose secret101")
	w.wantFile("out/name101", "apply  first-secret")
	w.forHost("apply", "b").fails("name102")
	w.keepsNowhere("first-secret")
}

func TestNoGuestIsMadeForACommandThatLacksItsSecret(t *testing.T) {
	t.Parallel()
	w := newAlone(t, twoGuestsWith(`provisioner "local-exec" {
    command = "echo ${self.id} ${ephemeral.mock_secret.own[each.key].value} >> ran"
  }`)+`
resource "terraform_data" "unseal" {
  for_each = toset(["a", "b"])
  input    = each.key
  provisioner "local-exec" { command = "test ! -e sealed" }
}
ephemeral "mock_secret" "own" {
  for_each = toset(["a", "b"])
  name     = terraform_data.unseal[each.key].output
}`)
	w.do("write", []string{"sealed", ""})
	w.forHost("apply", "a").fails("Provisioner failed", "Change skipped")
	w.do("rm", []string{"sealed"})
	w.forHost("apply", "a", "--allow", `terraform_data.unseal["a"]:replace`).fails("No such secret")
	if guests := w.sim.Guests(); len(guests) > 0 {
		t.Fatalf("a guest was made: %v", guests)
	}
	w.do("write", []string{"a", "first-secret"})
	w.forHost("apply", "a").does(guestA + "=create").says("!first-secret")
	w.wantFile("ran", "101 first-secret")

	// Nor is the old one destroyed.
	w.change("a = 101", "a = 103")
	w.change("name     = terraform_data", `name     = terraform.applying ? "none" : terraform_data`)
	w.forHost("apply", "a", "--allow", "a:replace").fails("No such secret")
	if guests := w.sim.Guests(); len(guests) != 1 || guests[0].VMID != 101 {
		t.Fatalf("want the first guest alone: %v", guests)
	}
}

func TestFindingAGuestConfiguresNoProviderForThePlan(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `terraform {
  required_providers {
    mock    = { source = "hashicorp/mock" }
    proxmox = { source = "bpg/proxmox" }
  }
}
resource "terraform_data" "token" { input = "first" }
provider "mock" { token = terraform_data.token.input }
ephemeral "mock_secret" "token" { name = "token" }
provider "proxmox" { api_token = ephemeral.mock_secret.token.value }
data "proxmox_virtual_environment_nodes" "all" {}
resource "proxmox_virtual_environment_vm" "a" {
  name      = provider::mock::join("-", "web", data.proxmox_virtual_environment_nodes.all.names[0])
  node_name = "pve1"
}
resource "mock_login" "a" {
  name             = "a"
  password_version = 1
}`)
	w.do("rm", []string{"proxmox.tf"})
	w.do("write", []string{"token", w.sim.Token()})
	w.ours("apply", "--extra-target", "mock_login.a").does("mock_login.a=create", "terraform_data.token=create")
	w.forHost("apply", "web-pve1").does(theVM + "=create")
	w.wantFile("events", "open token\nclose token\nopen token\nclose token")

	// The name is read through the stored settings, which this run then changes.
	w.change("first", "second")
	w.change("version = 1", "version = 2")
	w.forHost("apply", "web-pve1", "--extra-target", "mock_login.a").
		does("mock_login.a=update", "terraform_data.token=update")
	w.wantFile("out/a", "apply first \napply second")
	w.wantFile("events", "open token\nopen token\nclose token\nclose token")
}

func TestAHostsRunEvaluatesTheChecksThatConcernIt(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `module "host" {
  source   = "./host"
  for_each = toset(["a", "b"])
  name     = each.key
}
resource "terraform_data" "other" { input = 1 }
check "other" {
  assert {
    condition     = terraform_data.other.input == 2
    error_message = "Not-this-run's."
  }
}
check "unread" {
  data "local_file" "missing" { filename = "missing" }
  assert {
    condition     = data.local_file.missing.content == ""
    error_message = "Never-told."
  }
}
check "broken" {
  assert {
    condition     = [path.module][1]
    error_message = "Never-told."
  }
}
-- host/main.tf --
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
variable "name" {}
resource "proxmox_virtual_environment_vm" "vm" {
  name      = var.name
  node_name = "pve1"
  provisioner "local-exec" { command = "echo down > ${var.name}" }
}
check "up" {
  data "local_file" "status" { filename = proxmox_virtual_environment_vm.vm.id == "" ? "" : var.name }
  assert {
    condition     = data.local_file.status.content == "up"
    error_message = "${var.name}-is-down."
  }
}`)
	const guest = `module.host["a"].proxmox_virtual_environment_vm.vm`
	w.ours("apply", "--extra-target", "terraform_data.other", "--extra-target", `module.host["b"]`).says("!Check")
	w.forHost("plan", "a").does(guest+"=create").says("!is-down", "missing", "Check was not evaluated", "main.tf line 22")
	w.forHost("apply", "a").does(guest+"=create").says("Check failed after the changes", "a-is-down")
	w.forHost("apply", "a").does().says("a-is-down", "!b-is-down", "!Not-this", "!Never-told")
	w.ours("apply", "--target", `module.host["{name}"]`, "b").does().says("b-is-down", "!a-is-down")
	w.do("write", []string{"a", "up"})
	w.forHost("apply", "a").does().says("!is-down")
}
