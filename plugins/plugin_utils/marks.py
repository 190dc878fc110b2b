# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the inventory plugin leaves on a host for the role to find."""

from __future__ import annotations

# The ansible_host that the inventory gave, if that is to follow the guest. It is "" while there is none.
ADDRESS_MARK = "__vms_address"
