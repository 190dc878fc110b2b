# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the inventory plugin leaves for the role and the modules to find."""

from __future__ import annotations

# The ansible_host that the inventory gave, if that is to follow the guest. It is "" while there is none.
ADDRESS_MARK = "__vms_address"

# The project file's path, on the group all.
PROJECT_FILE = "__vms_project_file"

# Its rules, likewise. They hold even where another vms_rules outranks the one that it hands to the role.
PROJECT_RULES = "__vms_project_rules"
