# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation only: the action plugin of the same name starts the binary."""

from __future__ import annotations

DOCUMENTATION = r"""
module: vms_info
short_description: Read the facts of a fleet's VMs
version_added: 0.1.0
description:
  - Returns every guest of the configuration, with its node, VMID and lease as the state last recorded them.
  - It takes no lock, writes nothing, and does not ask Proxmox.
author: The fleet.vms contributors (!UNKNOWN)
extends_documentation_fragment:
  - fleet.vms.options
  - fleet.vms.options.vms_info
  - fleet.vms.options.notes
attributes:
  check_mode:
    description: It never changes anything.
    support: full
  diff_mode:
    description: There is nothing to show.
    support: none
seealso:
  - module: fleet.vms.vms
"""

EXAMPLES = r"""
- name: Read the fleet
  fleet.vms.vms_info:
    starter: true
    backend: local
  register: fleet

- name: Show this host's VMID
  ansible.builtin.debug:
    var: fleet.vms[fleet.hosts[inventory_hostname].vm].vm_id
"""

RETURN = r"""
commit:
  description: The commit of the configuration, if it was cloned.
  returned: always
  type: str
vms:
  description: The facts of each VM, by its name. C(node_name) and C(vm_id) are null until it is made.
  returned: always
  type: dict
  sample:
    web01: {server: lab, node_name: pve1, vm_id: 101, ipv4_address: 192.0.2.11, ipv4_prefix_length: 24, ipv4_gateway: 192.0.2.1}
guests:
  description:
    - Each guest of the configuration, by its name, in one shape for every configuration.
    - It has C(type), C(name), C(node_name), C(vm_id), C(running), C(address), C(addresses), C(tags), C(nics) and C(disks).
    - C(address) is the one to connect to, which for DHCP the guest reports. It is null if it is not known.
  returned: always
  type: dict
hosts:
  description: For each host, its C(vm), whether it C(changed) or C(failed), and perhaps a C(msg).
  returned: always
  type: dict
outputs:
  description: The configuration's outputs, without the sensitive ones.
  returned: always
  type: dict
errors:
  description:
    - Each fault, with its C(summary) and C(blame), and where known its C(detail), C(next), C(file), C(line), C(address) and C(vm).
    - The blame is one of V(configuration), V(request), V(environment), V(state), V(remote) and V(guard).
  returned: always
  type: list
  elements: dict
"""
