package ansible_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const projectConfig = requiresProxmox + `
provider "proxmox" { insecure = true }
variable "typed" {}
variable "token" {
  default   = ""
  sensitive = true
}
output "typed" { value = var.typed }

resource "proxmox_virtual_environment_vm" "web" {
  name      = "web1"
  node_name = "pve1"
  network_device {}
  initialization {
    datastore_id = "local-zfs"
    user_account { username = "admin" }
    ip_config {
      ipv4 { address = "192.0.2.11/24" }
    }
  }
}
`

// projectFile has the values that one YAML parser reads otherwise than the next.
const projectFile = `plugin: fleet.vms.fleet
config_dir: own
var_file: none
backend: local
local_state_dir: state
max_down: 2
variables:
  typed:
    base: &base {started: no, agent: On, letter: y, quoted: "no", none: ~, big: 1e3, half: 0.5, mode: "0644"}
    more: {<<: *base, started: yes}
    list: [1, null, -2, 192.0.2.1, !unsafe "{{ text }}"]
`

func TestAnsibleAndTheCommandLineReadOneProjectFile(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		maps.DeleteFunc(s.Env, func(name, _ string) bool {
			return strings.HasPrefix(name, "FLEET_VMS_") && name != "FLEET_VMS_BINARY"
		})
		s.Env["PROXMOX_VE_ENDPOINT"], s.Env["PROXMOX_VE_API_TOKEN"] = s.Sim.Endpoint(), s.Sim.Token()
		s.WriteFile("own/main.tf", projectConfig)
		s.WriteFile("fleet-vms.yml", projectFile)
		s.WriteFile("group_vars/all.yml", "vms_max_down: 3")
		// In another folder, since a path must start at the project file.
		playbook := s.WriteFile("plays/site.yml", usesRole+`
  tasks:
    - debug: {msg: "{{ ansible_user }}@{{ ansible_host }} with {{ vms_max_down }}"}
    - {fleet.vms.vms: {}, register: again, failed_when: again.failed or again.changed or not again.guests.web1.vm_id}
    - {fleet.vms.vms_info: {}, register: info, failed_when: not info.guests.web1.vm_id}
    - fleet.vms.vms_state: {operation: history}
`)
		s.logOf(s.StartProgram(s.tool("ansible-playbook"), "-i", "fleet-vms.yml", "-e", "vms_all=true", playbook)).
			recap("web1", "").has("admin@192.0.2.11 with 3")
		if _, err := os.Stat(filepath.Join(s.Dir, "state", "prod.tfstate")); err != nil {
			t.Error(err)
		}
		var stored, planned struct{ Outputs map[string]any }
		must(t, json.Unmarshal([]byte(s.CLI("output", "--json").OK().Stdout), &stored))
		must(t, json.Unmarshal([]byte(s.Plan("--all").Unchanged().Stdout), &planned))
		if diff := cmp.Diff(stored, planned); diff != "" || len(planned.Outputs) == 0 {
			t.Errorf("Ansible read (-), the command line (+):\n%s", diff)
		}

		s.Env["TOKEN"] = "hunter2-hunter2"
		s.WriteFile("fleet-vms.yml", projectFile+`  token: "{{ lookup('env', 'TOKEN') }}"`)
		s.logOf(s.StartProgram(s.tool("ansible-inventory"), "-i", "fleet-vms.yml", "--list")).
			has("vms_config_dir", "lookup(").lacks("hunter2")

		s.WriteFile("fleet-vms.yml", projectFile+"allow: web1:destroy")
		stopped := s.logOf(s.StartProgram(s.tool("ansible-playbook"), "-i", "fleet-vms.yml", playbook)).
			has("allow would hold for every run").lacks("PLAY", "ini plugin", "'ini' plugin")
		if stopped.code != 1 {
			t.Errorf("a faulty project file ends Ansible with %d", stopped.code)
		}
	})
}

func TestOnlyOneProjectFileHandsSettingsToTheRole(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.Env["ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"] = "true"
	s.WriteFile("own/main.tf", projectConfig)
	const plain = "plugin: fleet.vms.fleet\nconfig_dir: own\nvar_file: none\nvariables: {typed: 1}\nstrict: true\n"
	list := func(args ...string) *playLog {
		return s.logOf(s.StartProgram(s.tool("ansible-inventory"), append(args, "--list")...))
	}
	list("-i", s.WriteFile("fleet.yml", plain)).has("web1").lacks("vms_config_dir", "vms_strict")
	list("-i", s.WriteFile("staging.yml", plain+"max_down: 2"), "-i", s.WriteFile("prod.fleet-vms.yml", plain)).
		has("are both project files").lacks("hostvars")
}
