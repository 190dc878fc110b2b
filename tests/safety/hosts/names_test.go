package hosts

import (
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const guestModule = `variable "name" {}
resource "VM" "this" {
  name = var.name
  STOPPED
}
resource "terraform_data" "beside" {}
`

func TestEveryShape(t *testing.T) {
	r := newRig(t, `
resource "VM" "postbox" {
  name = "Mail"
  STOPPED
}
resource "VM" "pool" {
  count = 2
  name  = "pool-${count.index}"
  STOPPED
}
resource "VM" "keyed" {
  for_each = { 1 = "one", 2 = "two" }
  name     = each.value
  STOPPED
}
module "db" {
  source = "./guest"
  name   = "database"
}
module "node" {
  for_each = toset(["a", "b"])
  source   = "./guest"
  name     = "node-${each.key}"
}
resource "proxmox_virtual_environment_container" "box" {
  STOPPED
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
  dynamic "initialization" {
    for_each = ["box"]
    content { hostname = initialization.value }
  }
}
`, "guest/main.tf", guestModule)
	r.does(r.Plan("box"), "proxmox_virtual_environment_container.box=create")
	hosts := []string{"mail", "pool-1", "two", "database", "node-b"}
	made := r.does(r.Module(testkit.Values{"hosts": hosts, "var_file": "none"}),
		"VM.postbox=create", "VM.pool[1]=create", `VM.keyed["2"]=create`,
		"module.db.VM.this=create", `module.node["b"].VM.this=create`)
	for host, name := range map[string]string{"mail": "Mail", "pool-1": "pool-1", "node-b": "node-b"} {
		if got, want := made.VMs[host]["vm_id"], float64(r.Guest(name).VMID); got != want || !made.Hosts[host].Changed {
			t.Errorf("%s has the VMID %v, not %v, or is not changed", host, got, want)
		}
	}
	r.warns(r.does(r.Apply(hosts...)))
	r.refuses("pool-2", "No such VM", "Did you mean")
	r.does(r.Apply("database", "--state=absent", "--allow=database:destroy"), "module.db.VM.this=delete")

	// What has left the configuration is still found, by its stored name.
	r.rewrite("")
	r.refuses("mail --allow=mail:destroy", "Aborting command")
	r.does(r.Apply("mail", "--state=absent", "--allow=mail:destroy"), "VM.postbox=delete")
}

func TestModuleVMGoesFirst(t *testing.T) {
	r := newRig(t, `
module "vm" {
  for_each = { web = "frontend", 100 = "db" }
  source   = "./guest"
  name     = each.value
}
resource "VM" "other" {
  name = "web"
  STOPPED
}
`, "guest/main.tf", guestModule)
	r.does(r.Plan("web"), `module.vm["web"].VM.this=create`, `module.vm["web"].terraform_data.beside=create`)
	db := r.does(r.Plan("db"), `module.vm["100"].VM.this=create`, `module.vm["100"].terraform_data.beside=create`)
	db.Change("db")
}

func TestNameFromDataSource(t *testing.T) {
	r := newRig(t, `
data "proxmox_virtual_environment_nodes" "all" {}
resource "VM" "agent" {
  for_each = toset(data.proxmox_virtual_environment_nodes.all.names)
  name     = "agent-${each.key}"
  STOPPED
}
resource "terraform_data" "record" {
  for_each = toset(data.proxmox_virtual_environment_nodes.all.names)
  input    = VM.agent[each.key].vm_id
}
`)
	r.does(r.Apply("agent-pve2"), `VM.agent["pve2"]=create`, `terraform_data.record["pve2"]=create`)
}

func TestDoubtfulNames(t *testing.T) {
	r := newRig(t, `
resource "VM" "twin" {
  for_each = { a = "twin", b = "TWIN" }
  name     = each.value
  STOPPED
}
resource "terraform_data" "drawn" { input = "late" }
resource "VM" "late" {
  name = terraform_data.drawn.output
  STOPPED
}
resource "VM" "plain" {
  name = "plain"
  STOPPED
}
`)
	r.refuses("twin", "Several guests have one name", `twin["a"]`, `twin["b"]`, "main.tf line 2", "vms_target")
	r.refuses("late", "name is not known", "vm.late", "vms_target")
	r.does(r.Plan("plain"), "VM.plain=create")
	r.does(r.Apply("late", "--target=proxmox_virtual_environment_vm.{name}"), "VM.late=create", "terraform_data.drawn=create")
	r.does(r.Apply("late"))
}

func TestNoHostGetsAnothersGuest(t *testing.T) {
	const counted = `
locals { names = ["a", "b"] }
resource "VM" "vm" {
  count = length(local.names)
  name  = local.names[count.index]
  STOPPED
}
`
	r := newRig(t, counted)
	r.Apply("--all").OK()
	r.rewrite(strings.Replace(counted, `["a", "b"]`, `["new", "a", "b"]`, 1))
	r.refuses("new", "Guests would change names", "vm[0]", "vm[1]")
	r.rewrite(strings.Replace(counted, `["a", "b"]`, `["b"]`, 1))
	r.refuses("b --state=absent --allow=b:destroy", "Several guests have one name", "(in the state)")
	r.rewrite(strings.Replace(counted, `["a", "b"]`, `["c", "b"]`, 1))
	r.refuses("c --state=absent --allow=c:destroy", "Guest has two names")
	r.refuses("a --state=absent --allow=a:destroy", "Guest has two names", "counted list")
	r.Module(testkit.Values{"var_file": "none", "hosts": []string{"a"}}).Refused("Guest has two names")
	r.does(r.Apply("c"), "VM.vm[0]=update")

	renamed := strings.NewReplacer(`"vm"`, `"guest"`, `"a"`, `"c"`).Replace(counted)
	r.rewrite(renamed)
	r.refuses("b", "Several guests have one name", "moved block")
	r.rewrite(renamed + "moved {\n  from = VM.vm\n  to = VM.guest\n}\n")
	r.does(r.Apply("b"), "VM.guest[0]=move", "VM.guest[1]=move")
}

func TestNothingEndsGreenInSilence(t *testing.T) {
	r := newRig(t, `
resource "VM" "pool" {
  count = 1
  name  = "pool-${count.index}"
  STOPPED
}
`)
	for _, target := range []string{`module.vm["{name}"]`, `proxmox_virtual_environment_vm.pool["{name}"]`, "nothing.{name}"} {
		r.refuses("pool-0 --target="+target, "Target fits no block", "proxmox_virtual_environment_vm.pool")
	}
	play := func(options testkit.Values, hosts ...string) *testkit.Outcome {
		options["hosts"] = hosts
		return r.Module(options)
	}
	r.warns(r.does(play(testkit.Values{"var_file": "none"}, "pool0")), "No host has a guest", "pool-0")
	play(testkit.Values{"var_file": "none", "strict": true}, "pool-0", "switch").Refused("Host has no guest", "switch")
	unmade := play(testkit.Values{"var_file": "none", "strict": true, "state": "absent"}, "pool-0")
	if unmade.Refused("nothing to remove"); strings.Contains(unmade.Msg, "Did you mean") {
		t.Errorf("the host is offered its own name: %v", unmade)
	}
	r.NoWrites()
	whole := r.does(play(testkit.Values{"var_file": "none", "all": true}, "switch"), "VM.pool[0]=create")
	if whole.Hosts["switch"].Failed {
		t.Errorf("a host with no guest fails: %v", whole)
	}
}

func TestIgnoredName(t *testing.T) {
	r := newRig(t, `
variable "name" { default = "old" }
resource "VM" "vm" {
  name = var.name
  STOPPED
  lifecycle { ignore_changes = [name] }
}
`)
	r.Apply("old").OK()
	for _, host := range []string{"old", "new"} {
		if o := r.does(r.Apply(host, "--var=name=new")); o.VMs[host]["vm_id"] == nil {
			t.Errorf("%s has no guest: %v", host, o)
		}
	}
	r.refuses("new --var=name=new --state=absent --allow=new:destroy", "Guest has two names", `call its host "old"`)
	r.does(r.Apply("old", "--var=name=new", "--state=absent", "--allow=old:destroy"), "VM.vm=delete")
}

func TestNearMisses(t *testing.T) {
	r := newRig(t, `
variable "vms" {
  type    = map(object({ name = string }))
  default = { web = { name = "prod-web" }, db = { name = "db.lan" }, mx = { name = "mail" }, ns = { name = "ns" } }
}
resource "VM" "vm" {
  for_each = var.vms
  name     = each.value.name
  STOPPED
}
`)
	hosts := []string{"ns", "web", "db", "mail.example.com", "switch"}
	o := r.does(r.Module(testkit.Values{"var_file": "none", "hosts": hosts}), `VM.vm["ns"]=create`)
	for host, name := range map[string]string{"web": "prod-web", "db": "db.lan", "mail.example.com": "mail"} {
		r.warns(o, `named "`+host+`"`, "serverHostname to "+name)
	}
	if said := strings.Join(o.Warnings, "\n") + o.Hosts["switch"].Msg; strings.Contains(said, "entry") {
		t.Errorf("there are no tfvars, yet the run says %q", said)
	}
	r.refuses("web", "No such VM")
	r.refuses("ns --var=vms={}", "but it has left the configuration")
}
