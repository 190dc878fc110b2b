# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action behind the module fleet.vms.vms."""

from __future__ import annotations

from ..plugin_utils.module import ModuleAction


class ActionModule(ModuleAction):
    NAME = "vms"
    PLANS = True
