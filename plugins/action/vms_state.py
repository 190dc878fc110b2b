# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action behind the module fleet.vms.vms_state."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def answer(self) -> dict[str, Any]:
        return self.ask("vms_state", self._task.args)
