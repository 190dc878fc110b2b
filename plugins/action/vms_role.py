# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The first task of the role fleet.vms.vms."""

from __future__ import annotations

import json
import re
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.release import __version__

from ..plugin_utils.action import BATCH_OPTIONS, NAME_VARIABLES, FleetAction
from ..plugin_utils.party import Party

PREFIX = "vms_"
ALLOW = "vms_allow"
KEEP = "vms_keep_disks"
REGISTER = "__vms_run"

# Before 2.19, Ansible shows a failed task's message only as one line of JSON.
PRINTS_ERRORS = tuple(map(int, __version__.split(".")[:2])) >= (2, 19)


class ActionModule(FleetAction):
    FACTS = frozenset({"vms_result", "vms_name", "vms_vm", "vms_guest"})

    def result(self) -> dict[str, Any]:
        if self._task._role is None:
            raise AnsibleError(
                "fleet.vms.vms_role is a part of the role fleet.vms.vms. In a task, use the module fleet.vms.vms."
            )
        # The facts are templates over this variable. With the keyword, a skipped task would overwrite it.
        self._task.register = REGISTER
        try:
            result = super().result()
        except AnsibleError as error:
            # A play that ignores errors goes on to the role's other tasks, and then tests vms_result.failed.
            failure = {"changed": False, "failed": True, "msg": error.message}
            result = {**failure, "shared_facts": "result.yml", "result": json.dumps(failure), "unplanned": True}
        if not self.dispatch.once:
            result = _own_part(result, self.dispatch.host)
            if self.condition_inputs() & self.FACTS:
                result = _with_verdict(result, self.dispatch.host)
        if result.get("unplanned"):
            self._keep_earlier_facts(result)
        return {**result, "role": self.task_vars["role_uuid"], "once": self.dispatch.once}

    def answer(self, party: Party) -> dict[str, Any]:
        if self.hides_hosts(party):
            raise AnsibleError(
                "Remove run_once from the include of fleet.vms.vms. "
                "The role runs once by itself, and each host must learn whether its VM failed."
            )
        names = self._variable_names()
        options = {name.removeprefix(PREFIX): value for name, value in self.reader.render(party.first, names).items()}
        batch = self._hosts_and_consents(party, names)
        if boolean(options.get("all", False), strict=False) or options.get("extra_targets"):
            allows = [options.get("allow"), *(own["allow"] for own in batch["consents"])]
            self._agree_with_outsiders(party, [allow for allow in allows if allow])
        result = self.ask(
            "role",
            party,
            {**options, "hosts": batch["hosts"]},
            consents=batch["consents"],
            whole_play=self.whole_play(party, options),
            per_host=not self.dispatch.once,
            variable_names=[name.removeprefix(PREFIX) for name in map(str, party.first) if name.startswith(PREFIX)],
        )

        # Ansible prints no diff for a task that is ok, and this one leaves "changed" to each host.
        if (plan := result.pop("plan", "")) and self._task.diff:
            self.say(plan.rstrip())
        if result.get("refusal") and not PRINTS_ERRORS:
            self.say(result["refusal"], color=constants.COLOR_ERROR)
        return result

    def scope(self, party: Party) -> dict[str, Any]:
        names = [name for name in self._variable_names() if name.removeprefix(PREFIX) not in BATCH_OPTIONS]
        return self._hosts_and_consents(party, names)

    def _variable_names(self) -> list[str]:
        return [name for name in self._task._role.get_default_vars() if name.startswith(PREFIX)]

    def _hosts_and_consents(self, party: Party, names: list[str]) -> dict[str, Any]:
        hosts = {name: self.describe(variables) for name, variables in party.hosts.items()}
        consents = [
            {"hosts": [hosts[name]], "allow": own.get(ALLOW)} for name, own in self._agree(party, names).items()
        ]
        return {"hosts": list(hosts.values()), "consents": consents}

    def _agree(self, party: Party, names: list[str]) -> dict[str, dict[str, Any]]:
        """Refuse variables that differ by host. If vms_allow does, return each host's."""

        def compare(name: str) -> dict[str, dict[str, Any]]:
            suspects = party.unlike_first(party.first.get(name), [name])
            return party.agree(suspects, lambda variables: self.reader.render(variables, [name]), but=[ALLOW])

        return {name: compare(name) for name in names}[ALLOW]

    def _agree_with_outsiders(self, party: Party, consents: list[Any]) -> None:
        """Refuse to reach past the party to a guest that has consent, and whose own host keeps other disks."""
        words = set(re.findall(r"[\w.-]+", str(consents).lower()))
        ours = self.reader.render(party.first, [KEEP]).get(KEEP)
        for host in self.task_vars["groups"]["all"] if words else []:
            variables = party.hosts.get(host) or self.reader.variables_of(host)
            names = {str(name).lower() for name in self.reader.render(variables, NAME_VARIABLES).values()}
            if names & words and self.reader.render(variables, [KEEP]).get(KEEP) not in (ours, [], "", None):
                raise AnsibleError(
                    f"{host} has a {KEEP} of its own, which this run would not use, as it is not one of its hosts. "
                    "Run for that host, without vms_all and vms_extra_targets."
                )

    def _keep_earlier_facts(self, result: dict[str, Any]) -> None:
        """Carry each host's facts over a run that has learnt nothing of its VM, unless another VM is meant now."""
        names = result.setdefault("names", {})
        facts = {kind: result.setdefault(kind, {}) for kind in ("entries", "guests")}
        registered = self._task.get_variable_manager()._nonpersistent_fact_cache  # hostvars is slow for many hosts.
        for host in self.dispatch.tasks() if self.dispatch.once else [self.dispatch.host]:
            earlier = registered.get(host, {}).get(REGISTER, {})
            name = earlier.get("names", {}).get(host)
            if name is None:
                continue
            names.setdefault(host, name)
            if not result.get("env"):  # The variables could not be read.
                result["env"] = earlier.get("env")
            for kind, by_host in facts.items():
                if (names[host], result["env"]) == (name, earlier.get("env")) and host in earlier[kind]:
                    by_host.setdefault(host, earlier[kind][host])


def _own_part(result: dict[str, Any], host: str) -> dict[str, Any]:
    """Return what a host with a worker of its own registers of the run's result."""
    part = {**result, "own_facts": []}
    for kind in ("names", "entries", "guests", "outcomes"):
        part[kind] = {name: value for name, value in result.get(kind, {}).items() if name == host}
    part["addresses"] = [address for address in result.get("addresses", []) if address["host_name"] == host]
    if not part["addresses"]:
        part["steps"] = [step for step in result.get("steps", []) if step != "address.yml"]
    for facts in result.get("own_facts", []):
        if facts["host"] == host:
            part["shared_facts"] = facts["file"]
    return part


def _with_verdict(part: dict[str, Any], host: str) -> dict[str, Any]:
    """Change or fail the host in this task. A when that reads the role's facts may skip the later ones."""
    refusal = {"failed": True, "msg": part["refusal"]} if part.get("refusal") else {}
    moved = {"add_host": part["addresses"][0]} if part["addresses"] else {}
    return {**part, **part["outcomes"].get(host, {}), **refusal, **moved, "outcomes": {}, "steps": []}
