package ansible_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const usesAnHTTPState = `
- hosts: all
  gather_facts: false
  module_defaults:
    group/fleet.vms.vms:
      config_dir: "{{ vms_config_dir }}"
      backend: http
      backend_config: "{{ vms_backend_config }}"
      local_state_dir: "{{ vms_local_state_dir }}"
  roles:
    - fleet.vms.vms
  tasks:
    - fleet.vms.vms_info:
      register: info
    - fleet.vms.vms_state:
        operation: export
        file: "{{ copy }}"
    - ansible.builtin.debug:
        msg: "found {{ info.vms.web1.vm_id == vms_vm.vm_id }}"
`

func TestEachWayInTakesTheBackendsSettings(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		server := testkit.NewStateServer(t, testkit.GitLab)
		s.add("web1")
		s.Env["STATE_TOKEN"] = testkit.StatePassword
		config := []any{server.Settings(), testkit.Values{"password": "{{ lookup('env', 'STATE_TOKEN') }}"}}
		s.vars["vms_backend"], s.vars["vms_backend_config"] = "http", config
		s.vars["copy"] = filepath.Join(s.Dir, "copy.tfstate")
		s.play(usesAnHTTPState, "-vvvv").has("found True").lacks(testkit.StatePassword)
		_, err := os.Stat(filepath.Join(s.Dir, "copy.tfstate"))
		must(t, err)

		source, err := json.Marshal(testkit.Values{
			"plugin": "fleet.vms.fleet", "config_dir": s.ConfigDir, "backend": "http", "backend_config": config,
		})
		must(t, err)
		server.Requests()
		path := s.WriteFile("private/fleet.yml", string(source))
		s.logOf(s.StartProgram(s.tool("ansible-inventory"), "-i", path, "--list")).has("web1").lacks(testkit.StatePassword)
		if asked := server.Requests(); len(asked) != 1 || asked[0] != "read" {
			t.Errorf("the inventory asked %v", asked)
		}
	})
}
