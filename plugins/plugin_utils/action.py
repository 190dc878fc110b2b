# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the action plugins share: one request to the binary, for exactly the hosts that reach the task."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase

from . import turns
from .binary import ask
from .dispatch import Dispatch, OnceIfAllCome
from .marks import ADDRESS_MARK, PROJECT_RULES
from .party import Party
from .reader import HostReader, Variables, condition, fetch_variables, inputs, is_random

NAME_VARIABLES = ("inventory_hostname", "serverHostname")
HOST_VARIABLES = (
    *NAME_VARIABLES,
    "ansible_host",
    "network_prefix_length",
    "network_gateway",
    "network_dns",
)

# The options in which the batches of a play may differ, and still have one plan.
BATCH_OPTIONS = ("approve", "ready", "ready_timeout")


class FleetAction(ActionBase):
    """Runs on the control node, and never connects to a host.

    If the whole batch reaches the task alike, one worker serves it. Otherwise each host has a worker, so that it is
    skipped, changed or failed by itself: the first of them makes the one run for all, and the others take its result.
    """

    BYPASS_HOST_LOOP = OnceIfAllCome()
    FACTS: frozenset[str] = frozenset()  # what the tasks that follow set from this one's result
    _requires_connection = False
    _supports_check_mode = True

    task_vars: Variables
    dispatch: Dispatch
    reader: HostReader
    _attempt = 0  # under until

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self.task_vars = task_vars or {}
        self.dispatch = Dispatch(self._task, self.task_vars)
        self.reader = HostReader(self._task, self.task_vars)
        self._attempt += 1
        self._task.run_once = self.dispatch.once  # By this Ansible decides who gets the registered result.
        return {**super().run(tmp, task_vars), **self.result()}

    def answer(self, party: Party) -> dict[str, Any]:
        """Make one run for the party, and return its result."""
        raise NotImplementedError

    def result(self) -> dict[str, Any]:
        """Return the result of the run that serves this worker's host."""
        if self.dispatch.once:
            return self.answer(self.party(self.dispatch.tasks()))
        with turns.turn():
            if self.dispatch.in_step:
                served, result = turns.first_does(f"{self.dispatch.step()}-{self._attempt}", self._lead)
                if self.dispatch.host in served:
                    return dict(result)
            return self.answer(self._alone())

    def _lead(self) -> tuple[list[str], dict[str, Any]]:
        """Make the run for all hosts at the task. Return those that it served, and its result."""
        tasks = self.dispatch.tasks()
        if self._task.loop is not None and self._items_differ(tasks):
            return [], {}
        party = self.party(tasks)
        return list(party.hosts), self.answer(party)

    def _items_differ(self, tasks: Mapping[str, Any]) -> bool:
        """Tell whether the hosts may not all take the same items of the loop. Each then goes through it alone."""
        hosts = {name: self.reader.variables_of(name, task) for name, task in tasks.items()}
        everyone = Party(hosts, serial=False, more_batches=False)
        if self.condition_inputs() & self.reader.loop_variables() and everyone.unlike_first(condition(self._task)):
            return True
        try:
            self._agree_on_loop(everyone)
        except AnsibleError:
            return True
        return False

    def party(self, tasks: Mapping[str, Any]) -> Party:
        """Return those of the hosts at the task for which its conditions hold."""
        if len(tasks) > 1 and is_random(condition(self._task), self.task_vars):
            raise AnsibleError(
                "The task's when is random, so it does not tell which hosts are meant. Draw them with set_fact first."
            )
        hosts = {name: self.reader.variables_of(name, task) for name, task in tasks.items()}
        hosts = {name: variables for name, variables in hosts.items() if self._is_let_in(tasks[name], variables)}
        earlier, later = self.dispatch.other_batches()
        party = Party(hosts, serial=earlier or later, more_batches=later)
        if len(hosts) > 1:
            written = self.reader.written
            party.agree(party.unlike_first(written.check_mode), self.reader.check_mode)
            party.agree(party.unlike_first(written.environment), self.reader.environment)
            self._agree_on_loop(party)
        return party

    def _is_let_in(self, task: Any, variables: Variables) -> bool:
        if not task.when or variables["inventory_hostname"] == self.dispatch.host:
            return True
        try:
            return self.reader.holds(task, variables)
        except AnsibleError:
            if self.dispatch.once:
                raise
            return False  # The host's own worker fails on it, and says why.

    def condition_inputs(self) -> set[str]:
        """Return all the words that the task's when can depend on."""
        return inputs(condition(self._task), self.task_vars)

    def _agree_on_loop(self, party: Party) -> None:
        loop = self.reader.written.loop
        party.agree(party.unlike_first(loop), lambda variables: {"loop": self.reader.fill("loop", loop, variables)})

    def _alone(self) -> Party:
        """Return this host as a batch of its own."""
        host = self.dispatch.host
        others = set(self.task_vars["ansible_play_batch"]) - {host}
        # The place is the task's line, since an include gives each host a task with a new id.
        visits = turns.visit(f"{self.dispatch.play()} {self._task.get_path()}", host)
        earlier, later = self.dispatch.other_batches()
        return Party(
            {host: self.reader.variables_of(host)},
            serial=earlier or later or bool(others),
            more_batches=later or any(visits[other] < visits[host] for other in others),
        )

    def scope(self, party: Party) -> dict[str, Any]:
        """Return the hosts and the consents of one run for the party. Refuse hosts that one plan can't serve."""
        raise NotImplementedError

    def whole_play(self, party: Party, options: Variables) -> dict[str, Any]:
        """Return what a batch must know of the whole play, whose digest and consents span all batches."""
        whole: dict[str, Any] = {"file": turns.path(f"{self.dispatch.play()} plans"), "scopes": []}
        needs_plan = self._task.check_mode or options.get("approve")
        if not party.serial or not (needs_plan or options.get("allow")):
            return whole
        try:
            others = (name for name in self.task_vars["ansible_play_hosts_all"] if name not in party.hosts)
            everyone = {**party.hosts, **{name: self.reader.variables_of(name) for name in others}}
            whole["hosts"] = [self.reader.render(variables, NAME_VARIABLES) for variables in everyone.values()]
            if needs_plan:
                expected = {name: own for name, own in everyone.items() if name in party.hosts or self._may_come(own)}
                for hosts in [expected] if len(expected) == len(everyone) else [expected, everyone]:
                    whole["scopes"].append(self.scope(Party(hosts, serial=False, more_batches=False)))
        except AnsibleError as error:
            whole["fault"] = error.message  # The binary knows whether this batch can do without.
        return whole

    def _may_come(self, variables: Variables) -> bool:
        """Tell whether a host of another batch is to be expected at the task."""
        if variables["inventory_hostname"] not in self.task_vars["ansible_play_hosts"]:
            return False
        try:
            return all(self.reader.holds(task, variables) for task in (self._task, *self.dispatch.includes()))
        except AnsibleError:
            return True  # The condition reads what the host has yet to register.

    def hides_hosts(self, party: Party) -> bool:
        """Tell whether the run_once of an include has kept hosts from the task that may be meant too."""
        others = set(self.task_vars["ansible_play_batch"]) - set(party.hosts)
        if not self.dispatch.in_step or len(party.hosts) > 1 or not others:
            return False
        return any(map(self.is_once, self.dispatch.includes()))

    def is_once(self, task: Any) -> bool:
        """Tell whether a task or an include, as written, has run_once."""
        return bool(boolean(self.reader.fill("run_once", task.run_once, self.task_vars), strict=False))

    def ask(self, caller: str, party: Party, options: Variables, **context: object) -> dict[str, Any]:
        """Return the binary's answer to options, in the task's environment."""
        task_env: dict[str, Any] = {}
        self._compute_environment_string(task_env)
        # Not templated: it holds the task's message, which is anyone's free text.
        semaphore = self.task_vars.get("semaphore_vars")
        request = {
            "caller": caller,
            "options": options,
            "check": bool(self._task.check_mode),
            "inventory_dir": party.first.get("inventory_dir"),
            "inventory_dirs": sorted({host.get("inventory_dir") or "" for host in party.hosts.values()} - {""}),
            "serial": party.serial,
            "more_batches": party.more_batches,
            "play": self.dispatch.play(),
            "semaphore": semaphore.get("task_details") if isinstance(semaphore, Mapping) else None,
            "project_rules": party.first.get(PROJECT_RULES),
            **context,
        }
        env = {**os.environ, **{str(name): _text(value) for name, value in task_env.items()}}
        return ask(request, env, self._loader.get_basedir(), self.say)

    def say(self, text: str, color: str | None = None) -> None:
        """Print text in the play's log now, but never into a stream of JSON."""
        if not self._task.no_log:
            self._display.display(text, color=color, stderr="json" in constants.DEFAULT_STDOUT_CALLBACK)

    def describe(self, variables: Variables) -> dict[str, Any]:
        """Return what the binary needs to know of one host."""
        values = self.reader.render(variables, HOST_VARIABLES)
        # What is taken from the fact follows the guest, and would else hold up a change of its address.
        values = {name: value for name, value in values.items() if "vms_guest" not in str(variables[name])}
        return {**values, ADDRESS_MARK: True} if self._has_our_address(variables) else values

    def _has_our_address(self, variables: Variables) -> bool:
        """Tell whether a host's ansible_host is a lease from our inventory, or is unset for want of one."""
        mark = variables.get(ADDRESS_MARK)
        name = variables["inventory_hostname"]
        if mark == "" and variables.get("ansible_host") == name:
            # Ansible fills that in for the worker's own host, but a user may have set it too.
            variables = fetch_variables(name, self._task, self.task_vars)
        return mark is not None and variables.get("ansible_host", "") == mark


def _text(value: object) -> str:
    """Templating turns JSON text, as in TF_VAR_server_api_tokens, into a mapping. This turns it back."""
    return json.dumps(value) if isinstance(value, dict | list) else str(value)
