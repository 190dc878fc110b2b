package ansible_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
)

const requiresProxmox = `
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
`

// ownShapes has a guest in each shape that people write, and a variable vms that is nothing like the starter's.
const ownShapes = requiresProxmox + `
provider "proxmox" { insecure = true }
variable "vms" { default = { front = { last = 21, tags = ["web"] } } }

resource "proxmox_virtual_environment_vm" "golden" {
  name      = "golden"
  node_name = "pve1"
  template  = true
}
resource "proxmox_virtual_environment_vm" "flat" {
  name      = "Leased"
  node_name = "pve1"
  clone { vm_id = 9000 }
  agent { enabled = true }
  initialization {
    datastore_id = "local-zfs"
    ip_config {
      ipv4 { address = "dhcp" }
    }
  }
}
resource "proxmox_virtual_environment_vm" "each" {
  for_each  = var.vms
  name      = "prod-${each.key}"
  node_name = "pve1"
  tags      = concat(["managed"], each.value.tags)
  network_device {}
  initialization {
    datastore_id = "local-zfs"
    dns { servers = ["192.0.2.53"] }
    ip_config {
      ipv4 {
        address = "192.0.2.${each.value.last}/25"
        gateway = "192.0.2.1"
      }
    }
  }
}
resource "proxmox_virtual_environment_container" "counted" {
  count     = 2
  node_name = "pve1"
  network_interface { name = "eth0" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
  initialization {
    hostname = "box${count.index}"
    ip_config {
      ipv6 { address = "2001:db8::${count.index + 1}/64" }
    }
  }
}
module "one" {
  source = "./clone"
  name   = "keyed"
}
`

func TestTheInventoryOfAnyConfiguration(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		s.WriteFile("own/main.tf", ownShapes)
		s.WriteFile("own/clone/main.tf", requiresProxmox+`
variable "name" {}
resource "proxmox_cloned_vm" "this" {
  name      = var.name
  node_name = "pve1"
  clone     = { source_vm_id = 9000 }
}`)
		s.Env["PROXMOX_VE_ENDPOINT"], s.Env["PROXMOX_VE_API_TOKEN"] = s.Sim.Endpoint(), s.Sim.Token()
		s.Sim.AddGuest(pvesim.Guest{VMID: 9000, Config: map[string]string{
			"template": "1", "agent": "1", "scsi0": "local-zfs:4", "net0": "virtio,bridge=vmbr0",
		}})
		inventory := s.WriteFile("fleet.yml", `
plugin: fleet.vms.fleet
config_dir: own
var_file: none
backend: local
local_state_dir: state
compose:
  line: >-
    [ansible_host | default('-'), network_prefix_length | default('-'), network_gateway | default('-'),
     network_dns | default([]) | join(','), vms_guest.type, vms_guest.node_name] | join(' ')
`)
		lists := func(want map[string]string) {
			t.Helper()
			text := s.StartProgram(s.tool("ansible-inventory"), "-i", inventory, "--list").Wait().OK().Stdout
			var listed struct {
				Meta    struct{ Hostvars map[string]struct{ Line any } } `json:"_meta"`
				Managed struct{ Hosts []string }                         `json:"tag_managed"`
			}
			must(t, json.Unmarshal([]byte(text), &listed))
			got := map[string]string{}
			for name, variables := range listed.Meta.Hostvars {
				if unsafe, wrapped := variables.Line.(map[string]any); wrapped {
					variables.Line = unsafe["__ansible_unsafe"]
				}
				got[name], _ = variables.Line.(string)
			}
			if diff := cmp.Diff(want, got) + cmp.Diff([]string{"prod-front"}, listed.Managed.Hosts); diff != "" {
				t.Error(diff)
			}
		}
		want := map[string]string{
			"leased": "- - -  vm None", "keyed": "- - -  vm None", "prod-front": "192.0.2.21 25 192.0.2.1 192.0.2.53 vm None",
			"box0": "2001:db8::1 64 -  container None", "box1": "2001:db8::2 64 -  container None",
		}
		lists(want)
		if n := s.Sim.Requests(); n != 0 {
			t.Errorf("the inventory made %d requests to Proxmox", n)
		}

		s.WriteFile("host_vars/leased.yml", `ansible_host: "{{ vms_guest.address | default(inventory_hostname, true) }}"`)
		s.logOf(s.StartProgram(s.tool("ansible-playbook"), "-i", inventory, "-i", "metal,", s.WriteFile("site.yml", `
- hosts: leased, prod-front, metal
  gather_facts: false
  vars: {vms_config_dir: own, vms_var_file: none, vms_backend: local, vms_local_state_dir: state}
  roles: [fleet.vms.vms]
  tasks:
    - ansible.builtin.assert:
        that: vms_guest.running and vms_guest.address is string and ansible_host == vms_guest.address
      when: inventory_hostname != 'metal'
    - ansible.builtin.assert:
        that: hostvars.metal.vms_guest is undefined
`))).recap("leased prod-front", "")

		// An edit is in the inventory at once, or the network check would refuse the run that is to make it.
		must(t, os.RemoveAll(filepath.Join(s.Dir, "host_vars")))
		s.WriteFile("own/terraform.tfvars", `vms = { front = { last = 22, tags = [] } }`)
		want["prod-front"] = "192.0.2.22 25 192.0.2.1 192.0.2.53 vm pve1"
		want["leased"] = fmt.Sprintf("198.51.100.%d - -  vm pve1", 1+s.Guest("Leased").VMID%254)
		lists(want)
	})
}

func TestTheInventoryLeavesNoGuestOutInSilence(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		const guests = `
resource "proxmox_virtual_environment_vm" "this" {
  count     = length(var.names)
  name      = var.names[count.index]
  node_name = "pve1"
}
`
		s.WriteFile("own/guests/main.tf", requiresProxmox+`variable "names" {}`+guests)
		s.WriteFile("own/main.tf", requiresProxmox+guests+`
variable "names" { default = ["twin", "twin", "single"] }
variable "vms" { default = { pair = { ipv4_address = "192.0.2.7/24" } } }
module "vm" {
  for_each = var.vms
  source   = "./guests"
  names    = ["main", "sidecar"]
}
`)
		inventory := s.WriteFile("fleet.yml", "{plugin: fleet.vms.fleet, config_dir: own, var_file: none}")
		o := s.StartProgram(s.tool("ansible-inventory"), "-i", inventory, "--list").Wait().OK()
		if !strings.Contains(o.Stdout, `"single"`) || !strings.Contains(o.Stdout, `"192.0.2.7"`) {
			t.Errorf("single or pair is no host: %s", o.Stdout)
		}
		if !strings.Contains(o.Stderr, "Some guests are no hosts") || !strings.Contains(o.Stderr, "vm.this[1]") {
			t.Errorf("the twins are not warned of: %s", o.Stderr)
		}
	})
}
