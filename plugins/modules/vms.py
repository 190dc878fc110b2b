# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation only: the action plugin of the same name starts the binary."""

from __future__ import annotations

DOCUMENTATION = r"""
module: vms
short_description: Make or change the Proxmox VMs of a play's hosts
version_added: 0.1.0
description:
  - Plans and applies an OpenTofu configuration for the VMs of the given hosts alone, without running C(tofu).
  - A plan that would lose data is refused before the first write, unless O(allow) consents to it.
  - A fault of any one VM fails the task. The role C(fleet.vms.vms) fails only that host, and sets facts for later plays.
author: The fleet.vms contributors (!UNKNOWN)
extends_documentation_fragment:
  - fleet.vms.options
  - fleet.vms.options.vms
  - fleet.vms.options.notes
attributes:
  check_mode:
    description: Plans, runs every guard, and writes nothing. On a file or PostgreSQL, it waits for no other run.
    support: full
  diff_mode:
    description: Shows every difference on a line of its own, with its source and its impact.
    support: full
seealso:
  - module: fleet.vms.vms_info
"""

EXAMPLES = r"""
- name: Plan
  fleet.vms.vms:
    starter: true
    backend: local
  check_mode: true
  register: plan

- name: Apply that plan and no other
  fleet.vms.vms:
    starter: true
    backend: local
    approve: "{{ plan.digest }}"
  when: plan is changed
"""

RETURN = r"""
changes:
  description: One entry for each thing that changes.
  returned: always
  type: list
  elements: dict
  contains:
    vm:
      description: The VM's name.
      type: str
    address:
      description: The address in the state.
      type: str
    action:
      description: What is done to it, such as V(create), V(update) or V(adopt).
      type: str
    impact:
      description: The worst that it does to the running VM.
      type: str
      choices: [none, live, start, migrate, restart, stop, detach, create, rebuild, replace, destroy, unknown]
    reasons:
      description: Why it has that impact, a phrase for each reason. None is left out.
      type: list
      elements: str
    details:
      description: Every difference, uncut. A secret is hidden as in RV(changes[].reasons).
      type: list
      elements: dict
      contains:
        attribute:
          description: A setting such as V(cores) or V(scsi1.size), or a whole device such as V(net1).
          type: str
        before:
          description: Its value now, or null.
          type: raw
        after:
          description: Its value after the change, or null.
          type: raw
        impact:
          description: What this difference alone does to the running VM.
          type: str
          choices: [none, live, start, migrate, restart, stop, detach, create, rebuild, replace, destroy, unknown]
        source:
          description: V(drift) if Proxmox differs from the state and the change puts that back, else V(edit).
          type: str
          choices: [edit, drift]
        note:
          description: What the values do not say, such as the reasons of a restart that is owed.
          returned: if there is any
          type: str
    status:
      description: How far it got.
      type: str
      choices: [planned, refused, applied, deferred, failed, skipped]
    unready:
      description: Its guest did not answer O(ready) afterwards.
      returned: if so
      type: bool
    notes:
      description: What else the plan says of it, such as the volumes that it erases.
      returned: if there are any
      type: list
      elements: str
    needed_by:
      description: The address that drew it into the plan.
      returned: if it is not a target itself
      type: str
    busy:
      description: Who is changing it at this moment, so that its plan is out of date.
      returned: in check mode, if another run is changing it
      type: str
missing_consents:
  description: The consents that the plan needs and lacks, each as O(allow) takes it.
  returned: if it was refused for their lack
  type: list
  elements: str
drift:
  description: What was changed behind our back, as C(fleet-vms drift) lists it, before this run changed anything.
  returned: if a plan was made, even one that was then refused
  type: dict
  contains:
    found:
      description:
        - Each has C(vm), C(address), C(attribute), C(was), C(now) and C(fate).
        - The fate is what an apply does about it, C(undone), C(overwritten) or C(kept).
        - The attribute of an object that was deleted is C(exists).
      type: list
      elements: dict
    ignored:
      description: The same for what C(ignore_changes) covers, and for a move by HA that the configuration follows.
      type: list
      elements: dict
    unchecked:
      description:
        - What was not compared, each with C(vm), C(address) and C(why).
        - C(failed) is true if it could not be read, and false if a run is changing it, for example.
      type: list
      elements: dict
    table:
      description: All three as text, a line each.
      type: list
      elements: str
roll:
  description: How far the run got with the guests that it was to restart, replace or rebuild.
  returned: if there were any, and not in check mode
  type: dict
  contains:
    done:
      description: Those that have their change, and are back.
      type: list
      elements: str
    failed:
      description: Those whose change failed, or that did not come back, also from an earlier run.
      type: list
      elements: str
    untouched:
      description: Those that were not taken down.
      type: list
      elements: str
table:
  description: The changes as the log shows them, a line each.
  returned: always
  type: list
  elements: str
digest:
  description: Names this plan, for O(approve).
  returned: always
  type: str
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
    - Each guest of the run, by its name, in one shape for every configuration.
    - It has C(type), C(name), C(node_name), C(vm_id), C(running), C(address), C(addresses), C(tags), C(nics) and C(disks).
    - C(address) is the one to connect to, which for DHCP the guest reports. It is null if it is not known.
    - C(type) is V(vm) or V(container). C(node_name) and C(vm_id) are null until the guest is made.
    - C(addresses) starts with C(address), which is the first card's, IPv4 before IPv6. It has no loopback or
      link-local address, and none of a container engine.
    - Each of C(nics) has C(interface), C(bridge), C(vlan_id), C(mac_address) and C(addresses), and the configured
      C(ipv4_address), C(ipv4_gateway), C(ipv6_address) and C(ipv6_gateway).
    - C(disks) gives C(size_gb) and C(datastore_id) by interface.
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
