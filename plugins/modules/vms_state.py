# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation only: the action plugin of the same name starts the binary."""

from __future__ import annotations

DOCUMENTATION = r"""
module: vms_state
short_description: Move, migrate, restore, rekey, export or unlock a fleet's state
version_added: 0.1.0
description:
  - Works on the state itself, once, on the control node. It changes no VM and does not ask Proxmox.
  - A move, a migration, a restore, an export or an unlock that was already made changes nothing.
author: The fleet.vms contributors (!UNKNOWN)
extends_documentation_fragment:
  - fleet.vms.options
  - fleet.vms.options.vms_state
attributes:
  check_mode:
    description: Says what would be done, and writes nothing.
    support: full
  diff_mode:
    description: RV(details) has the same.
    support: none
seealso:
  - module: fleet.vms.vms
"""

EXAMPLES = r"""
- name: Follow a renamed key
  fleet.vms.vms_state:
    starter: true
    backend: local
    operation: move
    from: web01
    to: www01

- name: Move the state from its file to Postgres
  fleet.vms.vms_state:
    starter: true
    operation: migrate
    to: pg
"""

RETURN = r"""
details:
  description: A line for each object or record concerned.
  returned: always
  type: list
  elements: str
versions:
  description: The versions that can be restored, oldest first. Each has its C(version), C(time), C(who), C(serial) and C(resources).
  returned: for V(history)
  type: list
  elements: dict
errors:
  description: Each fault, as M(fleet.vms.vms) returns them.
  returned: always
  type: list
  elements: dict
"""
