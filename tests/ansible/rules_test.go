package ansible_test

import (
	"maps"
	"strings"
	"testing"
)

func TestNoVariableOrOptionLiftsTheProjectFilesRules(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		maps.DeleteFunc(s.Env, func(name, _ string) bool {
			return strings.HasPrefix(name, "FLEET_VMS_") && name != "FLEET_VMS_BINARY"
		})
		s.Env["PROXMOX_VE_ENDPOINT"], s.Env["PROXMOX_VE_API_TOKEN"] = s.Sim.Endpoint(), s.Sim.Token()
		s.WriteFile("own/main.tf", projectConfig)
		s.WriteFile("fleet-vms.yml", projectFile+`rules:
  - condition: '"${name}{{ x }}" != "web1{{ x }}"'
    message: "Ask {{ nobody }} {% first."
`)
		playbook := s.WriteFile("site.yml", `- hosts: all
  gather_facts: false
  tasks:
    - fleet.vms.vms: {rules: []}
      register: module
      failed_when: "'nobody' not in module.msg"
    - import_role: {name: fleet.vms.vms}
      vars:
        vms_rules: [{condition: 'action != "create"', message: From the play.}]
`)
		s.logOf(s.StartProgram(s.tool("ansible-playbook"), "-i", "fleet-vms.yml", playbook)).
			has("Ask {{ nobody }} {% first.", "From the play.")
		s.NoWrites()
	})
}
