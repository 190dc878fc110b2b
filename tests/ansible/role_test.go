package ansible_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// printsFacts is a later play that prints one line for each host.
const printsFacts = `
- hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }} is {{ vms_name }}:
          {{ ([vms_vm.node_name, vms_vm.vm_id] | to_json | replace('"', '')) if vms_vm is defined else 'no entry' }},
          changed={{ vms_result.changed }}
`

func (s *site) factsOf(host, vm string) string {
	s.t.Helper()
	guest := s.Guest(vm)
	return fmt.Sprintf("%s is %s: [%s, %d]", host, vm, guest.Node, guest.VMID)
}

func TestCheckCreateRerunUpdate(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		s.add("db01", "web01")
		s.play(usesRole+printsFacts, "--check").recap("db01 web01", "").has("web01 is web01: [null, null], changed=True")
		s.NoWrites()
		if _, err := os.Stat(s.StateFile); err == nil {
			t.Error("check mode wrote a state")
		}

		s.play(usesRole+printsFacts).recap("db01 web01", "").has(s.factsOf("db01", "db01"), s.factsOf("web01", "web01"))

		// HA moves a VM. That is no change, and with no change no host has a task of its own.
		s.Sim.Move(s.Guest("web01").VMID, "pve2")
		s.Sim.Reset()
		rerun := s.play(usesRole+printsFacts).recap("", "").has(s.factsOf("web01", "web01") + ", changed=False").lacks("WARNING")
		if role, _, _ := strings.Cut(rerun.text, "TASK [ansible.builtin.debug]"); strings.Contains(role, "[web01]") || strings.Count(role, "TASK") != 3 {
			t.Errorf("want three tasks, each for the first host alone:\n%s", role)
		}

		s.VMs["web01"]["cores"] = 8
		s.play(usesRole, "--check", "--diff").recap("web01", "").has("cores: 2 -> 8")
		s.NoWrites()
		s.play(usesRole).recap("web01", "")
		if web, db := s.Guest("web01").Config["cores"], s.Guest("db01").Config["cores"]; web != "8" || db != "2" {
			t.Errorf("web01 has %s cores and db01 %s, want 8 and 2", web, db)
		}
	})
}

func TestAWhenThatIsAlikeForAllCostsNoTaskForEachHost(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.hosts["metal1"], s.hosts["metal2"] = testkit.Values{"wanted": true}, testkit.Values{"wanted": true}
		s.play(`- {hosts: all, gather_facts: false, roles: [{role: fleet.vms.vms, when: wanted}]}`).
			recap("", "").has("ok: [metal1]").lacks("[metal2]")
		s.play(`
- hosts: all
  gather_facts: false
  tasks:
    - {fleet.vms.vms: , when: not wanted, register: got}
    - assert: {that: got is skipped}
`).recap("", "")
	})
}

func TestFacts(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		s.AddVM("untargeted")
		s.hosts["Front"], s.hosts["metal"] = s.hosts["web01"], testkit.Values{}
		s.hosts["Front"]["serverHostname"] = "WEB01"
		s.hosts["db01"]["network_gateway"], s.hosts["db01"]["network_prefix_length"] = "{{ gateway }}", "{{ 20 + 4 }}"
		delete(s.hosts, "web01")
		s.WriteFile(filepath.Join(s.ConfigDir, "envs/prod/extra.tf"), `output "text" { value = "{{ 6 * 7 }}" }`)
		link(s.t, filepath.Join(testkit.Root(), "roles", "vms"), filepath.Join(s.Dir, "roles", "fleet.vms"))

		log := s.play(`
- hosts: all
  gather_facts: false
  vars: {gateway: 192.0.2.1}
  roles: [fleet.vms]
` + printsFacts + `
- hosts: localhost
  gather_facts: false
  tasks:
    - ansible.builtin.assert:
        that:
          - hostvars.metal.vms_vm is undefined
          - hostvars.metal.vms_name == 'metal'
          - hostvars.Front.vms_vm.vm_id is integer
          - hostvars.Front.vms_vm == hostvars.db01.vms_result.vms.web01
          - hostvars.db01.vms_vm.ipv4_prefix_length == 24
          - hostvars.db01.vms_result.outputs.text | length == 11
          - hostvars.db01.vms_result.changes | map(attribute='status') | list == ['applied', 'applied']
          - hostvars.db01.vms_result.digest | length > 0
`)
		log.recap("Front db01", "").has(s.factsOf("Front", "web01"), s.factsOf("db01", "db01"), "metal is metal: no entry")
		if len(s.Sim.Guests()) != 2 {
			s.t.Errorf("want the two hosts' VMs alone, got %v", s.Sim.Guests())
		}
	})
}

