package hosts

import (
	"strings"
	"testing"
)

const proxyAndDB = `
resource "VM" "proxy" {
  name  = "proxy"
  vm_id = 201
  STOPPED
}
resource "VM" "db" {
  name  = "db"
  vm_id = 202
  STOPPED
}
`

func TestRemovalLeavesWhatIsTheClusters(t *testing.T) {
	const cluster = `
resource "PVE_firewall_alias" "used" {
  name = "used"
  cidr = "10.0.0.${VM.proxy.vm_id}"
}
resource "PVE_firewall_alias" "unused" {
  name = "unused"
  cidr = "10.0.1.${VM.proxy.vm_id}"
}
resource "PVE_firewall_rules" "cluster" {
  rule {
    type   = "in"
    action = "ACCEPT"
    source = PVE_firewall_alias.used.name
  }
}
resource "PVE_cluster_firewall" "on" {
  enabled    = true
  depends_on = [PVE_firewall_rules.cluster]
}
`
	r := newRig(t, proxyAndDB+cluster)
	r.Apply("proxy").OK()
	gone := r.does(r.Plan("proxy", "--state=absent", "--allow=proxy:destroy"),
		"VM.proxy=delete", "PVE_firewall_alias.unused=delete")
	r.warns(gone, "Resources of the cluster stay", "cluster_firewall.on", "rules.cluster", "alias.used")

	r.rewrite(proxyAndDB)
	r.does(r.Plan("proxy", "--state=absent", "--allow=proxy:destroy"),
		"VM.proxy=delete", "PVE_firewall_alias.unused=delete", "PVE_firewall_alias.used=delete")
}

func TestFirewallIsItsOwnGuests(t *testing.T) {
	const rules = `
resource "PVE_firewall_rules" "db" {
  node_name = "pve1"
  vm_id     = VM.db.vm_id
  rule {
    type   = "in"
    action = "ACCEPT"
    source = "10.0.0.${VM.proxy.vm_id}"
  }
}
`
	r := newRig(t, proxyAndDB+rules)
	r.warns(r.does(r.Plan("db"), "VM.db=create"), "Shared resources", "rules.db")
	r.does(r.Apply("proxy"), "VM.proxy=create")
	r.warns(r.does(r.Apply("db"), "VM.db=create", "PVE_firewall_rules.db=create"))
	r.does(r.Plan("db", "--state=absent", "--allow=db:destroy"), "VM.db=delete", "PVE_firewall_rules.db=delete")

	// With its VMID written out it depends on the proxy alone, and is still not the proxy's.
	r.rewrite(proxyAndDB + strings.Replace(rules, "VM.db.vm_id", "202", 1))
	gone := r.does(r.Plan("proxy", "--state=absent", "--allow=proxy:destroy"), "VM.proxy=delete")
	r.warns(gone, "Shared resources stay", "rules.db")
	r.rewrite(proxyAndDB)
	r.does(r.Plan("proxy", "--state=absent", "--allow=proxy:destroy"), "VM.proxy=delete")
}

func TestPartsByVMID(t *testing.T) {
	r := newRig(t, `
resource "VM" "vm" {
  count = 2
  name  = "w${count.index}"
  vm_id = 300 + count.index
  STOPPED
}
resource "PVE_firewall_options" "vm" {
  count      = 2
  node_name  = "pve1"
  vm_id      = 300 + count.index
  enabled    = true
  depends_on = [VM.vm]
}
resource "proxmox_haresource" "loose" {
  resource_id = "vm:301"
  state       = "stopped"
}
`)
	first := r.does(r.Apply("w1"), "VM.vm[1]=create", "PVE_firewall_options.vm[1]=create")
	r.warns(first, "Parts of a guest were left out", "proxmox_haresource.loose")
	r.warns(r.does(r.Apply("w1"), "proxmox_haresource.loose=create"))
	r.warns(r.does(r.Apply("w0"), "VM.vm[0]=create", "PVE_firewall_options.vm[0]=create"))
	gone := r.does(r.Apply("w1", "--state=absent", "--allow=w1:destroy"),
		"VM.vm[1]=delete", "PVE_firewall_options.vm[1]=delete")
	r.warns(gone, "Parts of a guest were left out", "proxmox_haresource.loose")
}

func TestModuleThatWaitsForAnother(t *testing.T) {
	const first = `
module "a" {
  source = "./guest"
  name   = "a"
}
`
	r := newRig(t, first+`
module "b" {
  source     = "./guest"
  name       = "b"
  depends_on = [module.a]
}
`, "guest/main.tf", guestModule+`resource "terraform_data" "record" { input = VM.this.vm_id }`)
	r.warns(r.does(r.Apply("a"), "module.a.VM.this=create", "module.a.terraform_data.record=create"))
	r.warns(r.does(r.Apply("b"), "module.b.VM.this=create", "module.b.terraform_data.record=create",
		"module.b.terraform_data.beside=create", "module.a.terraform_data.beside=create"))
	r.rewrite(first)
	r.does(r.Plan("a", "--state=absent", "--allow=a:destroy"),
		"module.a.VM.this=delete", "module.a.terraform_data.record=delete")
}
