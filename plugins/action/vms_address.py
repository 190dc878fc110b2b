# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The task of the role fleet.vms.vms that gives a host its guest's address."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    """Answers as add_host does, which itself runs for a task's first host alone, and not under the free strategy.

    A fact would not do: it outranks the ansible_host of any later play, role or task.
    """

    _requires_connection = False
    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return {**super().run(tmp, task_vars), "add_host": self._task.args["host"]}