func TestSerialAndASecondRun(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		s.play(`
- hosts: all
  gather_facts: false
  serial: 1
  tasks:
    - ansible.builtin.include_role: {name: fleet.vms.vms}
`+printsFacts+`
- hosts: web01
  gather_facts: false
  roles:
    - {role: fleet.vms.vms, vms_env: staging}
`+printsFacts).recap("db01 web01", "").has(s.factsOf("web01", "web01")+", changed=True", "web01 is web01: no entry, changed=False").
			lacks("db01 is db01: no entry")
	})
}

func TestOneVMsFaultFailsItsHostAlone(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		s.AddServer("far", pvesim.Options{}).SetDown(true)
		s.VMs["web01"]["server"] = "far"
		// The keywords are those that a tofu-based role needed, and ansible_host is left to its default.
		s.hosts["192.0.2.11"] = testkit.Values{"serverHostname": "db01", "network_gateway": "192.0.2.1"}
		delete(s.hosts, "db01")
		s.play(`
- hosts: all
  gather_facts: false
  roles: [{role: fleet.vms.vms, run_once: true, delegate_to: localhost}]
`+printsFacts).recap("192.0.2.11", "web01").has(s.factsOf("192.0.2.11", "db01")).lacks("web01 is web01", "not compared")
	})
}

func TestRefusalStopsEveryHost(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("db01", "web01")
		s.hosts["web01"]["ansible_host"] = "192.0.2.99"
		s.play(usesRole+printsFacts).recap("", "db01").has("192.0.2.99", "Make the two agree.\n").lacks(" is db01", " is web01")
		s.NoWrites()
	})
}

func TestHostsThatAConditionLeavesOut(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("app01", "db01", "mail01", "web01")
		s.WriteFile("vms.yml", `[{import_role: {name: fleet.vms.vms}, when: "inventory_hostname != 'web01'"}]`)
		s.play(`
- hosts: all
  gather_facts: false
  tasks:
    - include_tasks: vms.yml
      when: inventory_hostname not in ['app01', 'mail01']
    - ansible.builtin.assert:
        that:
          - (vms_vm is defined) == (inventory_hostname == 'db01')
          - hostvars.db01.vms_result.hosts | list == ['db01']
    - include_role: {name: fleet.vms.vms}
      when: inventory_hostname == 'mail01'
    - ansible.builtin.assert:
        that: (vms_vm is defined) == (inventory_hostname in ['db01', 'mail01'])
`, "--check").recap("db01 mail01", "")
	})
}

func TestRefusedVariables(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		host testkit.Values
		args []string
		want string
	}{
		"hosts disagree":     {testkit.Values{"vms_state": "forgotten"}, nil, "db01 and web01 differ in vms_state"},
		"templates disagree": {testkit.Values{"stage": "test"}, []string{"-e", `{"vms_env": "{{ place }}", "place": "{{ stage | default('prod') }}"}`}, "differ in vms_env"},
		"undefined variable": {testkit.Values{"network_gateway": "{{ nope }}"}, nil, "network_gateway of web01: 'nope' is undefined"},
		"named file missing": {nil, []string{"-e", "vms_var_file=nowhere.tfvars"}, "nowhere.tfvars"},
		"survey's slip":      {nil, []string{"-e", "vms_max_down=two vms_approve="}, "vms_max_down must be a whole number"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, oldest)
			s.add("db01", "web01")
			s.hosts["web01"] = tc.host
			s.play(usesRole, tc.args...).recap("", "db01").has(tc.want)
			s.NoWrites()
		})
	}
}

func TestABrokenTemplateIsNotQuoted(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(_ *testing.T, s *site) {
		s.add("web01")
		s.vars["vms_variables"], s.vars["private"] = "{{ private }}", testkit.Values{"password": "hunter2", "other": "{{ nope }}"}
		s.play(`
- hosts: all
  gather_facts: false
  roles: [{role: fleet.vms.vms, ignore_errors: true}]
  tasks:
    - ansible.builtin.assert: {that: vms_result.failed}
`, "-vvvv").recap("", "").has("vms_variables of web01: 'nope' is undefined", "ignored=1").lacks("hunter2")
	})
}

func TestMissingDefaultVarFileDoesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("web01")
	s.play(usesRole+printsFacts, "-e", "vms_env=staging vms_restrat=refuse").recap("", "").
		has("opentofu/staging.tfvars", "web01 is web01: no entry", "Did you mean vms_restart?")
	if n := s.Sim.Requests(); n != 0 {
		t.Errorf("Proxmox got %d requests", n)
	}
}
