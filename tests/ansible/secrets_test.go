package ansible_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const sensitiveBackup = `
variable "backup" {
  type      = map(string)
  sensitive = true
}
resource "terraform_data" "backup" { input = var.backup }
output "db" { value = "postgres-primary.invalid" }
output "copy" { value = terraform_data.backup.output }`

// Ansible rewrites a module's result wherever the value of a no_log option occurs in it. Ours must not be.
const usesFactsBesideSecrets = `
- hosts: all
  gather_facts: false
  roles:
    - role: fleet.vms.vms
      no_log: "{{ quiet }}"
  tasks:
    - fleet.vms.vms_info:
        config_dir: "{{ vms_config_dir }}"
        backend: local
        local_state_dir: "{{ vms_local_state_dir }}"
        variables: "{{ vms_variables }}"
      no_log: "{{ quiet }}"
      register: info
    - ansible.builtin.debug:
        msg: >-
          role {{ vms_vm.node_name }} {{ vms_vm.ipv4_address }} {{ vms_vm.ipv4_gateway }} {{ vms_result.outputs.db }},
          info {{ info.vms.web1.node_name }} {{ info.outputs.db }} {{ 'copy' in info.outputs }}
`

func TestFactsStayTrueBesideSecrets(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		const secret = "a-long-password"
		s.add("web1")
		s.WriteFile("config/envs/prod/backup.tf", sensitiveBackup)
		backup := testkit.Values{"host": "192.0.2.1", "node": "pve1", "user": "postgres", "password": secret}
		s.vars["vms_variables"] = testkit.Values{"backup": backup}
		s.vars["vms_extra_targets"] = []string{"terraform_data.backup"}
		for _, quiet := range []string{`{"quiet": false}`, `{"quiet": true}`} {
			s.play(usesFactsBesideSecrets, "-vvvv", "--diff", "-e", quiet).lacks(secret).
				has("role pve1 192.0.2.11 192.0.2.1 postgres-primary.invalid, info pve1 postgres-primary.invalid False")
		}

		source, err := json.Marshal(testkit.Values{
			"plugin": "fleet.vms.fleet", "config_dir": s.ConfigDir, "backend": "local",
			"local_state_dir": filepath.Dir(s.StateFile), "variables": s.vars["vms_variables"],
		})
		must(t, err)
		path := s.WriteFile("private/fleet.yml", string(source))
		s.logOf(s.StartProgram(s.tool("ansible-inventory"), "-i", path, "--list")).
			has(`"192.0.2.11"`, `"192.0.2.1"`, "node_pve1").lacks("(sensitive)", secret)
	})
}
