package ansible_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/tests/kit/testkit"
)

// options are those that point a module at the site's fleet.
const options = `config_dir: config, backend: local, local_state_dir: state`

func TestModule(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		s.play(`
- hosts: all
  gather_facts: false
  module_defaults:
    group/fleet.vms.vms: {`+options+`}
  tasks:
    - fleet.vms.vms: {hosts: ""}
      register: nobody
      ignore_errors: true
    - fleet.vms.vms:
      check_mode: true
      diff: true
      register: plan
    - fleet.vms.vms: {approve: "{{ plan.digest }}", require_approval: "yes"}
      register: made
    - fleet.vms.vms_info:
      register: info
    - fleet.vms.vms_info:
      loop: [true]
      when: item
    - ansible.builtin.assert:
        that:
          - nobody is failed and nobody.changes == []
          - plan.changes | map(attribute='status') | list == ['planned', 'planned']
          - plan.diff.prepared is search(inventory_hostname)
          - made.vms[inventory_hostname].vm_id is integer
          - info is not changed
          - info.vms[info.hosts[inventory_hostname].vm].vm_id == made.vms[inventory_hostname].vm_id
`).recap("db01", "")
		s.Guest("web01")
	})
}

func TestStateModule(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("web01")
	s.Apply("web01").OK()
	s.VMs["www01"] = s.VMs["web01"]
	delete(s.VMs, "web01")
	s.Env["PG_CONN_STR"] = testkit.Postgres(t)
	s.Sim.Reset()
	s.play(`
- hosts: all
  gather_facts: false
  module_defaults:
    group/fleet.vms.vms: {`+options+`}
  tasks:
    - {fleet.vms.vms_state: {operation: move, from: web01, to: www01}, check_mode: true, register: checked}
    - {fleet.vms.vms_state: {operation: move, from: web01, to: www01}, register: moved}
    - {fleet.vms.vms_state: {operation: move, from: web01, to: www01}, register: again}
    - {fleet.vms.vms_state: {operation: rekey}, register: rekeyed}
    - {fleet.vms.vms_state: {operation: migrate, to: pg}, register: migrated}
    - {fleet.vms.vms_info: {backend: pg}, register: before}
    - {fleet.vms.vms_state: {operation: history, backend: pg}, register: history}
    - fleet.vms.vms_state: {operation: restore, backend: pg, version: "{{ history.versions[0].version }}", allow: "www01:forget"}
    - {fleet.vms.vms_info: {backend: pg}, register: after}
    - ansible.builtin.assert:
        that:
          - checked is changed and moved is changed and again is not changed
          - rekeyed is changed and migrated is changed and history is not changed
          - before.vms.www01.vm_id is integer and after.vms.www01.vm_id is none
`).recap("web01", "")
	s.NoWrites()
}

func TestModuleOnLocalhostReadsTheNamedHostsVariables(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("db01", "web01")
	s.hosts["web01"]["network_gateway"] = "192.0.2.254"
	s.play(`
- hosts: localhost
  gather_facts: false
  tasks:
    - fleet.vms.vms: {`+options+`, var_file: private/opentofu/prod.tfvars, hosts: "db01, web01"}
`).recap("", "localhost").has("192.0.2.254", "Make the two agree.")
	s.NoWrites()
}

func TestBinaryAloneInLibrary(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		s.add("web01")
		s.allow("chmod", "mkdir", "rm", "sleep")
		link(t, s.Env["FLEET_VMS_BINARY"], filepath.Join(s.Dir, "library", "fleet_vms"))
		delete(s.Env, "ANSIBLE_COLLECTIONS_PATH")
		clear(s.vars)
		host, err := json.Marshal(s.Host("web01"))
		must(t, err)
		s.play(fmt.Sprintf(`
- hosts: localhost
  gather_facts: false
  module_defaults:
    fleet_vms: {%s, var_file: private/opentofu/prod.tfvars, hosts: [%s]}
  tasks:
    - fleet_vms: {max_dwn: 2}
      register: slip
      ignore_errors: true
    - fleet_vms:
      check_mode: true
      register: plan
    - fleet_vms:
      register: made
    - ansible.builtin.assert:
        that:
          - slip is failed and 'Did you mean "max_down"?' in slip.msg
          - plan is changed and plan.vms.web01.vm_id is none
          - made is changed and made.vms.web01.vm_id is integer
`, options, host)).recap("localhost", "")
		s.Guest("web01")
	})
}

func TestInventory(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		s.AddVM("web01", testkit.Values{"tags": []string{"web"}, "dns_servers": []string{"192.0.2.53"}, "vm_id": 120})
		s.AddVM("db01", testkit.Values{"tags": []string{"{{ 6 * 7 }}"}})
		s.Apply("web01").OK()
		s.Sim.Reset()
		s.Env["STATE_DIR"] = filepath.Dir(s.StateFile)
		inventory := s.WriteFile("private/fleet.yml", `
plugin: fleet.vms.fleet
config_dir: ../config
backend: local
local_state_dir: "{{ lookup('env', 'STATE_DIR') }}"
compose: {vmid: vms_vm.vm_id}
groups: {unmade: vms_vm.vm_id is none}
keyed_groups: [{key: network_prefix_length | string, prefix: slash}]
`)
		var listed map[string]struct{ Hosts []string }
		must(t, json.Unmarshal([]byte(s.StartProgram(s.tool("ansible-inventory"), "-i", inventory, "--list").Wait().OK().Stdout), &listed))
		for group, want := range map[string][]string{
			"server_pve": {"db01", "web01"}, "slash_24": {"db01", "web01"}, "node_pve1": {"web01"}, "tag_web": {"web01"}, "unmade": {"db01"},
		} {
			if diff := cmp.Diff(want, listed[group].Hosts); diff != "" {
				t.Errorf("group %s: %s", group, diff)
			}
		}
		if n := s.Sim.Requests(); n != 0 {
			t.Errorf("the inventory made %d requests to Proxmox", n)
		}

		// The role's network check agrees with what the inventory says.
		s.logOf(s.StartProgram(s.tool("ansible-playbook"), "-i", inventory, s.WriteFile("site.yml", `
- hosts: web01
  gather_facts: false
  vars: {vms_config_dir: config, vms_backend: local, vms_local_state_dir: state}
  roles: [fleet.vms.vms]
  tasks:
    - ansible.builtin.assert:
        that:
          - ansible_host == '192.0.2.11' and network_dns == ['192.0.2.53'] and vmid | int == 120
          - vms_result.vms.web01.vm_id == 120
          - hostvars.db01.vms_vm.tags | select('search', '6 . 7') | list | length == 1
`))).recap("", "")
	})
}

func TestInventoryNamesAMisspeltOption(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldest)
	s.Env["ANSIBLE_INVENTORY_UNPARSED_FAILED"] = "true"
	inventory := s.WriteFile("private/fleet.yml", "plugin: fleet.vms.fleet\nstartr: true\n")
	if log := s.logOf(s.StartProgram(s.tool("ansible-inventory"), "-i", inventory, "--list")).has(`"starter"?`); log.code == 0 {
		t.Errorf("want a failure:\n%s", log.text)
	}
}
