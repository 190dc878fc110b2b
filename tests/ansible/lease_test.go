package ansible_test

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const leasedGuests = requiresProxmox + `
provider "proxmox" { insecure = true }
resource "proxmox_virtual_environment_vm" "this" {
  for_each  = toset(["one", "two", "pinned", "listed", "grouped", "unlimited"])
  name      = each.key
  tags      = [each.key]
  node_name = "pve1"
  clone { vm_id = 9000 }
  agent { enabled = true }
  network_device {}
  initialization {
    datastore_id = "local-zfs"
    user_account { username = "cloud" }
    ip_config {
      ipv4 { address = "dhcp" }
    }
  }
}
`

// logsIn has the role's play, with more keywords, and then one that shows where ssh is sent.
const logsIn = `
- hosts: all
  gather_facts: false
  %s
  roles: [fleet.vms.vms]
- hosts: all
  gather_facts: false
  tasks:
    - {ansible.builtin.raw: hello, register: ssh, changed_when: false}
    - ansible.builtin.debug: {msg: "{{ inventory_hostname }} by {{ ssh.stdout.split()[-2] }}. As {{ ansible_user }}"}
    - ansible.builtin.debug: {msg: "its own {{ ansible_host }}"}
      vars: {ansible_host: 127.0.0.99}
      failed_when: ansible_host != '127.0.0.99'
`

func TestTheNextPlayConnectsToTheLease(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		s.WriteFile("own/main.tf", leasedGuests)
		s.Env["PROXMOX_VE_ENDPOINT"], s.Env["PROXMOX_VE_API_TOKEN"] = s.Sim.Endpoint(), s.Sim.Token()
		s.Env["ANSIBLE_SSH_EXECUTABLE"] = s.script("ssh", `echo "$@"`)
		s.Sim.AddGuest(pvesim.Guest{VMID: 9000, Config: map[string]string{"template": "1", "scsi0": "local-zfs:4"}})
		lease := func(address string, names ...string) {
			for _, name := range names {
				s.Sim.SetAgent(name, pvesim.Agent{Lease: netip.MustParseAddr(address)})
			}
		}
		listener, err := net.Listen("tcp", "127.0.0.2:0")
		must(t, err)
		defer listener.Close()
		inventory := s.WriteFile("fleet-vms.yml", fmt.Sprintf(`{plugin: fleet.vms.fleet, config_dir: own, var_file: none,
  backend: local, local_state_dir: state, ready: ["tcp:%d"]}`, listener.Addr().(*net.TCPAddr).Port))
		s.WriteFile("host_vars/pinned.yml", "ansible_host: 127.0.0.50")
		s.WriteFile("plays/group_vars/tag_grouped.yml", "{ansible_host: 127.0.0.52, ansible_user: own}")
		static := s.WriteFile("hosts.ini", "listed ansible_host=127.0.0.51")
		play := func(keywords string) *playLog {
			return s.logOf(s.StartProgram(s.tool("ansible-playbook"), "-i", static, "-i", inventory, "--limit", "!unlimited",
				s.WriteFile("plays/site.yml", fmt.Sprintf(logsIn, keywords)))).
				has("pinned by 127.0.0.50. As cloud", "listed by 127.0.0.51.", "grouped by 127.0.0.52. As own")
		}

		lease("127.0.0.2", "one", "two", "pinned", "listed", "grouped")
		play("serial: 3").recap("grouped listed one pinned two", "").has("one by 127.0.0.2.", "two by 127.0.0.2.")
		lease("127.0.0.3", "one", "pinned", "listed")
		play("").recap("", "").has("one by 127.0.0.3.", "two by 127.0.0.2.").lacks("item=two at")
		if testkit.Whole() {
			lease("127.0.0.4", "two")
			play("strategy: free").recap("", "").has("one by 127.0.0.3.", "two by 127.0.0.4.").lacks("item=one at")
		}
	})
}
