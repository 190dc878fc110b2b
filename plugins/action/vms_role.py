# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The first task of the role fleet.vms.vms."""

from __future__ import annotations

import json
import re
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.release import __version__

from ..plugin_utils.action import FleetAction, Variables

PREFIX = "vms_"
TEMPLATE = re.compile(r"\{[{%].*[%}]\}", re.DOTALL)

# Before 2.19, Ansible shows a failed task's message only as one line of JSON.
PRINTS_ERRORS = tuple(map(int, __version__.split(".")[:2])) >= (2, 19)


class ActionModule(FleetAction):
    def answer(self) -> dict[str, Any]:
        if self._task._role is None:
            raise AnsibleError("fleet.vms.vms_role is a part of the role fleet.vms.vms. In a task, use the module fleet.vms.vms.")
        try:
            return self._run()
        except AnsibleError as error:
            # A play that ignores errors goes on to the role's other tasks, and then tests vms_result.failed.
            failure = {"changed": False, "failed": True, "msg": error.message}
            return {**failure, "shared_facts": "result.yml", "result": json.dumps(failure)}

    def _run(self) -> dict[str, Any]:
        batch = self.batch()
        if len(batch) > 1 and any(include.run_once for include in self.includes()):
            raise AnsibleError(
                "Remove run_once from the include of fleet.vms.vms. The role runs once by itself, and each host must learn whether its VM failed."
            )
        options = {name.removeprefix(PREFIX): value for name, value in self._settings(batch).items()}
        options["hosts"] = [self.describe(variables) for variables in batch.values()]
        lost = len(self.task_vars["ansible_play_hosts"]) < len(self.task_vars["ansible_play_hosts_all"])
        partial = lost or len(batch) < len(self.task_vars["ansible_play_batch"])
        names = [name.removeprefix(PREFIX) for name in map(str, self.task_vars) if name.startswith(PREFIX)]
        result = self.ask("role", options, partial=partial, variable_names=names)
        self._keep_earlier_facts(result, batch)

        # Ansible prints no diff for a task that is ok, and this one leaves "changed" to each host.
        if (plan := result.pop("plan", "")) and self._task.diff:
            self.say(plan.rstrip())
        if result.get("refusal") and not PRINTS_ERRORS:
            self.say(result["refusal"], color=constants.COLOR_ERROR)
        return result

    def _keep_earlier_facts(self, result: dict[str, Any], batch: dict[str, Variables]) -> None:
        """Carry over the facts of the hosts that a condition left out, since Ansible registers this result for them too."""
        for host in set(self.task_vars["ansible_play_batch"]) - set(batch):
            earlier = self.variables_of(host).get("__vms_run", {})
            for kind in ("names", "entries"):
                if host in earlier.get(kind, {}):
                    result.setdefault(kind, {})[host] = earlier[kind][host]

    def _settings(self, batch: dict[str, Variables]) -> dict[str, Any]:
        """Return the role's variables. One run serves all hosts, so it must not quietly take the first host's."""
        names = [name for name in self._task._role.get_default_vars() if name.startswith(PREFIX)]
        settings = self.render(self.task_vars, names)
        # Templating for every host is slow, so it is done only where what goes into a value differs.
        inputs = {name: _inputs(name, self.task_vars) for name in names} if len(batch) > 1 else {}
        for host, variables in batch.items():
            suspects = [name for name, words in inputs.items() if any(_differ(variables.get(word), self.task_vars.get(word)) for word in words)]
            theirs = self.render(variables, suspects) if suspects else {}
            if differing := [name for name in suspects if theirs.get(name) != settings.get(name)]:
                raise AnsibleError(
                    f"{self.task_vars['inventory_hostname']} and {host} differ in {', '.join(differing)}, but one run serves all hosts of a play. "
                    "Give them the same value, or a play each."
                )
        return settings


def _inputs(name: str, variables: Variables) -> set[str]:
    """Return name and every word in its templates and in theirs: all the variables that its value can depend on."""
    words, unread = {name}, [name]
    while unread:
        value = variables.get(unread.pop())
        if isinstance(value, str | list | dict) and (template := TEMPLATE.search(str(value))):
            found = set(re.findall(r"\w+", template[0])) - words
            words |= found
            unread += found
    return words


def _differ(one: object, other: object) -> bool:
    return one is not other and one != other  # Comparing hostvars with itself would read every host.
