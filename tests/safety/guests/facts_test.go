package guests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
)

func TestTheFactOfAGuest(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	s.configure(`variable "hidden" {;default = "payroll";sensitive = true;}`,
		vm("web", `tags = [var.hidden, "web"];agent { enabled = true }`,
			`disk {;interface = "scsi0";datastore_id = "local-zfs";size = 8;}`,
			card(`mac_address = "BC:24:11:00:00:01"`), card(`bridge = "vmbr1";vlan_id = 7;mac_address = "BC:24:11:00:00:02"`),
			at("192.0.2.5/24", "10.1.0.5/16")))
	want := func(place string) string {
		return `{"type":"vm","name":"web",` + place + `,"address":"192.0.2.5","addresses":["192.0.2.5","10.1.0.5"],"tags":["web"],"nics":[` +
			`{"interface":"net0","bridge":"vmbr0","vlan_id":null,"mac_address":"BC:24:11:00:00:01","ipv4_address":"192.0.2.5/24",` +
			`"ipv4_gateway":null,"ipv6_address":null,"ipv6_gateway":null,"addresses":["192.0.2.5"]},` +
			`{"interface":"net1","bridge":"vmbr1","vlan_id":7,"mac_address":"BC:24:11:00:00:02","ipv4_address":"10.1.0.5/16",` +
			`"ipv4_gateway":null,"ipv6_address":null,"ipv6_gateway":null,"addresses":["10.1.0.5"]}],` +
			`"disks":{"scsi0":{"size_gb":8,"datastore_id":"local-zfs"}}}`
	}
	info := values{"_ansible_module_name": "vms_info", "target": vmType + ".{name}"}
	unmade, made := want(`"node_name":null,"vm_id":null,"running":false`), want(`"node_name":"pve1","vm_id":100,"running":true`)
	has(t, asJSON(s.Plan("web").OK().Guests["web"]), unmade)
	has(t, asJSON(s.Module(info).OK().Guests["web"]), unmade)
	has(t, asJSON(s.Apply("web").OK().Guests["web"]), made)
	has(t, asJSON(s.Plan("web").Unchanged().Guests["web"]), made)
	has(t, asJSON(s.Module(info).OK().Guests["web"]), made)
	has(t, strings.Join(strings.Fields(s.CLI("show", vmType+".web", "--json").OK().Stdout), ""), `"guest":`+made)

	if left := s.Apply("web", "--state=absent", "--allow=web:destroy").OK().Guests; len(left) > 0 {
		t.Errorf("a guest that is gone has facts: %s", asJSON(left))
	}
}

func TestALeaseIsKnownInTheFirstRunAndInLaterOnes(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{Agent: pvesim.Agent{BootDelay: 1500 * time.Millisecond}})
	guests := map[string]string{
		"declared":  vm("this", cloneOf(template), "agent { enabled = true }", at("dhcp")),
		"inherited": vm("this", cloneOf(template), at("dhcp")),
		"first":     vm("this", cloneOf(template), "agent { enabled = true }", card(""), card(""), at("dhcp", "10.1.0.5/24")),
		"keyed":     resource("proxmox_cloned_vm", "this", `name = "this";node_name = "pve1";clone = { source_vm_id = 9000 }`),
		"box":       container("this", "dhcp"),
		"off":       vm("this", cloneOf(template), "agent { enabled = true };started = false", at("dhcp")),
	}
	var calls []string
	for name, block := range guests {
		s.write(name+"/main.tf", `terraform {;required_providers {;proxmox = { source = "bpg/proxmox" };};}`,
			strings.ReplaceAll(block, `name = "this"`, fmt.Sprintf("name = %q", name)))
		calls = append(calls, fmt.Sprintf(`module %q { source = "./%[1]s" }`, name))
	}
	s.configure(calls...)
	for _, run := range []string{"first", "later"} {
		o := s.Apply("--all").OK()
		for name := range guests {
			want := s.lease(name)
			if name == "off" {
				want = ""
			}
			if g := o.Guests[name]; addressOf(g) != want || g.Running != (name != "off") || *g.VMID != s.Guest(name).VMID {
				t.Errorf("%s run: want %s at %q, got %s", run, name, want, asJSON(g))
			}
		}
		has(t, asJSON(o.Guests["box"]), `"type":"container"`, `"rootfs":{"size_gb":4,"datastore_id":"local-zfs"}`)
		has(t, asJSON(o.VMs["declared"]), `"ipv4_address":"dhcp"`)
	}
}
