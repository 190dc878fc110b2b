# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation only: the action plugin of the same name does the work."""

from __future__ import annotations

DOCUMENTATION = r"""
module: vms_address
short_description: A task of the role fleet.vms.vms, not for other use
version_added: 0.1.0
description:
  - Gives a host of the inventory plugin the address that its guest has now. It may change in any release.
author: The fleet.vms contributors (!UNKNOWN)
options:
  host:
    description: The host's name and its new variables.
    type: dict
    required: true
attributes:
  check_mode:
    description: Changes only the inventory in memory.
    support: full
"""

EXAMPLES = r"""
- name: Call the role, not this task
  ansible.builtin.import_role:
    name: fleet.vms.vms
"""
