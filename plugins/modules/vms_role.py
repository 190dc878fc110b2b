# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation only: the action plugin of the same name starts the binary."""

from __future__ import annotations

DOCUMENTATION = r"""
module: vms_role
short_description: The first task of the role fleet.vms.vms, not for other use
version_added: 0.1.0
description:
  - Does what M(fleet.vms.vms) does, with the role's variables for options. Its result is the role's own and may change in any release.
author: The fleet.vms contributors (!UNKNOWN)
attributes:
  check_mode:
    description: Plans, runs every guard, and writes nothing.
    support: full
  diff_mode:
    description: Shows every difference on a line of its own, with its source and its impact.
    support: full
"""

EXAMPLES = r"""
- name: Call the role, not this task
  ansible.builtin.import_role:
    name: fleet.vms.vms
"""
